// What the scheduler keeps of a job, from its submission until its answer.
#pragma once

#include <set>

#include "engine/scheduler/devices/device.h"

namespace rxhash::scheduler {

struct WaitingItems;

// Anything that ends once and can be cancelled. The first two blocks of members are constant once it has been
// submitted, so batches read them without the lock.
struct Job : std::enable_shared_from_this<Job> {
  enum class Kind {
    kRequest,
    kChunk,    // A stretch of a nonce range.
    kRange,    // Has no items. It holds a nonce range's slot, and its end ends the chunks.
    kKeyWait,  // Has no items. It ends when a key has been prepared.
    kOwn,      // A spot check or a self-test.
  };

  // A key and an algorithm that some of its items have.
  struct JobKey {
    keys::KeyId key;
    const randomx::Algorithm* algorithm;
  };

  // Only measures the items. CopyItems must follow with the same, and answers those that fail on their commitment.
  Job(Kind job_kind, JobOptions job_options, std::span<const Item> from = {});
  void CopyItems(std::span<const Item> from);

  bool takes_room() const { return kind == Kind::kRequest || kind == Kind::kChunk; }

  const Kind kind;
  const JobOptions options;
  const Priority priority;
  const size_t item_count;
  size_t bytes;  // What it counts for against its queue's limit.
  std::vector<uint8_t> inputs;
  std::vector<Item> items;  // Without their keys, which are in keys_used.
  std::vector<JobKey> keys_used;
  std::vector<uint32_t> key_of;  // For each item, an index into keys_used.

  uint64_t id = 0;
  std::string queue_name;      // Of the client queue in which its items wait.
  Route route;                 // Where its items may run. It names no algorithm, since each JobKey has its own.
  bool gives_verdicts = true;  // False for a search, whose misses reject nobody's proof and need no recheck.
  bool is_owed = false;        // A full queue does not refuse it, since its range has no other chunk.
  std::shared_ptr<const Job> range;

  std::atomic<bool> ended = false;
  absl::Status status;
  std::function<void(const absl::Status&)> done;  // Runs after the end, and without the lock.

  // An open item's result is empty or, while the CPU checks it, a GPU's.
  std::vector<ItemResult> results;
  std::vector<bool> is_open;
  size_t open_count = 0;
  std::set<WaitingItems*> waiting_items;
  Time submit_time{};
  std::optional<Time> start_time;
};

}  // namespace rxhash::scheduler
