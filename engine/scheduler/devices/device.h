// What the scheduler knows of its devices: what each can do, how fast it is, and whether it is in service. A back end
// describes its device once, with first guesses at its speeds. Device corrects those guesses after every batch and
// build (speed.h), and the batchers and the key planner decide by them. A Route says on which devices some work may
// run, so that the same code serves a caller who names a device, a recheck on the CPU and a self-test.
#pragma once

#include "engine/keys/key_table.h"
#include "engine/scheduler/devices/speed.h"
#include "engine/scheduler/types/observer.h"
#include "engine/scheduler/types/options.h"

namespace rxhash::scheduler {

inline constexpr size_t kMostDevices = 64;

inline size_t Index(Priority priority) { return static_cast<size_t>(priority); }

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

// The CPU or a GPU. The CPU holds the caches, hashes a few inputs at a time and is trusted. A GPU has its own
// memory, hashes thousands at a time and is checked.
class Device {
 public:
  Device(size_t position, const keys::KeyTable& table, const Options& options);

  uint64_t bit() const { return uint64_t{1} << index; }
  bool builds_caches() const { return info.cache_build.max_key_count > 0; }
  const keys::CopyType& copy_type(Mode mode) const { return mode == Mode::kFast ? fast : light; }

  // Every device has light mode. Whether it has fast mode depends on the options, the budget and its partners.
  std::optional<ModeReason> no_fast_mode() const { return lacks_partner ? ModeReason::kUnsupported : no_datasets_; }
  bool Offers(Mode mode) const { return mode == Mode::kLight || !no_fast_mode(); }
  Mode best_mode() const { return no_fast_mode() ? Mode::kLight : Mode::kFast; }
  std::string WhyNoFastMode() const;

  // Whether it should have copies in a mode. The GPUs need the CPU's caches even if the CPU is out.
  bool Holds(Mode mode) const { return copy_type(mode).is_cpu_cache() || (health < Health::kStalled && Offers(mode)); }

  // Whether it can run a route's work, now or once it has been checked.
  bool Takes(const Route& route) const;

  // The mode in which it could run a route's work under a key right now. The key may be null.
  std::optional<Mode> ReadyMode(const keys::Key* key, const Route& route) const;

  // Measured, or the back end's guess until then. A rate is of all its workers with full batches.
  const Speed& speed(const randomx::Algorithm& algorithm, Mode mode) const;
  double Rate(const randomx::Algorithm& algorithm, Mode mode) const;
  double BuildSeconds(keys::BuildMethod method, Mode mode) const;

  // Whether so many hashes would lose as much time in light mode as a dataset takes to build.
  bool DatasetPays(const randomx::Algorithm& algorithm, size_t hash_count) const;

  void ObserveBatch(const Route& route, Mode mode, size_t hash_count, double seconds, Time now);
  void ObserveBuild(const keys::Build& build, Time now);

  // All but its running hashes and its keys' memory.
  DeviceSnapshot TakeSnapshot(ModePolicy policy, Time now) const;

  const size_t index;
  const keys::CopyType& light;
  const keys::CopyType& fast;
  const DeviceInfo& info = *light.info;
  const bool is_cpu = info.kind == DeviceKind::kCpu;
  const bool takes_requests;

  Health health = Health::kChecking;
  absl::Status fault;          // Why it is out of service.
  bool lacks_partner = false;  // It shares its datasets, and a GPU that holds a part of them is out.

  std::array<size_t, kPriorities.size()> running_counts{};  // Of batches, by their workers' priority.
  std::optional<Time> busy_until;                           // For a GPU: when its running batch should end.
  Time gives_way_until{};                                   // For the CPU: until when bulk work gives way to shares.
  size_t shortage_count = 0;                                // Batches in a row that ran out of memory,
  Time paused_until{};                                      // and the end of the pause after the last.

 private:
  double RecentRate(Time now) const;

  const std::optional<ModeReason> no_datasets_;
  std::vector<Speed> speeds_;
  std::array<double, 4> build_seconds_;  // With nothing else in the way.
  uint64_t hash_count_ = 0;
  double recent_hashes_ = 0.0;
  Time recent_time_{};
};

// In the order of the back ends.
struct Devices : std::vector<Device> {
  Devices(const keys::KeyTable& table, const Options& options);
  const Device& cpu() const { return *std::ranges::find_if(*this, &Device::is_cpu); }

  // The devices that a caller's wishes allow, whether or not they can serve.
  Route RouteFor(std::optional<Mode> mode, std::optional<DeviceKind> kind) const;

  // Fails with the reason unless one of them takes a route's work.
  absl::Status CheckRoute(const Route& route) const;
};

}  // namespace rxhash::scheduler
