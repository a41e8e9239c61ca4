// How long batches and builds take, and how devices divide work so that they finish together.
#pragma once

#include <algorithm>

#include "engine/backend.h"

namespace rxhash::scheduler {

// The time of one worker's batch, as a straight line in its size.
class Speed {
 public:
  explicit Speed(const ModeInfo& guess);

  double Seconds(double hash_count) const { return first_ + (hash_count - 1) * each_; }
  double HashesWithin(double seconds) const { return seconds < first_ ? 0.0 : 1 + (seconds - first_) / each_; }
  double seconds_per_extra_hash() const { return each_; }

  // Moves the line toward a measured batch.
  void Observe(size_t hash_count, double seconds);

 private:
  double first_;
  double each_;
};

// How long one kind of build takes when nothing else is in its way.
class BuildTime {
 public:
  explicit BuildTime(double guess) : seconds_(guess) {}
  double seconds() const { return seconds_; }

  // It rises more slowly than it falls, since a slow build has usually had to share its device.
  void Observe(double seconds) {
    if (seconds > 0.0) seconds_ = std::clamp(seconds, seconds_ / 2, seconds_ * 1.25);
  }

 private:
  double seconds_;
};

// A device that could take part in some work.
struct Contender {
  double start_seconds;  // From now until its first hash could be done.
  double hashes_per_second;
};

// How many of `hash_count` hashes `self` should take so that all are done soonest. At least one unless another device
// would have a hash done sooner.
size_t PartOfWork(size_t hash_count, const Contender& self, std::span<const Contender> others);

}  // namespace rxhash::scheduler
