// The calls in progress, so that a drain can wait for them.
#pragma once

#include <atomic>

#include "engine/scheduler/queue/fair_slots.h"
#include "engine/system/mutex.h"

namespace rxhash::server {

// Thread-safe.
class OpenCalls {
 public:
  void Add() { ++count_; }
  void Remove() { --count_; }
  size_t count() const { return count_; }

  // Lists a stream, which would otherwise stay open for ever. With `limit` listed, it takes the place of another
  // client's as FairSlots says, or fails. It also fails once streams are being closed. `close` is called at most once,
  // with no lock held, and possibly after RemoveStream.
  absl::Status AddStream(const void* id, const std::string& client, size_t limit, scheduler::FairSlots::Close close);
  void RemoveStream(const void* id);
  void CloseStreams();

 private:
  std::atomic<size_t> count_ = 0;
  Mutex mutex_;
  bool closing_ ABSL_GUARDED_BY(mutex_) = false;
  scheduler::FairSlots streams_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace rxhash::server
