// Hashing and verification on all of a machine's devices. Submit queues a job. A device takes its items in batches as
// soon as their keys are ready, and the job's callback gets one result for each item. Each decision on the way has a
// folder, and a folder includes only those above it:
//
//   types/      jobs, options and events, as callers see them
//   devices/    what each device can do, and how fast
//   queue/      who goes next
//   batching/   what a device runs, and whether its results are believed
//   planner/    which keys live where
//
// scheduler.h joins them into a state machine with no thread or clock, and runtime.h gives that its lock and threads.
//
// Everything here is thread-safe, and only Start, WaitUntilReady, Drain and the destructor block. A callback runs
// exactly once and with no lock held, on a thread of the engine's or inside the call that caused it (Submit, Cancel,
// Next), possibly before that call returns. It must not block, and may make any call that does not.
#pragma once

#include "engine/scheduler/types/observer.h"
#include "engine/scheduler/types/options.h"

namespace rxhash::scheduler {

class Runtime;

// Names an accepted job or a wait for a key. Dropping it cancels nothing. It may be used after the job has ended, and
// after the engine has.
class Handle {
 public:
  Handle() = default;
  Handle(std::weak_ptr<Runtime> runtime, uint64_t id) : runtime_(std::move(runtime)), id_(id) {}

  // Answers with Cancelled at once, unless it has been answered, and drops the work.
  void Cancel() const;

 private:
  std::weak_ptr<Runtime> runtime_;
  uint64_t id_ = 0;
};

// A nonce range in progress. It runs a bounded way ahead of its reader, and stops there until Next is called.
// Dropping the last reference cancels it.
class NonceStream {
 public:
  using Callback = std::function<void(absl::StatusOr<NonceChunk>)>;
  virtual ~NonceStream() = default;

  // Asks for the next chunk. One call at a time, and none after an error or the last chunk.
  virtual void Next(Callback callback) = 0;

  // A pending or later Next gets Cancelled.
  virtual void Cancel() = 0;
};

class Engine {
 public:
  struct Parts {
    std::vector<std::unique_ptr<Backend>> backends;  // Exactly one CPU, which GPUs need for caches and checks.
    keys::CacheBuilder build_cache;
    EngineObserver* observer = nullptr;  // May be null. It and the clock must outlive the engine.
    const Clock* clock = &Clock::Steady();
  };

  // Creates the workers and returns while the devices are being checked. Jobs may be submitted at once, and wait.
  // Fails with InvalidArgument for options that cannot work, ResourceExhausted if a thread cannot start, or with the
  // cause if no device has a worker.
  static absl::StatusOr<std::unique_ptr<Engine>> Start(Parts parts, Options options);

  // Answers whatever is left with kShuttingDown, and waits for callbacks, batches and builds to stop.
  ~Engine();

  // Copies the items' bytes and queues them. If it returns an error, the job was refused and `done` is never called.
  absl::StatusOr<Handle> Submit(std::span<const Item> items, const JobOptions& options,
                                std::function<void(JobResult)> done);

  // Copies the range's bytes and starts on it, as bulk work unless `options` says otherwise. Fails as Submit does, or
  // with InvalidArgument. A range that has started is never refused for a full queue.
  absl::StatusOr<std::shared_ptr<NonceStream>> HashNonces(const NonceRange& range, const JobOptions& options);

  // Starts to build a key, and gives its state now. Fails with kKeyDoesNotFit, kModeUnavailable and the like.
  absl::StatusOr<keys::KeyInfo> PrepareKey(const KeyRequest& request);

  // The same, and calls `done` when all that was asked for is ready, or with the error that keeps it from being so.
  // Neither the deadline nor a cancellation stops the build.
  absl::StatusOr<Handle> PrepareKeyAndWait(const KeyRequest& request, Time deadline,
                                           std::function<void(absl::StatusOr<keys::KeyInfo>)> done);

  // Unpins a key, and frees it as soon as no work needs it. False if it was not there.
  bool ReleaseKey(const keys::KeyId& id);

  std::vector<keys::KeyInfo> ListKeys() const;
  EngineSnapshot GetSnapshot() const;

  // OK if the engine should be sent work. Otherwise Unavailable with the cause: it is starting or draining, has no
  // device in service, or has lost the CPU that rechecks the GPUs' results.
  absl::Status Readiness() const;

  // Blocks until the devices are checked and the warm keys built, then gives Readiness().
  absl::Status WaitUntilReady() const;

  // Refuses new work, and blocks until all that was accepted is answered. What is left at `deadline` is answered with
  // kShuttingDown, and makes the result false.
  bool Drain(Time deadline);

 private:
  explicit Engine(std::shared_ptr<Runtime> runtime) : runtime_(std::move(runtime)) {}
  std::shared_ptr<Runtime> runtime_;
};

}  // namespace rxhash::scheduler
