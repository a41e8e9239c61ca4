#include "client/sdk/ordered_calls.h"

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

namespace rxhash::client {
namespace {

class Lanes {
 public:
  Lanes(size_t max_undelivered, const std::function<Task()>& next_task)
      : max_undelivered_(max_undelivered), next_task_(next_task) {}

  void Run() {
    size_t turn = 0;
    while (const Task task = Claim(turn)) Deliver(turn, task());
  }

 private:
  Task Claim(size_t& turn) {
    const std::lock_guard claim_lock(claim_mutex_);
    if (exhausted_) return nullptr;
    {
      std::unique_lock lock(mutex_);
      advanced_.wait(lock, [this] { return claimed_ - delivered_ < max_undelivered_; });
    }
    Task task = next_task_();
    exhausted_ = !task;
    turn = claimed_++;
    return task;
  }

  // Whoever finds the next delivery ready runs it. It leaves the map first, so no other thread can start a later one.
  void Deliver(size_t turn, Delivery delivery) {
    std::unique_lock lock(mutex_);
    ready_.emplace(turn, std::move(delivery));
    while (auto next = ready_.extract(delivered_)) {
      lock.unlock();
      if (next.mapped()) next.mapped()();
      next = {};
      lock.lock();
      ++delivered_;
      advanced_.notify_one();
    }
  }

  const size_t max_undelivered_;
  const std::function<Task()>& next_task_;

  std::mutex claim_mutex_;
  size_t claimed_ = 0;
  bool exhausted_ = false;

  std::mutex mutex_;
  std::condition_variable advanced_;
  size_t delivered_ = 0;
  std::map<size_t, Delivery> ready_;
};

}  // namespace

void RunInLanes(size_t lane_count, const std::function<Task()>& next_task) {
  constexpr size_t kRoundsAhead = 3;
  Lanes lanes(kRoundsAhead * lane_count, next_task);
  std::vector<std::jthread> threads;
  for (size_t i = 1; i < lane_count; ++i) threads.emplace_back([&lanes] { lanes.Run(); });
  lanes.Run();
}

}  // namespace rxhash::client
