// Who goes next. A job's items wait here until a device takes them, sorted in three levels:
//
//   Queue           the client queues, which take turns
//   ClientQueue     one client's items of one priority
//   KeyQueue        those with the same key and route, which can share a batch
//   WaitingItems    those of one job, oldest job first
//
// Say that client A sends 10,000 items and then client B sends 10. A device takes a few of A's, which sends A's queue
// to the back, and takes B's next. So B waits for one turn, and never for all of A's work. The rest of this folder
// decides whether a job may enter (jobs.h, fair_room.h, fair_slots.h) and holds its results (job_state.h).
#pragma once

#include <list>
#include <map>
#include <ranges>

#include "engine/scheduler/queue/job_state.h"

namespace rxhash::scheduler {

// Devices and the key planner look at this many key queues of a client, so that a job of many keys costs them no more
// than one of a few. It is enough for three of the largest GPU's batches of a chain's blocks.
inline constexpr size_t kKeysInSight = 64;

struct KeyQueue;
struct ClientQueue;

// A job's id, and the index of one of its keys. Lower goes first.
using Age = std::pair<uint64_t, uint32_t>;

// Waiting items of one job that have the same key and route.
struct WaitingItems {
  size_t size() const { return items.size() - next; }

  Job* job = nullptr;
  KeyQueue* key_queue = nullptr;
  Age age;
  std::vector<uint32_t> items;
  size_t next = 0;
};

// A client queue's items that have the same key and route.
struct KeyQueue {
  ClientQueue* owner = nullptr;
  keys::KeyId key;
  Route route;
  Time last_served{};
  std::map<Age, WaitingItems> waiting_items;
  size_t size = 0;
};

struct ClientQueue {
  // The oldest key queues, oldest first.
  auto InSight() const { return by_age | std::views::values | std::views::take(kKeysInSight); }

  std::string name;
  Priority priority = Priority::kBulk;
  size_t size = 0;
  std::map<std::pair<keys::KeyId, Route>, KeyQueue> key_queues;
  std::map<std::pair<Age, Purpose>, KeyQueue*> by_age;
};

// Not thread-safe.
class Queue {
 public:
  // Work that comes back from a device keeps its job's place. The job must stay until its items have been taken.
  void Push(Job& job, uint32_t key_index, const Route& route, std::span<const uint32_t> items, Time now);

  // Takes the first `count` items. Destroys `waiting`, its key queue and its client queue as they become empty.
  std::vector<uint32_t> Take(WaitingItems& waiting, size_t count);

  const std::array<size_t, kPriorities.size()>& sizes() const { return sizes_; }  // In hashes, by priority.

  // In the order of their turns. A client that has been served goes to the back.
  std::list<ClientQueue>& clients() { return clients_; }
  void EndTurn(const ClientQueue& client) { clients_.splice(clients_.end(), clients_, by_name_.at(client.name)); }

  // Every size is the sum of the sizes below it, nothing is empty, and every key queue is listed by its age.
  absl::Status CheckInvariants() const;

 private:
  std::list<ClientQueue> clients_;
  std::map<std::string, std::list<ClientQueue>::iterator> by_name_;
  std::array<size_t, kPriorities.size()> sizes_{};
};

}  // namespace rxhash::scheduler
