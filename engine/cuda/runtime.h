// Owners of CUDA resources. Each is move-only, and belongs to the device that was current when it was made.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <shared_mutex>
#include <span>
#include <type_traits>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

// Returns from the enclosing function if a CUDA call fails, with a status that names the call.
#define RXHASH_CUDA_TRY(call) RXHASH_GPU_TRY(::rxhash::cuda::ToStatus((call), #call, __FILE_NAME__, __LINE__))

// The same for an absl::Status.
#define RXHASH_GPU_TRY(expression)                                                   \
  do {                                                                               \
    if (absl::Status try_status = (expression); !try_status.ok()) return try_status; \
  } while (false)

namespace rxhash::cuda {

// ResourceExhausted where memory ran out, and Internal for any other error.
absl::Status ToStatus(cudaError_t error, const char* call, const char* file, int line);

template <auto kRelease>
struct Releaser {
  void operator()(auto* handle) const { kRelease(handle); }
};
template <typename Handle, auto kRelease>
using Owner = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser<kRelease>>;

using Stream = Owner<cudaStream_t, cudaStreamDestroy>;
using Event = Owner<cudaEvent_t, cudaEventDestroy>;
using Graph = Owner<cudaGraph_t, cudaGraphDestroy>;
using GraphExec = Owner<cudaGraphExec_t, cudaGraphExecDestroy>;
using Library = Owner<cudaLibrary_t, cudaLibraryUnload>;
using MemoryPool = Owner<cudaMemPool_t, cudaMemPoolDestroy>;

// A stream that does not wait for the default one. An urgent stream's blocks start before those of others.
absl::Status Create(Stream& stream, bool urgent = false);

// An event that can be timed, and whose waiter sleeps.
absl::Status Create(Event& event);

// Waits for the stream's work without spinning.
absl::Status Wait(cudaStream_t stream);

// Gives `enqueue` a new urgent stream, and waits for what it has put there, even if it fails.
absl::Status RunAndWait(absl::FunctionRef<absl::Status(cudaStream_t)> enqueue);

// The current device's. Each launch holds it shared, so a thread that holds it alone keeps the card from new work.
std::shared_mutex& LaunchGate();

// Loads a kernel on the current device. Otherwise its first launch would, and wait for all running kernels to do so.
absl::Status LoadNow(const void* kernel);

// Uninitialised memory for `size()` elements. Freeing it waits for the whole device.
template <typename T, cudaError_t (*kAllocate)(void**, size_t), cudaError_t (*kFree)(void*)>
  requires std::is_trivially_copyable_v<T>
class Buffer {
 public:
  // Replaces the contents. Fails with ResourceExhausted, leaving it empty, if `count` elements do not fit.
  absl::Status Allocate(size_t count) {
    memory_.reset();
    void* memory = nullptr;
    RXHASH_CUDA_TRY(kAllocate(&memory, count * sizeof(T)));
    memory_.reset(memory);
    size_ = count;
    return absl::OkStatus();
  }

  T* data() const { return static_cast<T*>(memory_.get()); }
  size_t size() const { return memory_ ? size_ : 0; }
  std::span<T> span() const { return {data(), size()}; }

 private:
  Owner<void*, kFree> memory_;
  size_t size_ = 0;
};

inline cudaError_t AllocatePinned(void** memory, size_t size) {
  return cudaHostAlloc(memory, size, cudaHostAllocPortable | cudaHostAllocMapped);
}

template <typename T>
using DeviceBuffer = Buffer<T, cudaMalloc, cudaFree>;

// Host memory that every GPU can read and write at the same address.
template <typename T>
using PinnedBuffer = Buffer<T, AllocatePinned, cudaFreeHost>;

// Copies `count` elements in either direction, in stream order.
template <typename T>
absl::Status Copy(T* to, const T* from, size_t count, cudaStream_t stream) {
  RXHASH_CUDA_TRY(cudaMemcpyAsync(to, from, count * sizeof(T), cudaMemcpyDefault, stream));
  return absl::OkStatus();
}

}  // namespace rxhash::cuda
