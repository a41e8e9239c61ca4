#include "engine/scheduler/devices/speed.h"

#include <algorithm>
#include <cmath>

namespace rxhash::scheduler {

Speed::Speed(const ModeInfo& guess) {
  const double per_hash = 1.0 / std::max(guess.hashes_per_second, 1e-3);
  const double full = guess.full_batch_size;
  first_ = std::max(guess.min_batch_seconds, per_hash);
  each_ = full > 1 ? std::max((full * per_hash - first_) / (full - 1), per_hash / 10) : per_hash;
}

void Speed::Observe(size_t hash_count, double seconds) {
  if (seconds <= 0.0) return;
  const double expected = Seconds(hash_count);
  // One batch cannot tell which term was wrong, so each takes blame by its part in the estimate.
  const double error = (std::clamp(seconds / expected, 0.25, 2.0) - 1.0) / 2;
  const double part_of_first = first_ / expected;
  first_ *= 1.0 + error * part_of_first;
  each_ = std::min(each_ * (1.0 + error * (1.0 - part_of_first)), first_);
}

size_t PartOfWork(size_t hash_count, const Contender& self, std::span<const Contender> others) {
  std::vector<Contender> all(others.begin(), others.end());
  all.push_back(self);
  std::ranges::sort(all, {}, &Contender::start_seconds);
  // Devices join in the order in which they can start, until the next would start after the work's end.
  double rate = 0.0;
  double work = hash_count;
  double end = INFINITY;
  for (const Contender& device : all) {
    if (device.start_seconds >= end) break;
    rate += device.hashes_per_second;
    work += device.start_seconds * device.hashes_per_second;
    end = work / rate;
  }
  const double part = std::max(0.0, (end - self.start_seconds) * self.hashes_per_second);
  const bool is_first = self.start_seconds <= all.front().start_seconds;
  return std::min<size_t>(hash_count, std::max<size_t>(std::llround(part), is_first ? 1 : 0));
}

}  // namespace rxhash::scheduler
