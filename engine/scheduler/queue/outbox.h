// What the scheduler's parts, which run under one lock and never block, leave to be done afterwards.
#pragma once

#include "engine/keys/key_table.h"
#include "engine/scheduler/types/observer.h"

namespace rxhash::scheduler {

struct Outbox {
  std::vector<std::function<void(EngineObserver&)>> events;
  std::vector<std::function<void(EngineObserver&)>> answers;  // Each runs a caller's callback.
  std::vector<std::shared_ptr<keys::Build>> builds;
  std::vector<keys::Copy*> copies_to_free;

  bool needs_plan = false;                           // The key planner's input has changed.
  std::array<bool, kPriorities.size()> wakes_cpu{};  // One of the CPU's workers of a priority may find a batch now,
  bool wakes_gpus = false;                           // or the GPUs may.
};

}  // namespace rxhash::scheduler
