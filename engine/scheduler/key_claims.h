// Which copies of keys get memory.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "engine/scheduler/key_needs.h"

namespace rxhash::scheduler {

// A copy that has been given memory and has yet to be built.
struct MissingCopy {
  const keys::Key* key;
  keys::Form form;
  keys::Way way;
  keys::Size size;
  bool has_source;  // What it is built from is ready.
  bool required;
  size_t builds_before;  // Of its line.
  Time waiting_since;
};

struct Claims {
  keys::Intent IntentOf(const keys::Copy& copy) const {
    const auto intent = intents.find(&copy);
    return intent == intents.end() ? keys::Intent::kNone : intent->second;
  }

  std::unordered_map<const keys::Copy*, keys::Intent> intents;
  std::unordered_set<const keys::Copy*> awaited;  // As Copy::awaited.
  std::vector<MissingCopy> missing;
  bool is_contended = false;  // A copy that work needs has not been given memory.
};

// Pinned copies claim first, then the keys in the order of their rank, and last the datasets that nothing waits for.
Claims ClaimMemory(const PlanInput& input, const KeyLimits& limits, std::span<const RankedKey> ranked,
                   const Needs& needs);

}  // namespace rxhash::scheduler
