// Keys on a GPU.
//
// A key starts as a cache (gpu_cache.h), which the GPU either copies from the CPU or builds itself with Argon2d. From
// the cache it computes a dataset (dataset.h), in segments that may lie on this GPU, on a peer or in host memory. A
// segment that is stored nowhere is computed when a hash reads it, and light mode is just the case in which none is
// stored. Several GPUs may have one dataset between them (shared_datasets.h).
#pragma once

#include "engine/cuda/keys/dataset.h"

namespace rxhash::cuda {

// Thread-safe. The devices must outlive it.
class GpuKey final : public DeviceKey {
 public:
  // `loader` holds a part of the filled `dataset`.
  GpuKey(Dataset dataset, const Device& loader, Mode mode)
      : dataset_(std::move(dataset)), part_(*PartOn(loader)), mode_(mode) {}

  Mode mode() const override { return mode_; }
  absl::StatusOr<std::vector<randomx::Item>> ReadItems(std::span<const uint32_t> indices) const override;

  const Dataset& dataset() const { return dataset_; }
  const DatasetPart& part() const { return part_; }       // The loader's.
  const DatasetPart* PartOn(const Device& device) const;  // Null if it holds none.

 private:
  const Dataset dataset_;
  const DatasetPart& part_;
  const Mode mode_;
};

// How many keys a device takes in one call of BuildKeys. None if its datasets are shared, since their parts are checked
// against the CPU's cache.
size_t MostKeysToBuild(const Device& device);

// Backend's calls of the same names, for keys that one device holds alone.
absl::StatusOr<std::unique_ptr<DeviceKey>> LoadKey(Device& device, const randomx::Cache& cache, Mode mode,
                                                   const BuildControl& control);
absl::StatusOr<std::vector<std::unique_ptr<DeviceKey>>> BuildKeys(Device& device, const randomx::CacheParams& params,
                                                                  std::span<const ByteSpan> keys,
                                                                  const BuildControl& control);
absl::StatusOr<std::unique_ptr<DeviceKey>> BuildDataset(Device& device, const DeviceKey& light,
                                                        const BuildControl& control);

}  // namespace rxhash::cuda
