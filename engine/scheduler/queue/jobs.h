// Jobs from their admission until their answer.
#pragma once

#include "absl/functional/function_ref.h"
#include "engine/scheduler/queue/fair_room.h"
#include "engine/scheduler/queue/fair_slots.h"
#include "engine/scheduler/queue/outbox.h"
#include "engine/scheduler/queue/queue.h"

namespace rxhash::scheduler {

// Not thread-safe.
class Jobs {
 public:
  Jobs(const Options& options, const Devices& devices, keys::KeyTable& table, Queue& queue, Outbox& outbox)
      : options_(options), devices_(devices), table_(table), queue_(queue), outbox_(outbox) {}

  // Fails with kQueueFull if a request or a chunk has no room, or a range no slot. A range takes its slot at once.
  absl::Status Admit(Job& job);
  void Add(const std::shared_ptr<Job>& job, Time now);

  // Queues open items, for the first time or again.
  void Push(Job& job, std::span<const uint32_t> items, Purpose purpose, Time now);

  // A job ends when its last item is closed.
  void Close(Job& job, uint32_t item);
  void Fail(Job& job, std::span<const uint32_t> items, const absl::Status& error);

  // Drops a job's queued work, unless it has ended. The next Review answers it.
  void End(Job& job, const absl::Status& status);
  void EndIf(absl::FunctionRef<bool(const Job&)> is_chosen, const absl::Status& status);

  // Ends the jobs that have expired, and answers all that have ended.
  void Review(Time now);

  // Has a job's callback run, after it has ended and any event has been told.
  void Answer(Job& job, std::optional<JobEvent> event = std::nullopt);

  const std::map<uint64_t, std::shared_ptr<Job>>& all() const { return jobs_; }
  Time next_deadline() const { return next_deadline_; }  // Or an earlier time.
  const QueueSnapshot& use(Priority priority) const { return admissions_[Index(priority)].use; }

  // No listed job has ended or is due before next_deadline(), and each queue is charged for exactly its jobs.
  absl::Status CheckInvariants() const;

 private:
  struct Admission {
    explicit Admission(QueueLimits limits);
    FairRoom hashes;
    FairRoom bytes;
    QueueSnapshot use;
  };

  absl::Status AdmitRange(Job& range);
  void Charge(const Job& job, ptrdiff_t sign);

  const Options& options_;
  const Devices& devices_;
  keys::KeyTable& table_;
  Queue& queue_;
  Outbox& outbox_;

  std::array<Admission, kPriorities.size()> admissions_{Admission(options_.interactive), Admission(options_.bulk)};
  FairSlots range_slots_;
  std::map<uint64_t, std::shared_ptr<Job>> jobs_;
  std::vector<std::shared_ptr<Job>> ended_;  // Since the last Review.
  uint64_t next_id_ = 1;
  Time next_deadline_ = kNever;
};

}  // namespace rxhash::scheduler
