// Has the driver compile each key's SuperscalarHash, on threads of its own.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "engine/cuda/item_kernels.h"

namespace rxhash::cuda {

// A key's kernel, once it is ready. Thread-safe.
class CompiledItems {
 public:
  // `trial` points into the key's memory, with room for twice its count of items. A kernel is offered only after it
  // has given the interpreter's items there.
  CompiledItems(std::vector<randomx::SuperscalarProgram> programs, const ItemRun& trial)
      : programs_(std::move(programs)), trial_(trial) {}

  bool ready() const { return kernel_ != nullptr; }
  KernelCall Kernel(const ItemRun& run) const;  // Only when ready.

  // Call it before the key's memory is freed.
  void Abandon();

  // Takes about a second, on the current device. After a failure the interpreter goes on serving.
  absl::Status Compile();

 private:
  absl::Status Try(cudaKernel_t kernel) const;

  const std::vector<randomx::SuperscalarProgram> programs_;
  const ItemRun trial_;
  std::mutex mutex_;  // Held while the key's memory is in use.
  bool abandoned_ = false;
  Library library_;
  std::atomic<cudaKernel_t> kernel_ = nullptr;
};

// Thread-safe. Compiles the newest request first, and drops those whose key is gone.
class ItemCompiler {
 public:
  ItemCompiler(int ordinal, uint32_t most_threads);

  void Request(std::weak_ptr<CompiledItems> items);

 private:
  void Serve(const std::stop_token& stop, int ordinal);

  std::mutex mutex_;
  std::condition_variable_any requested_;
  std::vector<std::weak_ptr<CompiledItems>> requests_;
  std::vector<std::jthread> threads_;
};

}  // namespace rxhash::cuda
