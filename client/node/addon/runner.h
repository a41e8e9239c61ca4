// Runs the C library's blocking calls away from the event loop.
//
// It has threads of its own, since libuv has only four, and the program's files and DNS need them.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <thread>
#include <vector>

#include "client/node/addon/values.h"
#include "engine/system/mutex.h"

namespace rxhash::node {

// There is one for each JavaScript thread, and only Post may be called from other threads.
class Runner {
 public:
  // Runs on the event loop, and gives the value of a promise.
  using Finish = std::function<Value(napi_env)>;

  explicit Runner(napi_env env);

  // Runs `work` on another thread, and gives a promise of its value. What it throws rejects the promise. The event loop
  // stays alive until then.
  Value Start(std::function<Finish()> work);

  // Runs `function` on the event loop, unless that has stopped.
  void Post(std::function<void(napi_env)> function);

  // Drops the work that has not begun, and waits for the rest. No promise is settled after this.
  void Stop();

 private:
  void Serve();
  void Settle(napi_deferred promise, const Finish& finish);

  napi_env const env_;
  napi_threadsafe_function posts_ = nullptr;
  std::vector<std::thread> threads_;
  size_t unsettled_count_ = 0;

  // Apart from the other mutex: a post wakes the event loop, whose next call would otherwise wait for the poster.
  Mutex posting_mutex_;
  bool may_post_ ABSL_GUARDED_BY(posting_mutex_) = true;

  Mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> waiting_ ABSL_GUARDED_BY(mutex_);
  bool is_stopped_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace rxhash::node
