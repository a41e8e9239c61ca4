// The key planner: a pure function from demand, measured costs and budgets to the next builds and evictions.
//
// It ranks the keys (key_ranking.h), finds the devices that each needs (key_needs.h), and lets them claim memory in the
// order of their rank (key_claims.h). What is claimed is built. What is not claimed is evicted as its memory is needed.
#pragma once

#include "engine/scheduler/key_claims.h"

namespace rxhash::scheduler {

// Of a card's caches, and again of its other builds. Each takes one of the card's few hardware queues.
inline constexpr size_t kMostCardBuilds = 4;

struct Eviction {
  const keys::Key* key;
  keys::Form form;
};

struct KeyPlan {
  Claims claims;
  std::vector<FailedWant> failures;
  std::vector<keys::BuildOrder> builds;
  std::vector<std::pair<const keys::Key*, Time>> waits;  // Since when the keys to be built have waited.
  std::vector<Eviction> evictions;
  uint64_t loading_cards = 0;  // A bit for each card that is making keys ready for its next batch.
  Time again = kNever;         // When to plan again though nothing has happened.
};

KeyPlan PlanKeys(const PlanInput& input);

}  // namespace rxhash::scheduler
