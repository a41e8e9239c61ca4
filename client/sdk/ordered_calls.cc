#include "client/sdk/ordered_calls.h"

#include <deque>
#include <future>
#include <utility>

#include "engine/system/mutex.h"

namespace rxhash::client {

void RunOrderedCalls(size_t call_count, const std::function<OrderedCall()>& next_call) {
  struct {
    Mutex mutex;
    std::condition_variable fell;
    size_t count ABSL_GUARDED_BY(mutex) = 0;
  } running;
  // Each call has a thread, which waits for the thread before it and then delivers.
  const auto run = [&running](OrderedCall call, std::shared_future<void> earlier) {
    const Delivery delivery = std::exchange(call, nullptr)();
    {
      const MutexLock lock(running.mutex);
      --running.count;
      running.fell.notify_one();
    }
    if (earlier.valid()) std::exchange(earlier, {}).wait();
    if (delivery) delivery();
  };
  std::deque<std::shared_future<void>> threads(3 * call_count);
  for (;; threads.pop_front()) {
    if (threads.front().valid()) threads.front().wait();
    {
      MutexLock lock(running.mutex);
      while (running.count == call_count) lock.Wait(running.fell);
      ++running.count;
    }
    OrderedCall call = next_call();
    if (!call) break;
    threads.push_back(std::async(std::launch::async, run, std::move(call), threads.back()));
  }
  if (threads.back().valid()) threads.back().wait();
}

}  // namespace rxhash::client
