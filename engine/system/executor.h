// This folder has what all the code needs from the operating system, and knows nothing of RandomX: a clock that tests
// can replace (clock.h), a mutex that the compiler checks (mutex.h), threads' names and priorities (threads.h), the
// process's memory limit (memory_limit.h), and macros that pass an error up (status.h).
//
// This file has a few threads that run functions in the order in which they were posted.
#pragma once

#include <deque>
#include <functional>
#include <thread>
#include <vector>

#include "engine/system/mutex.h"
#include "engine/system/threads.h"

namespace rxhash {

// Thread-safe.
class Executor {
 public:
  // Throws std::system_error if a thread cannot start.
  void Start(const char* name, size_t thread_count, int niceness = 0) {
    for (size_t i = 0; i < thread_count; ++i) {
      threads_.emplace_back([this, name, niceness] {
        SetUpThread(name, niceness);
        while (const std::function<void()> work = Next()) work();
      });
    }
  }
  ~Executor() { Stop(); }

  void Post(std::function<void()> work) {
    const MutexLock lock(mutex_);
    queue_.push_back(std::move(work));
    wake_.notify_one();
  }

  // Runs all that has been posted, and what that posts, and ends the threads. Not from one of them.
  void Stop() {
    {
      const MutexLock lock(mutex_);
      stopping_ = true;
    }
    wake_.notify_all();
    threads_.clear();
  }

 private:
  std::function<void()> Next() {
    MutexLock lock(mutex_);
    while (!stopping_ && queue_.empty()) lock.Wait(wake_);
    if (queue_.empty()) return nullptr;
    std::function<void()> work = std::move(queue_.front());
    queue_.pop_front();
    return work;
  }

  Mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::function<void()>> queue_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::jthread> threads_;
};

}  // namespace rxhash
