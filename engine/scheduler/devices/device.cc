#include "engine/scheduler/devices/device.h"

#include <cmath>

#include "absl/strings/str_cat.h"

namespace rxhash::scheduler {
namespace {

// The reported rate forgets a batch over about this long, which is a few batches of a GPU.
constexpr double kRateMemorySeconds = 3.0;

// A first guess at Argon2d on one core.
constexpr double kCpuCacheSeconds = 0.7;

// A build's expected time rises more slowly than it falls, since a slow build has usually had to share its device.
constexpr double kMostBuildTimeRise = 1.25;
constexpr double kMostBuildTimeFall = 0.5;

std::optional<ModeReason> WhyNoDatasets(const DeviceInfo& info, const Options& options) {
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

double ItemsRead(const randomx::Algorithm& algorithm) {
  return algorithm.vm.program_count * algorithm.vm.iteration_count;
}

// A device's own cache and a dataset from that, then the same two from the CPU's cache.
size_t BuildIndex(keys::BuildMethod method, Mode mode) {
  return (method == keys::BuildMethod::kLoad ? 2 : 0) + static_cast<size_t>(mode);
}

}  // namespace

Device::Device(size_t position, const keys::KeyTable& table, const Options& options)
    : index(position),
      light(table.copy_type(index, Mode::kLight)),
      fast(table.copy_type(index, Mode::kFast)),
      takes_requests(!is_cpu || !options.cpu_checks_only),
      no_datasets_(WhyNoDatasets(info, options)),
      build_seconds_{is_cpu ? kCpuCacheSeconds : info.cache_build.seconds, info.fast.key_cost.build_seconds,
                     info.light.key_cost.build_seconds, info.fast.key_cost.build_seconds} {
  for (size_t i = 0; i < 2 * randomx::Algorithms().size(); ++i) speeds_.emplace_back(info.in(static_cast<Mode>(i % 2)));
}

std::string Device::WhyNoFastMode() const {
  if (lacks_partner) return "a GPU that holds a part of each dataset has been taken out";
  return no_datasets_ == ModeReason::kUnsupported ? info.fast.placement : std::string(Describe(*no_datasets_));
}

bool Device::Takes(const Route& route) const {
  return route.Allows(index) && (!route.mode || Offers(*route.mode)) &&
         health <= (route.purpose == Purpose::kSelfTest ? Health::kRetesting : Health::kHealthy);
}

std::optional<Mode> Device::ReadyMode(const keys::Key* key, const Route& route) const {
  if (key == nullptr || !Takes(route)) return std::nullopt;
  if (health != Health::kHealthy && route.purpose != Purpose::kSelfTest) return std::nullopt;
  if (route.Allows(Mode::kFast) && Offers(Mode::kFast) && (*key)[fast].ready()) return Mode::kFast;
  // The CPU's batcher decides for each client whether to wait for a dataset.
  const bool may_be_light = route.mode ? route.mode == Mode::kLight : is_cpu || !(*key)[fast].awaited;
  return may_be_light && (*key)[light].ready() ? std::optional(Mode::kLight) : std::nullopt;
}

const Speed& Device::speed(const randomx::Algorithm& algorithm, Mode mode) const {
  return speeds_.at(SpeedIndex(algorithm, mode));
}

double Device::Rate(const randomx::Algorithm& algorithm, Mode mode) const {
  const double full = info.in(mode).full_batch_size;
  return info.worker_count * full / speed(algorithm, mode).Seconds(full);
}

double Device::BuildSeconds(keys::BuildMethod method, Mode mode) const {
  return build_seconds_[BuildIndex(method, mode)];
}

// The CPU goes by its back end's figures. Light hashes and builds run the same code, so their ratio is about the same
// on every machine, while measured times depend on what else had the cores. One slow build would rule out all later
// ones.
bool Device::DatasetPays(const randomx::Algorithm& algorithm, size_t hash_count) const {
  if (!is_cpu) {
    const double saving = 1 / Rate(algorithm, Mode::kLight) - 1 / Rate(algorithm, Mode::kFast);
    return hash_count * saving >= BuildSeconds(keys::BuildMethod::kLoad, Mode::kFast);
  }
  const double saving = (1 / info.light.hashes_per_second - 1 / info.fast.hashes_per_second) / info.worker_count;
  const double rx0_hash_count = hash_count * ItemsRead(algorithm) / ItemsRead(randomx::Algorithms().front());
  return rx0_hash_count * saving >= info.fast.key_cost.build_seconds;
}

void Device::ObserveBatch(const Route& route, Mode mode, size_t hash_count, double seconds, Time now) {
  hash_count_ += hash_count;
  recent_hashes_ = RecentRate(now) * kRateMemorySeconds + hash_count;
  recent_time_ = now;
  // A device's first batch pays for things that later ones do not.
  if (route.purpose != Purpose::kSelfTest) speeds_.at(SpeedIndex(*route.algorithm, mode)).Observe(hash_count, seconds);
}

void Device::ObserveBuild(const keys::Build& build, Time now) {
  // Datasets that a GPU builds together divide its time between them.
  const double seconds = ToSeconds(now - build.start) / (!is_cpu && build.type == &fast ? build.company : 1);
  double& expected = build_seconds_[BuildIndex(build.method, build.type->mode)];
  if (seconds > 0.0) expected = std::clamp(seconds, expected * kMostBuildTimeFall, expected * kMostBuildTimeRise);
}

double Device::RecentRate(Time now) const {
  return recent_hashes_ * std::exp(-ToSeconds(now - recent_time_) / kRateMemorySeconds) / kRateMemorySeconds;
}

DeviceSnapshot Device::TakeSnapshot(ModePolicy policy, Time now) const {
  const char* when_built = policy == ModePolicy::kFast && takes_requests
                               ? "a dataset is built for every key that fits"
                               : "a dataset is built when it is asked for or a key's traffic pays for it";
  return {.info = &info,
          .state = health == Health::kChecking  ? DeviceState::kChecking
                   : health == Health::kHealthy ? DeviceState::kHealthy
                                                : DeviceState::kFailed,
          .fault = fault,
          .lost = health == Health::kLost,
          .checks_only = !takes_requests,
          .best_mode = best_mode(),
          .best_mode_reason = no_fast_mode() ? WhyNoFastMode() : when_built,
          .hash_count = hash_count_,
          .hashes_per_second = RecentRate(now),
          .scratchpad_bytes = info.scratchpad_bytes * (is_cpu ? kPriorities.size() : 1)};
}

Devices::Devices(const keys::KeyTable& table, const Options& options) {
  while (size() < table.budget().size()) emplace_back(size(), table, options);
}

Route Devices::RouteFor(std::optional<Mode> mode, std::optional<DeviceKind> kind) const {
  Route route = {.mode = mode};
  for (const Device& device : *this) {
    if (kind ? *kind == device.info.kind : device.takes_requests) route.devices |= device.bit();
  }
  return route;
}

absl::Status Devices::CheckRoute(const Route& route) const {
  const Device* culprit = nullptr;
  for (const Device& device : *this) {
    if (device.Takes(route)) return absl::OkStatus();
    if (route.Allows(device.index) && (culprit == nullptr || culprit->fault.ok())) culprit = &device;
  }
  if (culprit == nullptr) return Error(Reason::kNoSuchDevice, "there is no GPU");
  const std::string& name = culprit->info.name;
  if (!culprit->fault.ok()) {
    // A device that had no memory for its workers or its self-test has no fault of its own.
    const bool lacked_memory =
        absl::IsResourceExhausted(culprit->fault) || ReasonOf(culprit->fault) == Reason::kOutOfMemory;
    return Error(lacked_memory ? Reason::kOutOfMemory : Reason::kDeviceFault,
                 absl::StrCat(name, " was taken out: ", culprit->fault.message()));
  }
  return Error(Reason::kModeUnavailable, absl::StrCat(name, " has no fast mode: ", culprit->WhyNoFastMode()));
}

}  // namespace rxhash::scheduler
