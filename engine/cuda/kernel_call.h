// A kernel with its shape and its one argument, ready for a stream or a graph.
#pragma once

#include <vector>

#include "engine/crypto/bytes.h"
#include "engine/cuda/ceil_div.h"
#include "engine/cuda/runtime.h"
#include "engine/system/mutex.h"

namespace rxhash::cuda {

// Every launch on a GPU holds this for a moment. So a thread that keeps hold of it pauses that GPU.
inline Mutex& LaunchMutex(Gpu gpu) {
  static std::array<Mutex, 64> mutexes;  // Further GPUs share one, at no cost but a little waiting.
  return mutexes[gpu.ordinal() % mutexes.size()];
}

struct KernelCall {
  const void* kernel = nullptr;
  dim3 blocks;
  uint32_t threads = 0;
  uint32_t shared_bytes = 0;
  std::vector<uint8_t> argument;

  template <typename Argument>
  KernelCall(const void* function, dim3 grid, uint32_t block, uint32_t shared, const Argument& value)
      : kernel(function),
        blocks(grid),
        threads(block),
        shared_bytes(shared),
        argument(BytesOf(value).begin(), BytesOf(value).end()) {}

  // Checks the argument's type against the kernel's.
  template <typename Argument>
  KernelCall(void (*function)(Argument), dim3 grid, uint32_t block, uint32_t shared, const Argument& value)
      : KernelCall(reinterpret_cast<const void*>(function), grid, block, shared, value) {}

  absl::Status Launch(const Stream& stream) const {
    const MutexLock lock(LaunchMutex(stream.gpu()));
    return Launch(stream, lock);
  }

  // For a thread that has paused the stream's GPU.
  absl::Status Launch(const Stream& stream, const MutexLock& /*pause*/) const {
    void* arguments[] = {const_cast<uint8_t*>(argument.data())};
    RXHASH_CUDA_ON(stream.gpu(), cudaLaunchKernel(kernel, blocks, threads, arguments, shared_bytes, stream.get()));
    return absl::OkStatus();
  }

  absl::Status AddTo(const Graph& graph, std::span<const cudaGraphNode_t> after, cudaGraphNode_t& node) const {
    void* arguments[] = {const_cast<uint8_t*>(argument.data())};
    const cudaKernelNodeParams params{const_cast<void*>(kernel), blocks, threads, shared_bytes, arguments, nullptr};
    RXHASH_CUDA_ON(graph.gpu(), cudaGraphAddKernelNode(&node, graph.get(), after.data(), after.size(), &params));
    return absl::OkStatus();
  }
};

}  // namespace rxhash::cuda
