// One call of the C interface, from its start to its return. The scheduler answers on its own threads, and the call
// waits for that on the caller's.
#pragma once

#include <atomic>

#include "engine/library/session.h"

namespace rxhash::library {

// Where a thread of the engine's leaves an answer. It shares the slot, since the call may end first.
template <typename T>
struct Slot {
  std::optional<absl::StatusOr<T>> answer;
  std::atomic<bool> filled = false;
};

// The engine cannot be freed while it lives.
class BlockingCall {
 public:
  // Gives `work` the call, unless the engine cannot be used here or `options` are wrong.
  static absl::Status Run(rxhash_engine* engine, const rxhash_call* options,
                          absl::FunctionRef<absl::Status(BlockingCall&)> work);

  BlockingCall(const BlockingCall&) = delete;
  BlockingCall& operator=(const BlockingCall&) = delete;
  ~BlockingCall();

  const service::Service& service() const { return *engine_.service; }
  const scheduler::EngineSnapshot& at_start() const { return engine_.at_start; }
  const scheduler::JobOptions& options() const { return options_; }

  // Why the call should end: it was cancelled, or the engine is closing. Deadlines are the scheduler's to watch.
  absl::Status Interruption() const;

  // A callback that fills `slot`. It allocates nothing, and so cannot throw on the engine's thread.
  template <typename T>
  service::Done<T> Filler(const std::shared_ptr<Slot<T>>& slot) const {
    return [bell = bell_, slot](absl::StatusOr<T> answer) {
      slot->answer.emplace(std::move(answer));
      slot->filled = true;
      bell->Ring();
    };
  }

  // Waits until a slot is filled, or until `time`. Fails only with an Interruption.
  absl::Status Await(const std::atomic<bool>& filled, Time time = kNever) const;

 private:
  // Wakes the caller's thread to look again.
  struct Bell {
    void Ring();
    Mutex mutex;  // Held from each look until the wait, so that no ring is missed.
    std::condition_variable rung;
  };

  explicit BlockingCall(rxhash_engine& engine);
  absl::Status Configure(const rxhash_call& given);

  rxhash_engine& engine_;
  const std::shared_ptr<Bell> bell_ = std::make_shared<Bell>();
  scheduler::JobOptions options_;
  std::stop_token cancelled_;
};

}  // namespace rxhash::library
