#include "engine/cuda/keys/gpu_key.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "engine/cuda/keys/cache_kernel.h"

namespace rxhash::cuda {
namespace {

absl::StatusOr<std::unique_ptr<DeviceKey>> MakeKey(Device& device, std::shared_ptr<const GpuCache> cache, Mode mode,
                                                   const BuildControl& control) {
  RXHASH_RETURN_IF_ERROR(device.health.fault());
  const std::optional<Split> split = mode == Mode::kFast ? device.plan.fast : Split{};
  if (!split) return absl::ResourceExhaustedError(device.plan.reason);
  const auto part = std::make_shared<DatasetPart>(device, *split, 0, 1);
  RXHASH_RETURN_IF_ERROR(part->Allocate(std::move(cache)));
  RXHASH_RETURN_IF_ERROR(part->Fill(TableFor({part}, *part), control));
  return std::make_unique<GpuKey>(Dataset{part}, device, mode);
}

}  // namespace

absl::StatusOr<std::vector<randomx::Item>> GpuKey::ReadItems(std::span<const uint32_t> indices) const {
  RXHASH_RETURN_IF_ERROR(CheckHolders(dataset_, part_.device()));
  return part_.ReadItems(indices);
}

const DatasetPart* GpuKey::PartOn(const Device& device) const {
  const auto found = std::ranges::find(dataset_, &device, [](const auto& part) { return &part->device(); });
  return found != dataset_.end() ? found->get() : nullptr;
}

size_t MostKeysToBuild(const Device& device) {
  return device.plan.shares_datasets() ? 0 : std::min<size_t>(kMostCachesAtOnce, device.hardware.multiprocessor_count);
}

absl::StatusOr<std::unique_ptr<DeviceKey>> LoadKey(Device& device, const randomx::Cache& cache, Mode mode,
                                                   const BuildControl& control) {
  RXHASH_ASSIGN_OR_RETURN(std::shared_ptr<const GpuCache> uploaded, GpuCache::Upload(device, cache));
  return MakeKey(device, std::move(uploaded), mode, control);
}

absl::StatusOr<std::vector<std::unique_ptr<DeviceKey>>> BuildKeys(Device& device, const randomx::CacheParams& params,
                                                                  std::span<const ByteSpan> keys,
                                                                  const BuildControl& control) {
  if (keys.size() > MostKeysToBuild(device)) {
    return absl::InvalidArgumentError(
        absl::StrCat("this GPU builds ", MostKeysToBuild(device), " caches at once at most"));
  }
  RXHASH_ASSIGN_OR_RETURN(const auto caches, GpuCache::Build(device, params, keys, control));
  std::vector<std::unique_ptr<DeviceKey>> built(caches.size());
  for (size_t i = 0; i < built.size(); ++i) {
    RXHASH_ASSIGN_OR_RETURN(built[i], MakeKey(device, caches[i], Mode::kLight, {}));
  }
  if (control.on_progress) control.on_progress(1);
  return built;
}

absl::StatusOr<std::unique_ptr<DeviceKey>> BuildDataset(Device& device, const DeviceKey& light,
                                                        const BuildControl& control) {
  if (light.mode() != Mode::kLight || MostKeysToBuild(device) == 0) {
    return absl::InvalidArgumentError("a dataset is built from a light key, on a GPU that shares no datasets");
  }
  return MakeKey(device, static_cast<const GpuKey&>(light).part().cache(), Mode::kFast, control);
}

}  // namespace rxhash::cuda
