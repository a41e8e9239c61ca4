// Batches from when they are formed until their results are settled.
#pragma once

#include "engine/scheduler/jobs.h"

namespace rxhash::scheduler {

// Constant once formed, but for its flags and what Run writes.
struct ActiveBatch {
  // Items of one job and key.
  struct Piece {
    std::shared_ptr<Job> job;
    uint32_t group;
    std::vector<uint32_t> items;
    Route route;
    Execution execution;
    bool from_host_cache;
    keys::Key* key;  // These two are valid while the batch is running.
    const DeviceKey* device_key;
  };

  const randomx::Algorithm& algorithm() const { return *pieces.front().route.algorithm; }

  // Blocks while it hashes. It needs no lock, nor does Judge, which gives the verdicts and tells the observer.
  void Run(Worker& worker, const Clock& clock);
  void Judge(Observer& observer);

  Device* device = nullptr;
  Priority priority = Priority::kBulk;  // Of the worker that runs it.
  Mode mode = Mode::kLight;
  size_t hash_count = 0;
  std::vector<Piece> pieces;  // Each key's side by side.
  Time expected_end{};
  bool gives_way = false;

  bool running = true;
  std::atomic<bool> interrupted = false;  // It should stop, to make way for an urgent job.
  std::atomic<bool> abandoned = false;    // Its device was taken out, and its items have been queued again.

  absl::Status status;
  std::vector<WorkResult> hashes;   // In the order of the pieces' items, as are
  std::vector<ItemResult> results;  // these.
  double seconds = 0.0;
};

// Not thread-safe.
class Batches {
 public:
  Batches(Devices& devices, keys::KeyTable& table, Jobs& jobs, Outbox& outbox)
      : devices_(devices), table_(table), jobs_(jobs), outbox_(outbox), shortage_counts_(devices.size()) {}

  // Takes a choice's items from the queue, and holds their keys until EndRun.
  std::shared_ptr<ActiveBatch> Form(Device& device, Priority priority, const Choice& choice, Time now);
  void EndRun(ActiveBatch& batch, Time now);
  void Remove(const ActiveBatch& batch);

  // Queues a batch's items again.
  void Requeue(const ActiveBatch& batch, Time now);

  // After a batch has run out of memory: the device pauses, and the work is tried again wherever it can be.
  void RetryAfterShortage(const ActiveBatch& batch, Time now);

  const std::list<std::shared_ptr<ActiveBatch>>& all() const { return batches_; }
  size_t RunningCount(const Device& device, Priority priority) const;

 private:
  ModeReason NoteMode(const Device& device, keys::Key& key, const Route& route, Mode mode, size_t hash_count);

  Devices& devices_;
  keys::KeyTable& table_;
  Jobs& jobs_;
  Outbox& outbox_;

  std::list<std::shared_ptr<ActiveBatch>> batches_;
  std::vector<size_t> shortage_counts_;  // Each device's batches in a row that ran out of memory.
};

}  // namespace rxhash::scheduler
