// Computes dataset items from a cache, many at a time.
#pragma once

#include "engine/backend.h"
#include "engine/cpu/code_memory.h"
#include "engine/cpu/superscalar_compiler.h"

namespace rxhash::cpu {

// Thread-safe. Shares ownership of its cache.
class ItemComputer {
 public:
  // `shapes` are as in Tuning, and the processor must have their instructions. With none, it interprets.
  // Fails as CodeMemory::Create does.
  static absl::StatusOr<ItemComputer> Compile(std::shared_ptr<const randomx::Cache> cache,
                                              std::span<const KernelShape> shapes);

  // Writes an item for each index.
  void Compute(std::span<const uint32_t> indices, randomx::Item* out) const;

  // Compares some items from each kernel with the portable code's. Fails with Internal.
  absl::Status Check() const;

  // Writes the first dataset.size() items, on the calling thread and `threads` - 1 others, or as many as can be
  // started. Fails with Cancelled.
  absl::Status FillDataset(std::span<randomx::Item> dataset, size_t threads, const BuildControl& control) const;

 private:
  struct Kernels {
    KernelShape shape;
    std::array<size_t, randomx::kCacheAccesses> offsets;
  };

  struct WholeKernel {
    KernelShape shape;
    size_t offset;
  };

  // Gives how many of the first items it has computed. It leaves those that are too few for any ItemKernel.
  size_t ComputeWhole(std::span<const uint32_t> indices, randomx::Item* out) const;
  void ComputeChunk(std::span<const uint32_t> indices, randomx::Item* out) const;

  std::shared_ptr<const randomx::Cache> cache_;
  std::vector<WholeKernel> whole_kernels_;
  std::vector<Kernels> kernels_;
  std::unique_ptr<CodeMemory> code_;
  size_t chunk_size_ = 1;  // Of kernels_.
};

}  // namespace rxhash::cpu
