// How long batches take, and how devices divide work so that they finish together.
#pragma once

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

// A device that could take part in some work.
struct Contender {
  double start_seconds;  // From now until its first hash could be done.
  double hashes_per_second;
};

// How many of `hash_count` hashes `self` should take so that all are done soonest. At least one unless another device
// would have a hash done sooner.
size_t PartOfWork(size_t hash_count, const Contender& self, std::span<const Contender> others);

}  // namespace rxhash::scheduler
