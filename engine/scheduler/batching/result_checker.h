// Whether a device's results are believed: known answers, rechecks and spot checks, and what becomes of a device that
// fails them or stalls.
#pragma once

#include <random>

#include "engine/scheduler/batching/batches.h"

namespace rxhash::scheduler {

// Not thread-safe.
class ResultChecker {
 public:
  ResultChecker(const Options& options, Devices& devices, keys::KeyTable& table, Jobs& jobs, Batches& batches,
                Outbox& outbox)
      : options_(options), devices_(devices), table_(table), jobs_(jobs), batches_(batches), outbox_(outbox) {}

  // Gives a batch's results to their jobs, or has the CPU compute them again first.
  void Settle(const ActiveBatch& batch, Time now);

  // The running work that rests on it, and such hashes as have been neither sent nor confirmed, are done again
  // elsewhere. Only after a stall may it return.
  void TakeOut(Device& device, Fault fault, const absl::Status& cause, Time now);

  void StartSelfTest(Device& device, Time now);
  void ReviewSelfTests(Time now);

  // Takes out GPUs that are late, tests those that have come back, and gives up on those that have not.
  void WatchForStalls(Time now);

  // Fails if results would need rechecks and the CPU, which makes them, has been taken out.
  absl::Status CheckRechecks() const;

 private:
  void Compare(const ActiveBatch::RunningItems& check, Time now);
  bool NeedsRecheck(const ActiveBatch::RunningItems& part, const ItemResult& result) const;
  void SpotCheck(const ActiveBatch& batch, Time now);
  std::shared_ptr<Job> AddOwnJob(std::span<const Item> items, const Route& route, Priority priority, Time now);
  void SetHealth(Device& device, Health health);
  bool IsLate(const Device& gpu, Time now) const;

  const Options& options_;
  Devices& devices_;
  keys::KeyTable& table_;
  Jobs& jobs_;
  Batches& batches_;
  Outbox& outbox_;

  std::map<Device*, std::shared_ptr<Job>> self_tests_;
  std::map<const Device*, Time> out_since_;
  size_t cacheless_sample_count_ = 0;
  std::mt19937_64 random_{options_.spot_check_seed.value_or(std::random_device{}())};
};

}  // namespace rxhash::scheduler
