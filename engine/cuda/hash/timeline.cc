#include "engine/cuda/hash/timeline.h"

#include <algorithm>

namespace rxhash::cuda {

void StageTotals::Add(Stage stage, double seconds) {
  const MutexLock lock(mutex_);
  totals_.*stage += seconds;
  totals_.longest_launch = std::max(totals_.longest_launch, seconds);
}

StageSeconds StageTotals::Read() const {
  const MutexLock lock(mutex_);
  return totals_;
}

template <typename Action>
absl::Status Timeline::Timed(Stage stage, Action launch) {
  Entry entry{stage};
  RXHASH_RETURN_IF_ERROR(Record(entry.start, stream_));
  RXHASH_RETURN_IF_ERROR(launch());
  RXHASH_RETURN_IF_ERROR(Record(entry.end, stream_));
  pending_.push_back(std::move(entry));
  return absl::OkStatus();
}

absl::Status Timeline::Launch(Stage stage, const KernelCall& call) {
  return Timed(stage, [&] { return call.Launch(stream()); });
}

absl::Status Timeline::Launch(Stage stage, const GraphExec& graph) {
  return Timed(stage, [&] {
    const MutexLock lock(LaunchMutex(stream_.gpu()));
    RXHASH_CUDA_ON(stream_.gpu(), cudaGraphLaunch(graph.get(), stream_.get()));
    return absl::OkStatus();
  });
}

absl::Status Timeline::Settle(size_t launches_left) {
  while (pending_.size() > launches_left) {
    const Entry entry = std::move(pending_.front());
    pending_.pop_front();
    RXHASH_RETURN_IF_ERROR(Wait(entry.end));
    float milliseconds = 0;
    RXHASH_CUDA_ON(stream_.gpu(), cudaEventElapsedTime(&milliseconds, entry.start.get(), entry.end.get()));
    last_seconds_ = milliseconds / 1000.0;
    totals_.Add(entry.stage, last_seconds_);
  }
  return absl::OkStatus();
}

}  // namespace rxhash::cuda
