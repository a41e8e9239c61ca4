// Jobs from their admission until their answer.
#pragma once

#include <atomic>

#include "engine/scheduler/outbox.h"
#include "engine/scheduler/queue.h"
#include "engine/scheduler/room.h"

namespace rxhash::scheduler {

// On what terms a job asks for room in its queue.
enum class Terms {
  kRequest,     // It counts in hashes and in bytes.
  kPaced,       // In bytes only, since its caller bounds its own jobs.
  kRangeAhead,  // The same, for a nonce range that has been accepted. A drain does not refuse it.
  kRangeOwed,   // The same, for a range that has no other work queued. Nor does a full queue.
};

// The room that a job has been given.
struct Ticket {
  std::string client;
  Priority priority = Priority::kBulk;
  Terms terms = Terms::kRequest;
  size_t hash_count = 0;
  size_t bytes = 0;
};

// The first block of members is constant once the job has been added, so batches read it without the lock.
struct Job : std::enable_shared_from_this<Job> {
  // Items with the same key and algorithm.
  struct Group {
    keys::KeyId key;
    const randomx::Algorithm* algorithm;
  };

  // Copies the items, and answers those that fail on their commitment.
  Job(std::span<const Item> from, const Route& job_route);
  Job(std::span<const Item> from, const Route& job_route, const Ticket& job_ticket, Time job_deadline);  // A caller's.

  // What a job of these items counts for against a queue's limit in bytes.
  static size_t BytesOf(std::span<const Item> items);

  uint64_t id = 0;
  const Route route;  // But for the algorithm, which is each group's.
  Priority priority = Priority::kBulk;
  std::string line;
  Time deadline = kNever;
  bool gives_verdicts = true;  // False for a search, whose misses reject nobody's proof and need no recheck.
  std::vector<uint8_t> inputs;
  std::vector<Item> items;  // Without their keys, which are in the groups.
  std::vector<Group> groups;
  std::vector<uint32_t> group_of;

  std::atomic<bool> ended = false;

  // An open item's result is empty or, while the host checks it, a card's.
  std::vector<ItemResult> results;
  std::vector<bool> is_open;
  size_t open_count = 0;
  size_t queued_count = 0;
  Time submit_time{};
  std::optional<Time> start_time;

  // Absent for the engine's own jobs, which are audits and self-tests.
  std::optional<Ticket> ticket;
  std::function<void(JobResult)> done;
};

// Not thread-safe.
class Jobs {
 public:
  Jobs(const Options& options, const Devices& devices, keys::KeyTable& keys, Queue& queue, Outbox& outbox);

  // Takes the room for a job that will be added with this ticket, or fails with kQueueFull.
  absl::Status Admit(const Ticket& ticket);
  void Add(const std::shared_ptr<Job>& job, Time now);

  // For a job, or for anything else that a Handle may name.
  uint64_t NewId() { return next_id_++; }

  // Queues open items, for the first time or again, and takes them out for a batch.
  void Push(Job& job, std::span<const uint32_t> items, Purpose purpose, Time now);
  std::vector<uint32_t> Take(const Pick& pick, Time now);

  // A job ends when its last item is closed.
  void Close(Job& job, uint32_t item, Time now);
  void Fail(Job& job, std::span<const uint32_t> items, const absl::Status& error, Time now);
  void FailFlow(const std::string& line, const keys::KeyId& key, const Route& route, const absl::Status& error,
                Time now);

  // Answers a job and drops its queued work, unless it has ended.
  void End(uint64_t id, const absl::Status& status, Time now);
  void EndExpired(Time now);

  const std::map<uint64_t, std::shared_ptr<Job>>& all() const { return jobs_; }
  Time next_deadline() const { return next_deadline_; }  // Or an earlier time.
  const QueueSnapshot& use(Priority priority) const { return admissions_[static_cast<size_t>(priority)].use; }

 private:
  struct Admission {
    explicit Admission(QueueLimits limits);
    Room hashes;
    Room bytes;
    QueueSnapshot use;
  };

  Route RouteOf(const Job& job, uint32_t group, Purpose purpose) const;
  void DropQueued(Job& job, Time now);
  void Answer(const std::shared_ptr<Job>& job, const absl::Status& status, Time now);

  const Devices& devices_;
  keys::KeyTable& keys_;
  Queue& queue_;
  Outbox& outbox_;

  std::array<Admission, kPriorities.size()> admissions_;
  std::map<uint64_t, std::shared_ptr<Job>> jobs_;
  uint64_t next_id_ = 1;
  Time next_deadline_ = kNever;
};

}  // namespace rxhash::scheduler
