// A batch from when it is formed until its results are settled.
#pragma once

#include "engine/scheduler/queue.h"

namespace rxhash::scheduler {

// Constant once formed, but for `abandoned` and what its worker writes.
struct ActiveBatch {
  // Items of one job and key.
  struct Piece {
    std::shared_ptr<JobState> job;
    uint32_t group;
    std::vector<uint32_t> items;
    KeyWork* key;  // Valid until the batch is settled or abandoned.
    Route route;
    Execution execution;
    keys::KeyStore::Lease lease;
  };

  Device* device = nullptr;
  Priority lane = Priority::kBulk;
  Mode mode = Mode::kFast;  // The slowest of its pieces'.
  size_t hash_count = 0;
  std::vector<Piece> pieces;  // Each key's side by side.
  Time expected_end{};
  bool gives_way = false;
  bool running = true;  // Guarded by the engine's lock.

  // Its device was taken out and its items have been queued again.
  std::atomic<bool> abandoned = false;

  absl::Status status;
  std::vector<WorkResult> results;
  double seconds = 0.0;
};

}  // namespace rxhash::scheduler
