// What the scheduler knows of a device. Guarded by the engine's lock, but for what is constant.
#pragma once

#include <deque>
#include <list>

#include "engine/keys/key_table.h"
#include "engine/scheduler/observer.h"
#include "engine/scheduler/options.h"
#include "engine/scheduler/speed.h"

namespace rxhash::scheduler {

struct ActiveBatch;

// Where work may run. Work with the same route and key can share a batch.
struct Route {
  const randomx::Algorithm* algorithm = nullptr;
  Purpose purpose = Purpose::kRequest;
  std::optional<Mode> mode;
  std::optional<DeviceKind> kind;
  std::optional<size_t> device;
  friend auto operator<=>(const Route&, const Route&) = default;
};

// Workers that take the same work. The CPU has a lane for each priority, and a GPU one for both.
struct Lane {
  std::condition_variable wake;
  size_t running = 0;
};

struct Device {
  Device(size_t position, const DeviceInfo& device_info, const Options& options);

  bool is_cpu() const { return info.kind == DeviceKind::kCpu; }
  keys::Form form(Mode mode) const { return {index, mode}; }
  Lane& lane(Priority priority) { return lanes[is_cpu() ? static_cast<size_t>(priority) : 0]; }
  Speed& speed(const randomx::Algorithm& algorithm, Mode mode);

  // Whether the options and the budget let it run in a mode.
  bool Offers(Mode mode) const { return mode == Mode::kFast ? !no_fast_mode : info.light.available; }

  // Whether it is the kind of device that a route names, whatever its state.
  bool Suits(const Route& route) const;

  // Whether it can run a route's work, now or once it has been checked.
  bool Takes(const Route& route) const {
    return state != DeviceState::kFailed && Suits(route) && (!route.mode || Offers(*route.mode));
  }

  // Of all its workers, as the back end guesses it.
  double NominalRate(Mode mode) const { return info.in(mode).hashes_per_second * info.worker_count; }

  void CountHashes(size_t count, Time now);
  double RecentRate(Time now) const;

  const size_t index;
  const DeviceInfo& info;
  const bool checks_only;
  const std::optional<ModeReason> no_fast_mode;

  DeviceState state = DeviceState::kChecking;
  absl::Status fault;
  std::array<Lane, 2> lanes;
  std::list<ActiveBatch*> batches;  // Formed and not yet settled.
  size_t key_count = 0;             // Keys with work that are assigned to it.
  uint64_t hash_count = 0;

  size_t shortage_count = 0;  // Batches in a row that ran out of memory,
  Time resume_time{};         // and when it may try the next.

  Time gives_way_until{};  // For the CPU's bulk batches.

  // For a GPU's choice of batches.
  Time idle_since{};
  std::optional<Time> linger_start;
  size_t awaited_jobs = 0;  // Bulk jobs that its last batch finished, less those that have come since.
  bool all_jobs_returned = false;
  Time last_arrival{};
  size_t interactive_streak = 0;  // Batches since bulk work last had first call.

 private:
  std::vector<Speed> speeds_;
  double recent_hashes_ = 0.0;
  Time recent_time_{};
};

using Devices = std::deque<Device>;

// Why no device can take a route's work, or OK if one can.
absl::Status CheckRoute(const Devices& devices, const Route& route);

// All but the memory of its keys.
DeviceSnapshot SnapshotOf(const Device& device, ModePolicy policy, Time now);

}  // namespace rxhash::scheduler
