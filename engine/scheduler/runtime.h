// The scheduler's lock and threads: workers that hash, threads that build and free keys, threads that answer callers,
// and a timer.
#pragma once

#include "engine/scheduler/engine.h"
#include "engine/scheduler/scheduler.h"
#include "engine/system/executor.h"

namespace rxhash::scheduler {

// Thread-safe. Methods that Engine also has are as it describes them.
class Runtime {
 public:
  Runtime(Engine::Parts parts, const Options& options);

  absl::Status Start(const Options& options);
  void Stop() ABSL_LOCKS_EXCLUDED(mutex_);

  // Calls `change` under the lock, and afterwards does what the scheduler asks. Callers' callbacks run on the engine's
  // threads, or on this one if `answers_here`, which saves a hop.
  void Change(absl::FunctionRef<void(Scheduler&, Time now)> change, bool answers_here = false)
      ABSL_LOCKS_EXCLUDED(mutex_);

  // Gives what `read` makes of the scheduler, which it must not change.
  template <typename Read>
  auto Ask(Read read) ABSL_LOCKS_EXCLUDED(mutex_) {
    const MutexLock lock(mutex_);
    return read(scheduler_, clock_.Now());
  }

  absl::Status Submit(const std::shared_ptr<Job>& job, std::span<const Item> items = {});
  absl::Status WaitUntilReady() ABSL_LOCKS_EXCLUDED(mutex_);
  bool Drain(Time deadline);

 private:
  void Work(size_t device, Priority priority, Worker& worker);
  std::shared_ptr<ActiveBatch> NextBatch(size_t device, Priority priority, std::condition_variable& wake)
      ABSL_LOCKS_EXCLUDED(mutex_);
  void KeepTime() ABSL_LOCKS_EXCLUDED(mutex_);
  bool WaitForCallers(Time deadline) ABSL_LOCKS_EXCLUDED(mutex_);
  void Deliver(Outbox outbox, bool answers_here) noexcept ABSL_LOCKS_EXCLUDED(mutex_);

  const std::vector<std::unique_ptr<Backend>> backends_;
  const keys::CacheBuilder build_cache_;
  EngineObserver silent_observer_;
  EngineObserver& observer_;
  const Clock& clock_;
  const bool checks_invariants_;

  Mutex mutex_;
  Scheduler scheduler_ ABSL_GUARDED_BY(mutex_);
  size_t answer_count_ ABSL_GUARDED_BY(mutex_) = 0;  // Taken from the scheduler, and yet to return.
  Time timer_time_ ABSL_GUARDED_BY(mutex_){};
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::condition_variable changed_;
  std::condition_variable timer_wake_;
  std::array<std::condition_variable, kPriorities.size()> cpu_wakes_;
  std::condition_variable gpu_wake_;

  std::vector<std::jthread> threads_;
  Executor answerers_;
  Executor builders_;
  Executor dataset_builder_;  // The CPU's, at the priority of bulk work.
};

}  // namespace rxhash::scheduler
