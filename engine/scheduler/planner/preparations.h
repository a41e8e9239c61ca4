// Requests to have keys ready ahead of their work: pins, callers who wait, and the keys to warm at the start.
#pragma once

#include "engine/scheduler/planner/planner.h"
#include "engine/scheduler/queue/jobs.h"

namespace rxhash::scheduler {

// A preparation asks the key planner for its copies until they are all ready. Not thread-safe.
class Preparations {
 public:
  Preparations(const Options& options, const Devices& devices, keys::KeyTable& table, Jobs& jobs, Outbox& outbox)
      : options_(options), devices_(devices), table_(table), jobs_(jobs), outbox_(outbox) {}

  // As Engine::PrepareKey. If the request is accepted and `wait` is not null, that job ends with the preparation.
  absl::Status Add(const KeyRequest& request, const std::shared_ptr<Job>& wait, Time now);
  bool Release(const keys::KeyId& id);

  // Ends the preparations that are done or have failed, and gives what the others want.
  Demand Review(Time now);

  // Prepares the options' warm keys, and holds them until all can be served.
  void StartWarming(Time now);
  bool is_warming() const { return is_warming_; }
  const absl::Status& warming_error() const { return warming_error_; }

 private:
  struct Preparation {
    keys::Key* key;
    Route route;
    std::string client;
    Time since;
    int room;  // 1 if it brought a new key.
    std::vector<std::shared_ptr<Job>> waits;
  };

  std::vector<const keys::Copy*> CopiesFor(const keys::Key& key, const Route& route) const;
  void End(const Preparation& preparation, const absl::Status& status);

  const Options& options_;
  const Devices& devices_;
  keys::KeyTable& table_;
  Jobs& jobs_;
  Outbox& outbox_;

  std::list<Preparation> preparations_;  // Oldest first.
  FairRoom room_{kMostKeysInPreparation};
  bool is_warming_ = false;
  absl::Status warming_error_;
};

}  // namespace rxhash::scheduler
