#include "engine/scheduler/queue.h"

namespace rxhash::scheduler {
namespace {

std::pair<Age, Purpose> PlaceOf(const Flow& flow) { return {flow.tasks.begin()->first, flow.route.purpose}; }

}  // namespace

void Queue::Push(const std::string& line_name, Priority priority, const keys::KeyId& key, const Route& route, Task task,
                 Time now) {
  const auto [named, is_new] = by_name_.try_emplace(line_name);
  if (is_new) named->second = lines(priority).insert(lines(priority).end(), {line_name, priority, next_turn_++});
  Line& line = *named->second;
  Flow& flow = line.flows[{key, route}];
  if (flow.tasks.empty()) {
    flow = {.line = &line, .key = key, .route = route, .last_served = now};
  } else {
    line.by_age.erase(PlaceOf(flow));
  }
  flow.size += task.size();
  line.size += task.size();
  if (const auto known = flow.tasks.find(task.age); known != flow.tasks.end()) {
    known->second.items.insert(known->second.items.end(), task.items.begin(), task.items.end());
  } else {
    flow.tasks.emplace(task.age, std::move(task));
  }
  line.by_age.emplace(PlaceOf(flow), &flow);
}

std::vector<uint32_t> Queue::Take(const Pick& pick, Time now) {
  Task& task = *pick.task;
  Flow& flow = *pick.flow;
  Line& line = *flow.line;
  const std::span<const uint32_t> next = std::span(task.items).subspan(task.next, pick.count);
  std::vector<uint32_t> items(next.begin(), next.end());
  task.next += pick.count;
  flow.size -= pick.count;
  line.size -= pick.count;
  flow.last_served = now;
  if (task.size() > 0) return items;

  line.by_age.erase(PlaceOf(flow));
  flow.tasks.erase(Age(task.age));
  if (flow.tasks.empty()) {
    line.flows.erase({flow.key, flow.route});
  } else {
    line.by_age.emplace(PlaceOf(flow), &flow);
  }
  if (line.flows.empty()) lines(line.priority).erase(by_name_.extract(line.name).mapped());
  return items;
}

Flow* Queue::Find(const std::string& line_name, const keys::KeyId& key, const Route& route) {
  const auto line = by_name_.find(line_name);
  if (line == by_name_.end()) return nullptr;
  const auto flow = line->second->flows.find({key, route});
  return flow == line->second->flows.end() ? nullptr : &flow->second;
}

void Queue::EndTurn(Line& line) {
  std::list<Line>& turns = lines(line.priority);
  turns.splice(turns.end(), turns, by_name_.at(line.name));
  line.turn = next_turn_++;
}

}  // namespace rxhash::scheduler
