#include "client/sdk/call_group.h"

#include <algorithm>
#include <random>

namespace rxhash::client {

CallGroup::Member::Member(CallGroup& group, std::function<void()> abort) : group_(group) {
  const MutexLock lock(group_.mutex_);
  if (!group_.status_.ok()) abort();
  entry_ = group_.aborts_.insert(group_.aborts_.end(), std::move(abort));
}

CallGroup::Member::~Member() {
  const MutexLock lock(group_.mutex_);
  group_.aborts_.erase(entry_);
}

std::optional<std::chrono::microseconds> CallGroup::Backoff::Next() {
  constexpr std::chrono::milliseconds kShortest{20};
  constexpr std::chrono::milliseconds kLongest{1000};
  const Time now = std::chrono::steady_clock::now();
  if (delay_.count() == 0) first_pause_ = now;
  delay_ = std::clamp(2 * delay_, kShortest, kLongest);

  // Clients that were refused together should not come back together.
  std::random_device random;
  const double jitter = std::uniform_real_distribution(0.5, 1.0)(random);

  const MutexLock lock(group_.mutex_);
  if (!group_.status_.ok() || now - std::max(first_pause_, group_.last_progress_) >= group_.patience_) return {};
  return std::chrono::duration_cast<std::chrono::microseconds>(delay_ * jitter);
}

bool CallGroup::Backoff::Pause() {
  const auto pause = Next();
  return pause && group_.SleepUntil(std::chrono::steady_clock::now() + *pause);
}

bool CallGroup::SleepUntil(Time end) {
  MutexLock lock(mutex_);
  while (status_.ok() && std::chrono::steady_clock::now() < end) lock.Wait(stopped_, end);
  return status_.ok();
}

void CallGroup::NoteProgress() {
  const MutexLock lock(mutex_);
  last_progress_ = std::chrono::steady_clock::now();
}

void CallGroup::Stop(const absl::Status& cause) {
  const MutexLock lock(mutex_);
  if (!status_.ok()) return;
  status_ = cause;
  for (const auto& abort : aborts_) abort();
  stopped_.notify_all();
}

absl::Status CallGroup::status() const {
  const MutexLock lock(mutex_);
  return status_;
}

}  // namespace rxhash::client
