// The GPUs of one server, and the datasets that they share.
#pragma once

#include <map>

#include "engine/cuda/dataset.h"

namespace rxhash::cuda {

// Thread-safe.
class Cluster {
 public:
  static absl::StatusOr<std::shared_ptr<Cluster>> Open(const Options& options);

  size_t size() const { return devices_.size(); }
  Device& device(size_t index) const { return *devices_[index]; }

  absl::StatusOr<std::unique_ptr<DeviceKey>> LoadKey(size_t index, const randomx::Cache& cache, Mode mode,
                                                     const BuildControl& control);
  absl::StatusOr<std::vector<std::unique_ptr<DeviceKey>>> BuildKeys(size_t index, const randomx::CacheParams& params,
                                                                    std::span<const ByteSpan> keys,
                                                                    const BuildControl& control);
  absl::StatusOr<std::unique_ptr<DeviceKey>> BuildDataset(size_t index, const DeviceKey& light,
                                                          const BuildControl& control);

 private:
  // The first GPU to ask builds every part, and the others wait for it.
  struct Shared {
    std::mutex building;
    std::weak_ptr<const Dataset> dataset;
  };

  absl::StatusOr<std::shared_ptr<const Dataset>> SharedDataset(const Split& split, const randomx::Cache& cache,
                                                               const BuildControl& control);

  std::vector<std::unique_ptr<Device>> devices_;
  std::mutex mutex_;
  std::map<std::pair<randomx::CacheParams, std::vector<uint8_t>>, std::shared_ptr<Shared>> shared_;
};

// How many keys a device takes in one call of BuildKeys. None if its datasets are shared, since another GPU's LoadKey
// would then be given one whose cache the host has never seen.
size_t MostKeysToBuild(const Device& device);

}  // namespace rxhash::cuda
