// What the scheduler knows of its devices: what each can do, how fast it is, and whether it is in service.
#pragma once

#include "engine/keys/key_table.h"
#include "engine/scheduler/observer.h"
#include "engine/scheduler/options.h"
#include "engine/scheduler/speed.h"

namespace rxhash::scheduler {

inline constexpr size_t kMostDevices = 64;

// Where and how some work may run.
struct Route {
  bool Allows(size_t device) const { return (devices >> device) % 2 == 1; }
  bool Allows(Mode wanted) const { return mode.value_or(wanted) == wanted; }
  friend auto operator<=>(const Route&, const Route&) = default;

  const randomx::Algorithm* algorithm = nullptr;
  Purpose purpose = Purpose::kRequest;
  std::optional<Mode> mode;
  uint64_t devices = 0;  // A bit for each, by its index.
};

enum class Health {
  kChecking,  // Has yet to pass its known answers. Work may wait for it.
  kHealthy,
  kRetesting,  // Has come back from a stall, and runs only its known answers.
  kStalled,
  kLost,
};

// The host's CPU or a card. The host holds the caches, hashes a few inputs at a time and is trusted. A card has its own
// memory, hashes thousands at a time and is checked.
class Device {
 public:
  Device(size_t position, const DeviceInfo& device_info, const Options& options);

  keys::Form form(Mode mode) const { return {index, mode}; }
  uint64_t bit() const { return uint64_t{1} << index; }
  bool builds_caches() const { return info.cache_build.max_key_count > 0; }
  bool holds_keys() const { return health < Health::kStalled; }

  // Whether the options and the budget let it run in a mode.
  bool Offers(Mode mode) const { return mode == Mode::kFast ? !no_fast_mode : info.light.available; }
  Mode best_mode() const { return no_fast_mode ? Mode::kLight : Mode::kFast; }

  // Whether it can run a route's work, now or once it has been checked.
  bool Takes(const Route& route) const {
    return route.Allows(index) &&
           health <= (route.purpose == Purpose::kSelfTest ? Health::kRetesting : Health::kHealthy);
  }

  // The mode in which it could run a route's work under a key right now. The key may be null.
  std::optional<Mode> ReadyMode(const keys::Key* key, const Route& route) const;

  // Measured, or the back end's guess until then. A rate is of all its workers with full batches.
  const Speed& speed(const randomx::Algorithm& algorithm, Mode mode) const;
  double Rate(const randomx::Algorithm& algorithm, Mode mode) const;
  double BuildSeconds(keys::Way way, Mode mode) const { return build_times_[BuildIndex(way, mode)].seconds(); }

  void ObserveBatch(const Route& route, Mode mode, size_t hash_count, double seconds, Time now);
  void ObserveBuild(keys::Way way, Mode mode, double seconds) { build_times_[BuildIndex(way, mode)].Observe(seconds); }

  // Why it does not offer a mode.
  std::string WhyNot(Mode mode) const;

  // All but its running hashes and its keys' memory.
  DeviceSnapshot TakeSnapshot(ModePolicy policy, Time now) const;

  const size_t index;
  const DeviceInfo& info;
  const bool is_host;
  const bool takes_requests;
  const std::optional<ModeReason> no_fast_mode;

  Health health = Health::kChecking;
  absl::Status fault;              // Why it is out of service.
  std::optional<Time> busy_until;  // For a card: when its running batch should end.
  Time paused_until{};             // After a batch has run out of memory.

 private:
  static size_t BuildIndex(keys::Way way, Mode mode);
  double RecentRate(Time now) const;

  std::vector<Speed> speeds_;
  std::vector<BuildTime> build_times_;
  uint64_t hash_count_ = 0;
  double recent_hashes_ = 0.0;
  Time recent_time_{};
};

class Devices {
 public:
  // Exactly one of `infos` is a CPU's.
  Devices(std::span<const DeviceInfo* const> infos, const Options& options);

  size_t size() const { return devices_.size(); }
  auto begin() { return devices_.begin(); }
  auto end() { return devices_.end(); }
  auto begin() const { return devices_.begin(); }
  auto end() const { return devices_.end(); }
  Device& operator[](size_t index) { return devices_[index]; }
  const Device& operator[](size_t index) const { return devices_[index]; }
  const Device& host() const { return devices_[host_]; }

  // The devices that a caller's wishes allow, whatever their health. Fails if there are none.
  absl::StatusOr<Route> RouteFor(std::optional<Mode> mode, std::optional<DeviceKind> kind) const;

  // Fails with kDeviceFault if all the devices of a route have been taken out.
  absl::Status CheckInService(const Route& route) const;

 private:
  std::vector<Device> devices_;
  size_t host_ = 0;
};

}  // namespace rxhash::scheduler
