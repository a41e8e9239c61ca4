// The whole scheduler as a state machine. It has no thread, lock or clock, and never blocks: its caller tells it what
// has happened, and then does what Collect hands back. Runtime does that with threads, and tests do it step by step.
#pragma once

#include "engine/scheduler/card_batcher.h"
#include "engine/scheduler/host_batcher.h"
#include "engine/scheduler/key_keeper.h"
#include "engine/scheduler/slots.h"
#include "engine/scheduler/trust.h"

namespace rxhash::scheduler {

// How a nonce range is cut into jobs.
struct RangeShape {
  size_t chunk_size;
  size_t chunk_count;  // Queued, running or unread.
};

// Methods that Engine also has are as it describes them. Not thread-safe.
class Scheduler {
 public:
  // `options` has no zero left that stands for a default. Exactly one of `devices` is a CPU.
  Scheduler(const std::vector<const DeviceInfo*>& devices, Options options);

  // The engine's life. Close answers whatever is left with kShuttingDown.
  absl::Status Start(std::span<const absl::Status> worker_errors, Time now);
  void BeginDrain();
  void Close(Time now);
  absl::Status Readiness() const;
  bool is_starting() const {
    return phase_ == Phase::kChecking || (phase_ == Phase::kOpen && preparations_.is_warming());
  }
  bool has_callers() const;  // Who have yet to be answered.
  size_t range_count() const { return range_count_; }

  // A job is admitted first and made afterwards, so that its items are copied only if there is room, and without a
  // lock. Each job that is admitted must be added.
  absl::StatusOr<Route> Admit(const Ticket& ticket, const JobOptions& options, Time now);
  void Add(const std::shared_ptr<Job>& job, Time now);
  void Cancel(uint64_t id, Time now);

  // Each range that is opened must be closed. `displace` asks it to end, if another client needs its slot.
  absl::StatusOr<RangeShape> OpenRange(const void* range, const randomx::Algorithm& algorithm, size_t blob_size,
                                       const JobOptions& options, Slots::Close displace, Time now);
  void CloseRange(const void* range);

  // `done` may be empty. Gives the id of the wait.
  absl::StatusOr<uint64_t> PrepareKey(const KeyRequest& request, Time deadline, KeyCallback& done, Time now);
  bool ReleaseKey(const keys::KeyId& id, Time now) { return preparations_.Release(id, now); }
  void DropKeys() { table_.keys().clear(); }  // After Close, when nothing runs any more.
  const keys::KeyTable& keys() const { return table_; }
  Snapshot GetSnapshot(Time now) const;

  // A worker's next batch, or null and when to ask again. A card has one set of workers, which ask as kBulk.
  std::pair<std::shared_ptr<ActiveBatch>, Time> NextBatch(size_t device, Priority priority, Time now);

  // After ActiveBatch::Run, and after its Judge. If the run failed, nothing may come between the two.
  void EndRun(ActiveBatch& batch, Time now);
  void Settle(const ActiveBatch& batch, Time now);

  // After Build::Run and Disposal::Run.
  void EndBuild(keys::Build& build, Time now);
  void EndDisposal(const keys::Disposal& disposal);

  // Does what has become due, plans the keys if need be, and gives what the caller must now do. Call it after every
  // change, and at next_due().
  Outbox Collect(Time now);
  Time next_due() const {
    return phase_ == Phase::kClosed ? kNever : std::min({next_round_, keeper_.next_plan(), jobs_.next_deadline()});
  }
  bool HasQueued(Priority priority) { return !queue_.lines(priority).empty(); }

 private:
  enum class Phase { kNew, kChecking, kOpen, kDraining, kClosed };

  absl::StatusOr<Route> CheckOpen(const JobOptions& options, bool is_new, Time now) const;
  void NoteRefusal(Priority priority, const absl::Status& status);
  bool CanServe() const;

  const Options options_;
  Outbox outbox_;
  Devices devices_;
  keys::KeyTable table_;
  Queue queue_;
  Jobs jobs_{options_, devices_, table_, queue_, outbox_};
  Batches batches_{devices_, table_, jobs_, outbox_};
  HostBatcher host_batcher_{devices_.host(), table_, queue_, batches_};
  std::map<size_t, CardBatcher> card_batchers_;  // By device.
  Trust trust_{options_, devices_, table_, jobs_, batches_, outbox_};
  Preparations preparations_{options_, devices_, table_, outbox_};
  KeyKeeper keeper_{options_, devices_, table_, queue_, outbox_};

  Phase phase_ = Phase::kNew;
  Slots range_slots_;
  size_t range_count_ = 0;
  Time next_round_{};
};

}  // namespace rxhash::scheduler
