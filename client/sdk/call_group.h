// What the calls of one job have in common: when to try again, and how to stop.
#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <optional>

#include "absl/status/status.h"
#include "engine/system/mutex.h"

namespace rxhash::client {

// Thread-safe.
class CallGroup {
 public:
  // While one exists, stopping the group calls `abort`. It is called at once if the group has stopped.
  class Member {
   public:
    Member(CallGroup& group, std::function<void()> abort);
    Member(const Member&) = delete;
    Member& operator=(const Member&) = delete;
    ~Member();

   private:
    CallGroup& group_;
    std::list<std::function<void()>>::iterator entry_;
  };

  // The pauses between the attempts at one piece of work.
  class Backoff {
   public:
    explicit Backoff(CallGroup& group) : group_(group) {}

    // The next pause, longer each time. None if the group has stopped, or if its patience has passed both since the
    // first pause and since the group's last progress.
    std::optional<std::chrono::microseconds> Next();

    // Sleeps for the next pause. False if there is none, or if the group stops meanwhile.
    bool Pause();

   private:
    CallGroup& group_;
    Time first_pause_;
    std::chrono::milliseconds delay_{0};
  };

  explicit CallGroup(std::chrono::milliseconds patience) : patience_(patience) {}

  void NoteProgress();

  // False if the group has stopped, or stops meanwhile.
  bool SleepUntil(Time end);

  // The first cause is kept.
  void Stop(const absl::Status& cause);
  absl::Status status() const;

 private:
  const std::chrono::milliseconds patience_;
  mutable Mutex mutex_;
  std::condition_variable stopped_;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
  Time last_progress_ ABSL_GUARDED_BY(mutex_);
  std::list<std::function<void()>> aborts_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace rxhash::client
