// A key's cache and SuperscalarHash programs on one GPU: all that computing its items takes.
#pragma once

#include "engine/cuda/devices/device.h"

namespace rxhash::cuda {

// Thread-safe. The device must outlive it, and no kernel may still be using it when it is destroyed.
class GpuCache {
 public:
  // Copies the CPU's cache.
  static absl::StatusOr<std::shared_ptr<const GpuCache>> Upload(Device& device, const randomx::Cache& cache);

  // Runs Argon2d on the GPU for up to kMostCachesAtOnce keys.
  static absl::StatusOr<std::vector<std::shared_ptr<const GpuCache>>> Build(Device& device,
                                                                            const randomx::CacheParams& params,
                                                                            std::span<const ByteSpan> keys,
                                                                            const BuildControl& control);

  GpuCache() = default;
  GpuCache(const GpuCache&) = delete;
  GpuCache& operator=(const GpuCache&) = delete;
  ~GpuCache();

  const ItemKernel& kernel() const { return *kernel_; }
  ItemRun Run(uint32_t* indices, randomx::Item* items, uint32_t count) const {
    return {code_.get(), lines_.get(), indices, items, 0, count};
  }

  // The fastest kernel that the key has by now.
  KernelCall Compute(const ItemRun& run) const;

 private:
  absl::Status Allocate(Device& device, std::vector<randomx::SuperscalarProgram> programs, const Stream& stream);

  KeyMemory::Block<randomx::Item> lines_;
  KeyMemory::Block<ItemInstruction> code_;
  KeyMemory::Block<randomx::Item> trial_items_;
  std::shared_ptr<ItemKernel> kernel_;
};

// Fills each of `memories` with Argon2d of its `params`, which all have the same passes and lanes. May return while the
// last launches run.
absl::Status RunArgon2d(std::span<const crypto::Argon2Params> params, std::span<crypto::Argon2Block* const> memories,
                        uint32_t block_count, const Stream& stream, const BuildControl& control);

// Tells `control` of the progress, and fails with Cancelled if it asks to stop.
absl::Status Report(const BuildControl& control, double fraction);

}  // namespace rxhash::cuda
