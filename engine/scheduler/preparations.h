// Requests to have keys ready ahead of their work: pins, callers who wait, and the keys to warm at the start.
#pragma once

#include <list>

#include "engine/scheduler/key_needs.h"
#include "engine/scheduler/outbox.h"
#include "engine/scheduler/room.h"

namespace rxhash::scheduler {

using KeyCallback = std::function<void(absl::StatusOr<keys::KeyInfo>)>;

// A preparation asks the key planner for its copies until they are all ready. Not thread-safe.
class Preparations {
 public:
  Preparations(const Options& options, const Devices& devices, keys::KeyTable& table, Outbox& outbox)
      : options_(options), devices_(devices), table_(table), outbox_(outbox) {}

  // As Engine::PrepareKeyAndWait, but `done` may be empty. It is moved from only if the request is accepted.
  absl::Status Add(const KeyRequest& request, uint64_t id, Time deadline, KeyCallback& done, Time now);
  bool Release(const keys::KeyId& key, Time now);

  // Answers a caller who waits. The preparation goes on.
  void EndWait(uint64_t id, const absl::Status& status, Time now);
  void EndAllWaits(const absl::Status& status, Time now);
  bool has_waiters() const;

  void AddDemands(std::vector<Demand>& demands, Time now) const;

  // Ends the preparations that are done or have failed, and the waits that have expired.
  void Review(std::span<const FailedWant> failures, Time now);

  // Prepares the options' warm keys, and holds them until all can be served.
  void StartWarming(Time now);
  bool is_warming() const { return is_warming_; }
  const absl::Status& warming_error() const { return warming_error_; }

 private:
  struct Preparation {
    uint64_t id;
    keys::KeyId key;
    std::vector<keys::Form> forms;
    std::string client;
    size_t room;  // 1 if it brought a new key.
    Time since;
    Time deadline;
    KeyCallback done;
  };

  absl::StatusOr<std::vector<keys::Form>> FormsFor(const KeyRequest& request) const;
  void SuggestDatasets(const KeyRequest& request, keys::Key& key) const;
  std::optional<absl::Status> Outcome(const Preparation& preparation, std::span<const FailedWant> failures) const;
  void Answer(Preparation& preparation, const absl::Status& status, Time now);
  void ReviewWarming();

  const Options& options_;
  const Devices& devices_;
  keys::KeyTable& table_;
  Outbox& outbox_;

  std::list<Preparation> preparations_;  // Oldest first.
  Room room_{kMostKeysInPreparation};
  bool is_warming_ = false;
  absl::Status warming_error_;
};

}  // namespace rxhash::scheduler
