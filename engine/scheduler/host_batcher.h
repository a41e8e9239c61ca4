// Chooses the next batch of one of the host's workers. The host has a worker for each core and priority.
#pragma once

#include "engine/scheduler/batches.h"

namespace rxhash::scheduler {

// Not thread-safe.
class HostBatcher {
 public:
  HostBatcher(const Device& host, const keys::KeyTable& table, Queue& queue, const Batches& batches)
      : host_(host), table_(table), queue_(queue), batches_(batches) {}

  // A few hashes of the oldest work that is ready, in the line whose turn it is. Moves the turn on.
  Choice Choose(Priority priority, Time now);

 private:
  bool HasCoreForBulk() const;

  const Device& host_;
  const keys::KeyTable& table_;
  Queue& queue_;
  const Batches& batches_;
  Time gives_way_until_{};
};

}  // namespace rxhash::scheduler
