#include "engine/scheduler/planner/gpu_layout.h"

#include <cmath>

namespace rxhash::scheduler {
namespace {

using keys::BuildMethod;

// Light mode and the CPU's caches are chosen only if they promise this much more. The estimates leave out the cores
// and the host memory that they take, and a choice that is too close would keep changing.
constexpr double kWorthwhileGain = 1.25;

// This many hashes read as many items as a dataset holds.
constexpr double kHashesPerDataset = 2080;

constexpr double kRounding = 1e-6;

// All the estimates are of the GPU's time for each key.
struct Estimate {
  double seconds = INFINITY;
  size_t dataset_count = 1;
};

double HashingSeconds(const Device& gpu, const Workload& work, Mode mode, size_t keys_in_batch) {
  const double batch = std::min(keys_in_batch * work.hashes_per_key, gpu.info.in(mode).full_batch_size);
  return gpu.speed(*work.algorithm, mode).Seconds(batch) * work.hashes_per_key / batch;
}

// Between one cache and the next, when the GPU has room for `ahead` of them beside the keys in its batch.
double SupplySeconds(const Device& gpu, const Workload& work, bool on_gpu, size_t ahead) {
  return on_gpu ? gpu.BuildSeconds(BuildMethod::kGpuCaches, Mode::kLight) / ahead : 1.0 / work.cpu_caches_per_second;
}

// More datasets make fuller batches, but leave less room for the caches that must be ready when a batch ends.
Estimate WithDatasets(const Device& gpu, const Workload& work, bool on_gpu) {
  const KeyCost& cost = gpu.info.fast.key_cost;
  const size_t dataset_bytes = cost.device_bytes - (on_gpu ? cost.transient_bytes : 0);
  const double build_seconds = gpu.BuildSeconds(on_gpu ? BuildMethod::kGpuDataset : BuildMethod::kLoad, Mode::kFast);
  Estimate best;
  for (size_t count = 1; count <= work.key_count && count * dataset_bytes <= work.bytes; ++count) {
    double seconds = build_seconds + HashingSeconds(gpu, work, Mode::kFast, count);
    if (count < work.key_count) {
      const size_t ahead = (work.bytes - count * dataset_bytes) / gpu.info.light.key_cost.device_bytes;
      if (on_gpu && ahead < count) continue;
      seconds = std::max(seconds, SupplySeconds(gpu, work, on_gpu, ahead));
    }
    // Once batches are full, more datasets are no faster. But each client should have one, and one more for its next
    // key.
    const bool is_wanted = count <= work.client_count + 1 || count == work.key_count;
    if (seconds < best.seconds * (is_wanted ? 1 + kRounding : 1 - kRounding)) best = {seconds, count};
  }
  return best;
}

// If the keys do not all fit, half of those that do are in the batch while the other half are built. A new key's items
// are no cheaper to compute one by one than they are for its dataset.
double InLightMode(const Device& gpu, const Workload& work) {
  const size_t room = work.bytes / gpu.info.light.key_cost.device_bytes;
  const size_t in_batch = room >= work.key_count ? work.key_count : std::max<size_t>(room / 2, 1);
  const double seconds =
      HashingSeconds(gpu, work, Mode::kLight, in_batch) +
      gpu.BuildSeconds(BuildMethod::kGpuDataset, Mode::kFast) * work.hashes_per_key / kHashesPerDataset;
  return room >= work.key_count ? seconds : std::max(seconds, SupplySeconds(gpu, work, gpu.builds_caches(), in_batch));
}

}  // namespace

GpuLayout ChooseLayout(const Device& gpu, const Workload& work, ModePolicy policy) {
  GpuLayout layout = {.mode = gpu.best_mode(), .builds_caches = gpu.builds_caches()};
  if (layout.mode == Mode::kLight || work.key_count == 0) return layout;

  const Estimate from_cpu = WithDatasets(gpu, work, false);
  const Estimate from_gpu = gpu.builds_caches() ? WithDatasets(gpu, work, true) : Estimate{};
  const bool gpu_wins = gpu.builds_caches() && from_gpu.seconds <= from_cpu.seconds * kWorthwhileGain;
  const Estimate& fast = gpu_wins ? from_gpu : from_cpu;
  layout.dataset_count = fast.dataset_count;
  layout.is_crowded = fast.dataset_count < work.key_count;

  const bool may_choose = policy == ModePolicy::kAuto || layout.is_crowded;
  if (may_choose && InLightMode(gpu, work) * kWorthwhileGain < fast.seconds) {
    layout.mode = Mode::kLight;
  } else {
    layout.builds_caches = gpu_wins;
  }
  return layout;
}

}  // namespace rxhash::scheduler
