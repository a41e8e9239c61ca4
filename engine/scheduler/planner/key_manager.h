// Gives the key planner its input, and carries out its plans.
#pragma once

#include "engine/scheduler/batching/batches.h"
#include "engine/scheduler/planner/planner.h"

namespace rxhash::scheduler {

// Not thread-safe.
class KeyManager {
 public:
  KeyManager(const Options& options, const Devices& devices, keys::KeyTable& table, Queue& queue, Jobs& jobs,
             Outbox& outbox)
      : options_(options), devices_(devices), table_(table), queue_(queue), jobs_(jobs), outbox_(outbox) {}

  // Starts builds and evictions for `demand` and for the work that runs or waits. Fails work that cannot have its key.
  void Plan(Demand demand, const Batches& batches, Time now);
  void EndBuild(keys::Build& build, Time now);

  // As the last plan has them.
  bool IsLoading(const Device& gpu) const { return (loading_gpus_ & gpu.bit()) != 0; }
  Time next_plan() const { return next_plan_; }

 private:
  void AddWork(Demand& demand, const Batches& batches, const KeyBudget& budget, Time now);
  void CarryOut(const KeyPlan& plan, Time now);

  const Options& options_;
  const Devices& devices_;
  keys::KeyTable& table_;
  Queue& queue_;
  Jobs& jobs_;
  Outbox& outbox_;

  uint64_t loading_gpus_ = 0;
  Time next_plan_ = kNever;
  std::optional<size_t> short_device_;
};

}  // namespace rxhash::scheduler
