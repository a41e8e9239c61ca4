#include "engine/scheduler/device.h"

#include <cmath>

#include "absl/strings/str_cat.h"

namespace rxhash::scheduler {
namespace {

// The reported rate forgets a batch over about this long, which is a few batches of a card.
constexpr double kRateMemorySeconds = 3.0;

// A first guess at Argon2d on one core.
constexpr double kHostCacheSeconds = 0.7;

std::optional<ModeReason> WhyNoFastMode(const DeviceInfo& info, const Options& options) {
  if (options.mode == ModePolicy::kLight) return ModeReason::kConfigured;
  if (!info.fast.available) return ModeReason::kUnsupported;
  const KeyCost& cost = info.fast.key_cost;
  if (cost.device_bytes > info.key_memory_bytes || cost.host_bytes + randomx::kCacheSize > options.host_memory_bytes) {
    return ModeReason::kNoMemory;
  }
  return std::nullopt;
}

size_t SpeedIndex(const randomx::Algorithm& algorithm, Mode mode) {
  return 2 * (&algorithm - randomx::Algorithms().data()) + static_cast<size_t>(mode);
}

}  // namespace

Device::Device(size_t position, const DeviceInfo& device_info, const Options& options)
    : index(position),
      info(device_info),
      is_host(info.kind == DeviceKind::kCpu),
      takes_requests(!is_host || !options.cpu_checks_only),
      no_fast_mode(WhyNoFastMode(info, options)),
      build_times_{BuildTime(is_host ? kHostCacheSeconds : info.cache_build.seconds),
                   BuildTime(info.fast.key_cost.build_seconds), BuildTime(info.light.key_cost.build_seconds),
                   BuildTime(info.fast.key_cost.build_seconds)} {
  for (size_t i = 0; i < randomx::Algorithms().size(); ++i) {
    speeds_.emplace_back(info.light);
    speeds_.emplace_back(info.fast);
  }
}

// Its own cache and a dataset from that, then the same two from the host's cache.
size_t Device::BuildIndex(keys::Way way, Mode mode) {
  return (way == keys::Way::kLoad ? 2 : 0) + static_cast<size_t>(mode);
}

std::optional<Mode> Device::ReadyMode(const keys::Key* key, const Route& route) const {
  if (key == nullptr || !Takes(route)) return std::nullopt;
  if (health != Health::kHealthy && route.purpose != Purpose::kSelfTest) return std::nullopt;
  const keys::Copy& dataset = (*key)[form(Mode::kFast)];
  if (route.Allows(Mode::kFast) && dataset.ready()) return Mode::kFast;
  const bool may_be_light = route.mode ? route.mode == Mode::kLight : !dataset.awaited;
  return may_be_light && (*key)[form(Mode::kLight)].ready() ? std::optional(Mode::kLight) : std::nullopt;
}

const Speed& Device::speed(const randomx::Algorithm& algorithm, Mode mode) const {
  return speeds_.at(SpeedIndex(algorithm, mode));
}

double Device::Rate(const randomx::Algorithm& algorithm, Mode mode) const {
  const double full = info.in(mode).full_batch_size;
  return info.worker_count * full / speed(algorithm, mode).Seconds(full);
}

void Device::ObserveBatch(const Route& route, Mode mode, size_t hash_count, double seconds, Time now) {
  hash_count_ += hash_count;
  recent_hashes_ = RecentRate(now) * kRateMemorySeconds + hash_count;
  recent_time_ = now;
  // A device's first batch pays for things that later ones do not.
  if (route.purpose != Purpose::kSelfTest) speeds_.at(SpeedIndex(*route.algorithm, mode)).Observe(hash_count, seconds);
}

double Device::RecentRate(Time now) const {
  return recent_hashes_ * std::exp(-ToSeconds(now - recent_time_) / kRateMemorySeconds) / kRateMemorySeconds;
}

std::string Device::WhyNot(Mode mode) const {
  const bool is_our_choice = mode == Mode::kFast && no_fast_mode != ModeReason::kUnsupported;
  return is_our_choice ? std::string(Describe(*no_fast_mode)) : info.in(mode).placement;
}

DeviceSnapshot Device::TakeSnapshot(ModePolicy policy, Time now) const {
  const bool always_builds = policy == ModePolicy::kFast && takes_requests;
  return {.info = &info,
          .state = health == Health::kChecking  ? DeviceState::kChecking
                   : health == Health::kHealthy ? DeviceState::kHealthy
                                                : DeviceState::kFailed,
          .fault = fault,
          .lost = health == Health::kLost,
          .checks_only = !takes_requests,
          .best_mode = best_mode(),
          .best_mode_reason = no_fast_mode ? WhyNot(Mode::kFast)
                              : always_builds
                                  ? "a dataset is built for every key that fits"
                                  : "a dataset is built when it is asked for or a key's traffic pays for it",
          .hash_count = hash_count_,
          .hashes_per_second = RecentRate(now),
          .scratchpad_bytes = info.scratchpad_bytes * (is_host ? kPriorities.size() : 1)};
}

Devices::Devices(std::span<const DeviceInfo* const> infos, const Options& options) {
  for (const DeviceInfo* info : infos) {
    if (devices_.emplace_back(devices_.size(), *info, options).is_host) host_ = devices_.size() - 1;
  }
}

absl::StatusOr<Route> Devices::RouteFor(std::optional<Mode> mode, std::optional<DeviceKind> kind) const {
  Route route = {.mode = mode};
  const Device* suited = nullptr;
  for (const Device& device : devices_) {
    if (!device.takes_requests || kind.value_or(device.info.kind) != device.info.kind) continue;
    suited = &device;
    if (!mode || device.Offers(*mode)) route.devices |= device.bit();
  }
  if (route.devices != 0) return route;
  if (suited == nullptr) {
    return Error(Reason::kNoSuchDevice,
                 kind == DeviceKind::kCpu ? "this server takes no work on its CPU" : "this server has no GPU");
  }
  return Error(Reason::kModeUnavailable, absl::StrCat(suited->info.name, " has no ", std::string(keys::Name(*mode)),
                                                      " mode: ", suited->WhyNot(*mode)));
}

absl::Status Devices::CheckInService(const Route& route) const {
  if (std::ranges::any_of(devices_, [&](const Device& device) { return device.Takes(route); })) return absl::OkStatus();
  const Device& first = devices_.at(std::countr_zero(route.devices));
  return Error(Reason::kDeviceFault, absl::StrCat(first.info.name, " was taken out: ", first.fault.message()));
}

}  // namespace rxhash::scheduler
