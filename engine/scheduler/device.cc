#include "engine/scheduler/device.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "engine/scheduler/active_batch.h"

namespace rxhash::scheduler {
namespace {

constexpr double kRateMemorySeconds = 3.0;

std::optional<ModeReason> WhyNoFastMode(const DeviceInfo& info, const Options& options) {
  if (options.mode == ModePolicy::kLight) return ModeReason::kConfigured;
  if (!info.fast.available) return ModeReason::kUnsupported;
  const KeyCost& cost = info.fast.key_cost;
  if (cost.device_bytes > info.key_memory_bytes || cost.host_bytes + randomx::kCacheSize > options.host_memory_bytes) {
    return ModeReason::kNoMemory;
  }
  return std::nullopt;
}

std::string WhyNot(const Device& device, Mode mode) {
  const bool is_our_choice = mode == Mode::kFast && device.no_fast_mode != ModeReason::kUnsupported;
  return is_our_choice ? std::string(Describe(*device.no_fast_mode)) : device.info.in(mode).placement;
}

}  // namespace

Device::Device(size_t position, const DeviceInfo& device_info, const Options& options)
    : index(position),
      info(device_info),
      checks_only(is_cpu() && options.cpu_checks_only),
      no_fast_mode(WhyNoFastMode(info, options)) {
  for (size_t i = 0; i < randomx::Algorithms().size(); ++i) {
    speeds_.emplace_back(info.light);
    speeds_.emplace_back(info.fast);
  }
}

Speed& Device::speed(const randomx::Algorithm& algorithm, Mode mode) {
  return speeds_.at(2 * (&algorithm - randomx::Algorithms().data()) + (mode == Mode::kFast ? 1 : 0));
}

bool Device::Suits(const Route& route) const {
  return route.device.value_or(index) == index && route.kind.value_or(info.kind) == info.kind &&
         !(checks_only && route.purpose == Purpose::kRequest);
}

void Device::CountHashes(size_t count, Time now) {
  hash_count += count;
  recent_hashes_ = RecentRate(now) * kRateMemorySeconds + count;
  recent_time_ = now;
}

double Device::RecentRate(Time now) const {
  return recent_hashes_ * std::exp(-ToSeconds(now - recent_time_) / kRateMemorySeconds) / kRateMemorySeconds;
}

absl::Status CheckRoute(const Devices& devices, const Route& route) {
  const Device* failed = nullptr;
  const Device* lacks_mode = nullptr;
  for (const Device& device : devices) {
    if (device.Takes(route)) return absl::OkStatus();
    if (device.Suits(route)) (!route.mode || device.Offers(*route.mode) ? failed : lacks_mode) = &device;
  }
  if (failed != nullptr) {
    return Error(Reason::kDeviceFault, absl::StrCat(failed->info.name, " was taken out: ", failed->fault.message()));
  }
  if (lacks_mode == nullptr) {
    return Error(Reason::kNoSuchDevice,
                 route.kind == DeviceKind::kCpu ? "this server takes no work on its CPU" : "this server has no GPU");
  }
  return Error(Reason::kModeUnavailable,
               absl::StrCat(lacks_mode->info.name, " has no ", std::string(keys::Name(*route.mode)),
                            " mode: ", WhyNot(*lacks_mode, *route.mode)));
}

DeviceSnapshot SnapshotOf(const Device& device, ModePolicy policy, Time now) {
  DeviceSnapshot snapshot = {.info = &device.info,
                             .state = device.state,
                             .fault = device.fault,
                             .lost = device.state == DeviceState::kFailed,
                             .checks_only = device.checks_only,
                             .best_mode = device.no_fast_mode ? Mode::kLight : Mode::kFast,
                             .hash_count = device.hash_count,
                             .hashes_per_second = device.RecentRate(now),
                             .scratchpad_bytes = device.info.scratchpad_bytes * (device.is_cpu() ? 2 : 1)};
  snapshot.best_mode_reason = device.no_fast_mode ? WhyNot(device, Mode::kFast)
                              : policy == ModePolicy::kFast && !device.checks_only
                                  ? "a dataset is built for every key that fits"
                                  : "a dataset is built when it is asked for or a key's traffic pays for it";
  for (const ActiveBatch* batch : device.batches) snapshot.running_hash_count += batch->hash_count;
  return snapshot;
}

}  // namespace rxhash::scheduler
