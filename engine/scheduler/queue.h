// The work that waits for a device. Each client has a line for each priority, and the lines take turns.
#pragma once

#include <list>
#include <map>
#include <ranges>

#include "engine/scheduler/device.h"

namespace rxhash::scheduler {

struct Job;

// Devices and the key planner look at this many flows of a line, so that a job of many keys costs them no more than one
// of a few. It is enough for three of the largest card's batches of a chain's blocks.
inline constexpr size_t kFlowsInSight = 64;

// A job's id, and the index of a group of its items. Lower goes first.
using Age = std::pair<uint64_t, uint32_t>;

// Waiting items of one job that have the same key and route.
struct Task {
  size_t size() const { return items.size() - next; }

  Job* job = nullptr;
  Age age;
  std::vector<uint32_t> items;
  size_t next = 0;
};

struct Line;

// A line's tasks that have the same key and route.
struct Flow {
  Line* line = nullptr;
  keys::KeyId key;
  Route route;
  std::map<Age, Task> tasks;
  size_t size = 0;
  Time last_served{};
};

struct Line {
  // The oldest flows, oldest first.
  auto InSight() const { return by_age | std::views::values | std::views::take(kFlowsInSight); }

  std::string name;
  Priority priority = Priority::kBulk;
  uint64_t turn = 0;  // Lower goes first.
  size_t size = 0;
  std::map<std::pair<keys::KeyId, Route>, Flow> flows;
  std::map<std::pair<Age, Purpose>, Flow*> by_age;
};

// The next items of a task, chosen for a batch.
struct Pick {
  Flow* flow;
  Task* task;
  size_t count;
};

// What a worker should do next.
struct Choice {
  std::vector<Pick> picks;  // Of one algorithm, and each task at most once. Empty if the worker should wait.
  Mode mode = Mode::kLight;
  bool gives_way = false;  // As Batch::gives_way.
  Time retry = kNever;     // When to ask again if nothing else happens.
};

// Not thread-safe.
class Queue {
 public:
  // Work that comes back from a device keeps its job's place. The job must stay until its tasks have gone.
  void Push(const std::string& line_name, Priority priority, const keys::KeyId& key, const Route& route, Task task,
            Time now);

  // Takes a task's next items. Destroys the task, its flow and its line as they become empty.
  std::vector<uint32_t> Take(const Pick& pick, Time now);

  Flow* Find(const std::string& line_name, const keys::KeyId& key, const Route& route);

  // In the order of their turns. A line that has been served goes to the back.
  std::list<Line>& lines(Priority priority) { return lines_[static_cast<size_t>(priority)]; }
  void EndTurn(Line& line);

 private:
  std::array<std::list<Line>, kPriorities.size()> lines_;
  std::map<std::string, std::list<Line>::iterator> by_name_;
  uint64_t next_turn_ = 0;
};

}  // namespace rxhash::scheduler
