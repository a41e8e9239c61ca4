// The part of a GPU's memory that holds keys. It comes from a pool, which unlike cudaFree never waits for running
// kernels. A GPU that has no pools, as a virtual GPU may not, makes do with plain allocations.
#pragma once

#include <atomic>

#include "engine/cuda/runtime.h"

namespace rxhash::cuda {

// Thread-safe once opened. Must outlive its blocks.
class KeyMemory {
  struct Return {
    KeyMemory* memory;
    size_t size;
    void operator()(void* block) const;
  };

 public:
  // No kernel may still be using a block when it is destroyed.
  template <typename T>
  using Block = std::unique_ptr<T[], Return>;

  // `readers` are the other GPUs that may read the memory.
  absl::Status Open(Gpu gpu, size_t limit, std::span<const Gpu> readers, bool wants_pool);
  bool has_pool() const { return static_cast<bool>(pool_); }

  // Fails with ResourceExhausted past the limit.
  template <typename T>
  absl::Status Allocate(Block<T>& block, size_t count) {
    void* memory = nullptr;
    RXHASH_RETURN_IF_ERROR(AllocateBytes(count * sizeof(T), memory));
    block = Block<T>(static_cast<T*>(memory), Return{this, count * sizeof(T)});
    return absl::OkStatus();
  }

 private:
  absl::Status OpenPool(std::span<const Gpu> readers);
  absl::Status AllocateBytes(size_t size, void*& memory);
  absl::Status Free(void* block);

  MemoryPool pool_;
  Stream stream_;
  size_t limit_ = 0;
  std::atomic<size_t> used_ = 0;
};

}  // namespace rxhash::cuda
