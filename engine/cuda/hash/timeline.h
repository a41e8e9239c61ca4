// A stream whose launches are timed by stage.
#pragma once

#include <deque>

#include "engine/cuda/backend.h"
#include "engine/cuda/kernel_call.h"

namespace rxhash::cuda {

using Stage = double StageSeconds::*;

// Thread-safe.
class StageTotals {
 public:
  void Add(Stage stage, double seconds);
  StageSeconds Read() const;

 private:
  mutable Mutex mutex_;
  StageSeconds totals_ ABSL_GUARDED_BY(mutex_);
};

// Not thread-safe. `totals` must outlive it.
class Timeline {
 public:
  explicit Timeline(StageTotals& totals) : totals_(totals) {}

  absl::Status Open(Gpu gpu) { return Create(stream_, gpu); }
  const Stream& stream() const { return stream_; }

  absl::Status Launch(Stage stage, const KernelCall& call);
  absl::Status Launch(Stage stage, const GraphExec& graph);

  // Sleeps until no more than `launches_left` are unfinished.
  absl::Status Settle(size_t launches_left);

  // How long the last launch took that Settle has seen finish.
  double last_seconds() const { return last_seconds_; }

 private:
  struct Entry {
    Stage stage;
    Event start, end;
  };

  template <typename Action>
  absl::Status Timed(Stage stage, Action launch);

  StageTotals& totals_;
  Stream stream_;
  std::deque<Entry> pending_;
  double last_seconds_ = 0;
};

}  // namespace rxhash::cuda
