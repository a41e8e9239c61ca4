// Which keys live where. A cache takes 256 MiB and a dataset 2,080 MiB, so a device has room for few of them. The
// planner is a pure function: from the waiting work, the measured speeds and the memory budgets, it gives the builds
// to start and the copies to evict. It plans afresh after every change, in four stages:
//
//   RankKeys        orders the keys fairly between clients        ranking.cc
//   AssignDevices   says which devices should run each key        ranking.cc
//   ClaimMemory     gives out memory in that order                claims.cc
//   ChooseSteps     starts builds, and evicts to make room        steps.cc
//
// A key gets its dataset on the CPU when its queued hashes would lose as much time in light mode as a build takes, and
// they then wait for it. It also gets one when its past hashes have lost twice that. A GPU weighs the same for all its
// keys together (gpu_layout.h). key_manager.h feeds the planner and carries out its plans.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "engine/scheduler/planner/budget.h"

namespace rxhash::scheduler {

// Of a GPU's caches, and again of its other builds. Each takes one of the GPU's few hardware queues.
inline constexpr size_t kMostGpuBuilds = 4;

// Work under one key that waits or runs, or a request to prepare one copy of it.
struct KeyNeed {
  const keys::Key* key = nullptr;
  Route route;  // Each of its devices can have the key.
  Priority priority = Priority::kInteractive;
  size_t hash_count = 0;
  Time waiting_since{};
};

// What each client queue needs, by its name, in the order in which the queue will get to it.
using Demand = std::map<std::string, std::vector<KeyNeed>>;

struct PlanInput {
  const keys::KeyTable& table;
  const Devices& devices;
  const Options& options;
  const KeyBudget& budget;
  const Demand& demand;
  std::array<size_t, kPriorities.size()> queued_counts;  // Of hashes, those out of sight included.
  std::optional<size_t> short_device;  // One on which an allocation has just failed within the budget.
  Time now;
};

// One key's work on one device.
struct DeviceWork {
  bool any() const { return light || fast || either; }

  bool light = false;  // Whether some of it must run in light mode, in fast mode, or may run in either.
  bool fast = false;
  bool either = false;
  size_t hash_count = 0;
  bool only_helps = true;  // For the CPU: all of it has been given to GPUs as well.
};

struct RankedKey {
  const keys::Key* key = nullptr;
  std::vector<const KeyNeed*> needs;  // Empty for a live key that has no work just now.
  size_t hash_count = 0;              // Of them all.
  std::string_view queue_name;        // The client queue in which it is furthest ahead,
  size_t place = SIZE_MAX;            // and how many keys are before it there.
  Time waiting_since = kNever;
  bool is_one_of_many = true;    // Only bulk clients want it, and they want other keys too.
  std::vector<DeviceWork> work;  // By device.
};

// A copy that has been given memory and has yet to be built.
struct MissingCopy {
  const keys::Copy* copy;
  keys::BuildMethod method;
  bool required;
  size_t builds_before;  // Of its client queue.
  Time waiting_since;
};

struct KeyPlan {
  keys::Intent IntentOf(const keys::Copy& copy) const {
    return intents.contains(&copy) ? intents.at(&copy) : keys::Intent::kNone;
  }

  std::vector<RankedKey> ranked;

  std::unordered_map<const keys::Copy*, keys::Intent> intents;
  std::unordered_set<const keys::Copy*> awaited;  // As Copy::awaited.
  std::vector<MissingCopy> missing;

  std::vector<keys::BuildOrder> builds;
  std::vector<const keys::Copy*> evictions;
  uint64_t loading_gpus = 0;  // A bit for each GPU that is making keys ready for its next batch.
  Time again = kNever;        // When to plan again though nothing has happened.
};

// Orders the keys that have work or are live. Every client's first key comes before any client's second, and so on. At
// the same place a live key comes before one that is used once, and otherwise whichever has waited longest. There is
// one exception: of the clients' first keys, the one that has waited longest leads, live or not. So every client is
// served in the end, even with memory for one key only.
void RankKeys(const PlanInput& input, KeyPlan& plan);

// The CPU is given all the work that it may take. A key gets a part of the GPUs as large as its part of the work, so
// one busy key is on all of them and each key of a chain on one. GPUs get nothing that the CPU would finish before
// they finish one batch.
void AssignDevices(const PlanInput& input, KeyPlan& plan);

// Pinned copies claim first, then the keys in the order of their rank, and last the datasets that nothing waits for. A
// dataset on the CPU that queued work pays for claims between its client's first key and the next.
void ClaimMemory(const PlanInput& input, KeyPlan& plan);

// What is claimed is built. What is not claimed is evicted as its memory is needed.
void ChooseSteps(const PlanInput& input, KeyPlan& plan);

inline KeyPlan PlanKeys(const PlanInput& input) {
  KeyPlan plan;
  for (const auto stage : {RankKeys, AssignDevices, ClaimMemory, ChooseSteps}) stage(input, plan);
  return plan;
}

// Whether a size fits into some room, which may be below zero where the size takes nothing.
inline bool Fits(const keys::Memory& size, const keys::Memory& room) {
  return std::ranges::equal(size, room, [](int64_t bytes, int64_t left) { return bytes == 0 || bytes <= left; });
}

}  // namespace rxhash::scheduler
