// What work needs of keys, and the fair order in which the keys get memory.
#pragma once

#include "engine/scheduler/device.h"

namespace rxhash::scheduler {

// Work under one key that waits or runs, or a request to prepare one copy of it.
struct Want {
  const keys::Key* key = nullptr;
  Route route;  // Of running work, it names one device and its mode.
  size_t hash_count = 0;
  Time waiting_since{};
};

// The wants of one line, in the order in which it will get to them.
struct Demand {
  std::string line;
  bool is_bulk = false;
  size_t queued_count = 0;  // Of hashes, those out of sight included.
  std::vector<Want> wants;
};

struct RankedKey {
  const keys::Key* key = nullptr;
  std::vector<std::pair<const Demand*, const Want*>> wants;  // Empty for a live key that has no work just now.
  const Demand* demand = nullptr;                            // The line in which it is furthest ahead,
  size_t place = SIZE_MAX;                                   // and how many keys are before it there.
  Time waiting_since = kNever;
  bool is_one_of_many = false;  // Only bulk lines want it, and they want other keys too.
};

// The keys that have work or are live. Every line's first key comes before any line's second, and so on. At the same
// place a live key comes before one that is used once, and otherwise whichever has waited longest. Before them all
// comes the first key that has waited longest, so that every line gets on even if there is memory for one key only.
std::vector<RankedKey> RankKeys(const keys::KeyTable& table, std::span<const Demand> demands, Time now);

}  // namespace rxhash::scheduler
