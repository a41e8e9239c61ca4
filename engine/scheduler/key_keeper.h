// Gives the key planner its input, and carries out its plans.
#pragma once

#include "engine/scheduler/batches.h"
#include "engine/scheduler/preparations.h"

namespace rxhash::scheduler {

// Not thread-safe.
class KeyKeeper {
 public:
  KeyKeeper(const Options& options, Devices& devices, keys::KeyTable& table, Queue& queue, Outbox& outbox)
      : options_(options), devices_(devices), table_(table), queue_(queue), outbox_(outbox) {}

  // Starts builds and evictions, and gives the wants that cannot be met.
  std::vector<FailedWant> Plan(const Batches& batches, const Preparations& preparations, Time now);
  void EndBuild(keys::Build& build, Time now);

  // As the last plan has them.
  bool is_contended() const { return is_contended_; }
  bool IsLoading(const Device& card) const { return (loading_cards_ & card.bit()) != 0; }
  Time next_plan() const { return next_plan_; }

 private:
  std::vector<Demand> GatherDemands(const Batches& batches, Time now);

  const Options& options_;
  Devices& devices_;
  keys::KeyTable& table_;
  Queue& queue_;
  Outbox& outbox_;

  bool is_contended_ = false;
  uint64_t loading_cards_ = 0;
  Time next_plan_ = kNever;
  std::optional<size_t> short_device_;
};

}  // namespace rxhash::scheduler
