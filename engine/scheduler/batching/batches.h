// What a device runs, and whether its results are believed. A free worker asks for a batch, which then goes through
// four steps:
//
//   1. A batcher plans it from the waiting items whose keys are ready (cpu_batcher.h, gpu_batcher.h).
//   2. Batches::Form takes those items from the queue, and holds their keys in memory.
//   3. ActiveBatch::Run hashes them and ActiveBatch::Judge gives the verdicts, both without the scheduler's lock.
//   4. The ResultChecker gives the results to their jobs, or first has the CPU compute a GPU's again.
//
// If the run fails or is interrupted, the items go back to their places in the queue.
#pragma once

#include "engine/scheduler/queue/jobs.h"

namespace rxhash::scheduler {

// The first `count` of some waiting items.
struct ChosenItems {
  WaitingItems* waiting;
  size_t count;
};

// What a worker should do next.
struct BatchPlan {
  std::vector<ChosenItems> chosen;  // Of one algorithm, with no WaitingItems twice. Empty if the worker should wait.
  Mode mode = Mode::kLight;
  bool gives_way = false;  // As Batch::gives_way.
  Time retry = kNever;     // When to ask again if nothing else happens.
};

// Constant once formed, but for its flags and what Run and Judge write.
struct ActiveBatch {
  // Items of one job and key.
  struct RunningItems {
    const keys::KeyId& key() const { return job->keys_used[job->key_of[items.front()]].key; }

    std::shared_ptr<Job> job;
    Route route;
    Execution execution;
    keys::Copy* copy;  // Valid while the batch is running.
    bool from_cpu_cache;
    std::vector<uint32_t> items;
    std::vector<ItemResult> results;
  };

  const randomx::Algorithm& algorithm() const { return *parts.front().route.algorithm; }

  // Blocks while it hashes. It needs no lock, nor does Judge, which gives the verdicts and tells the observer.
  void Run(Worker& worker, const Clock& clock);
  void Judge(EngineObserver& observer);

  Device* device = nullptr;
  Priority priority = Priority::kBulk;  // Of the worker that runs it.
  Mode mode = Mode::kLight;
  bool gives_way = false;
  size_t hash_count = 0;
  std::vector<RunningItems> parts;

  bool running = true;
  std::atomic<bool> interrupted = false;  // It should stop, to make way for an urgent job.
  std::atomic<bool> abandoned = false;    // A device was taken out, and its items have been queued again.

  absl::Status status;
  std::vector<BatchResult> hashes;  // In the order of the parts' items.
  double seconds = 0.0;
};

// Not thread-safe.
class Batches {
 public:
  Batches(Devices& devices, keys::KeyTable& table, Queue& queue, Jobs& jobs, Outbox& outbox)
      : devices_(devices), table_(table), queue_(queue), jobs_(jobs), outbox_(outbox) {}

  // Takes a plan's items from the queue, and holds their keys until EndRun. Their clients' turns are over.
  std::shared_ptr<ActiveBatch> Form(Device& device, Priority priority, const BatchPlan& plan, Time now);
  void EndRun(ActiveBatch& batch, Time now);
  void Remove(const std::shared_ptr<ActiveBatch>& batch) { batches_.remove(batch); }

  // Queues a batch's items again. If it ran out of memory its device pauses, and those fail that have no hope.
  void Requeue(const ActiveBatch& batch, bool ran_out_of_memory, Time now);

  const std::list<std::shared_ptr<ActiveBatch>>& all() const { return batches_; }

 private:
  ModeReason NoteMode(const Device& device, keys::Key& key, const Route& route, Mode mode, size_t hash_count);

  Devices& devices_;
  keys::KeyTable& table_;
  Queue& queue_;
  Jobs& jobs_;
  Outbox& outbox_;
  std::list<std::shared_ptr<ActiveBatch>> batches_;
};

}  // namespace rxhash::scheduler
