// The whole scheduler as a state machine. It has no thread, lock or clock, and never blocks: its caller tells it what
// has happened, and then does what Collect hands back. Runtime does that with threads, and tests do it step by step.
#pragma once

#include "engine/scheduler/batching/gpu_batcher.h"
#include "engine/scheduler/batching/result_checker.h"
#include "engine/scheduler/planner/key_manager.h"
#include "engine/scheduler/planner/preparations.h"

namespace rxhash::scheduler {

inline absl::Status ShuttingDown() { return Error(Reason::kShuttingDown, "the server is shutting down"); }

// Methods that Engine also has are as it describes them. Not thread-safe.
class Scheduler {
 public:
  // `options` has no zero left that stands for a default. Exactly one of `devices` is a CPU.
  Scheduler(std::span<const DeviceInfo* const> devices, Options options);

  // The engine's life. Close answers whatever is left with kShuttingDown.
  absl::Status Start(std::span<const absl::Status> worker_errors, Time now);
  void BeginDrain() { phase_ = std::max(phase_, Phase::kDraining); }
  void Close();
  absl::Status Readiness() const;
  bool is_starting() const {
    return phase_ == Phase::kChecking || (phase_ == Phase::kOpen && preparations_.is_warming());
  }
  bool has_callers() const;  // Who have yet to be answered.

  // A request, a range or a chunk. If it is refused, its callback never runs. Admit refuses a request or a chunk as
  // Submit would, but queues nothing and needs no copy of the items.
  absl::Status Submit(const std::shared_ptr<Job>& job, Time now);
  absl::Status Admit(Job& job, Time now);
  void Cancel(uint64_t id);

  // Gives a callback to a job that was submitted without one.
  void Await(Job& job, std::function<void(const absl::Status&)> done);

  // `wait` may be null.
  absl::Status PrepareKey(const KeyRequest& request, const std::shared_ptr<Job>& wait, Time now);
  bool ReleaseKey(const keys::KeyId& id) { return preparations_.Release(id); }
  keys::KeyTable& keys() { return table_; }
  const Devices& devices() const { return devices_; }
  EngineSnapshot GetSnapshot(Time now) const;

  // A worker's next batch, or null and when to ask again. A GPU has one set of workers, which ask as kBulk.
  std::pair<std::shared_ptr<ActiveBatch>, Time> NextBatch(size_t device, Priority priority, Time now);

  // After ActiveBatch::Run, and after its Judge. If the run failed, nothing may come between the two.
  void EndRun(ActiveBatch& batch, Time now);
  void Settle(const std::shared_ptr<ActiveBatch>& batch, Time now);

  // After Build::Run and Copy::Free.
  void EndBuild(keys::Build& build, Time now);
  void EndFree(keys::Copy& copy);

  // Takes a device out if a status of its back end means that it has faulted.
  void Blame(size_t device, const absl::Status& status, Time now);

  // Does what has become due, plans the keys if need be, and gives what the caller must now do. Call it after every
  // change, and at next_due().
  Outbox Collect(Time now);
  Time next_due() const {
    return phase_ == Phase::kClosed ? kNever : std::min({next_round_, key_manager_.next_plan(), jobs_.next_deadline()});
  }

  // What holds between any two calls (invariants.cc). Tests and debug builds ask after every step.
  absl::Status CheckInvariants() const;

 private:
  enum class Phase { kNew, kChecking, kOpen, kDraining, kClosed };

  absl::Status FindRoom(Job& job, Time now);
  absl::Status CheckServing() const { return devices_.CheckRoute(devices_.RouteFor({}, {})); }

  const Options options_;
  Outbox outbox_;
  keys::KeyTable table_;
  Devices devices_{table_, options_};
  Queue queue_;
  Jobs jobs_{options_, devices_, table_, queue_, outbox_};
  Batches batches_{devices_, table_, queue_, jobs_, outbox_};
  std::map<size_t, GpuBatcher> gpu_batchers_;  // By device.
  ResultChecker checker_{options_, devices_, table_, jobs_, batches_, outbox_};
  Preparations preparations_{options_, devices_, table_, jobs_, outbox_};
  KeyManager key_manager_{options_, devices_, table_, queue_, jobs_, outbox_};

  Phase phase_ = Phase::kNew;
  Time next_round_{};
};

}  // namespace rxhash::scheduler
