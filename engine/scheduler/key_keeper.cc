#include "engine/scheduler/key_keeper.h"

#include "engine/scheduler/key_planner.h"

namespace rxhash::scheduler {
namespace {

// A key's turn ends with its work, but not while its client reads an answer and sends again.
constexpr Duration kLongestGapInTurn = std::chrono::milliseconds(100);

}  // namespace

// A line's running work comes before its queued work.
std::vector<Demand> KeyKeeper::GatherDemands(const Batches& batches, Time now) {
  std::map<std::string_view, Demand> demands;
  const auto add = [&](const std::string& line, Priority priority, const Want& want) {
    demands.try_emplace(line, line, priority == Priority::kBulk).first->second.wants.push_back(want);
  };
  for (const std::shared_ptr<ActiveBatch>& batch : batches.all()) {
    if (!batch->running || batch->abandoned) continue;
    for (const ActiveBatch::Piece& piece : batch->pieces) {
      const Route route = {piece.route.algorithm, piece.route.purpose, batch->mode, batch->device->bit()};
      if (!(*piece.key)[batch->device->form(batch->mode)].ready()) continue;  // It has been evicted.
      add(piece.job->line, piece.job->priority, {piece.key, route, piece.items.size(), now});
    }
  }
  for (const Priority priority : kPriorities) {
    for (const Line& line : queue_.lines(priority)) {
      for (const Flow* flow : line.InSight()) {
        add(line.name, priority,
            {&table_.FindOrAdd(flow->key, line.name, now), flow->route, flow->size, flow->last_served});
      }
      demands.at(line.name).queued_count = line.size;
      is_contended_ |= line.flows.size() > kFlowsInSight;
    }
  }
  std::vector<Demand> list;
  std::ranges::move(demands | std::views::values, std::back_inserter(list));
  return list;
}

std::vector<FailedWant> KeyKeeper::Plan(const Batches& batches, const Preparations& preparations, Time now) {
  is_contended_ = false;
  table_.Sweep(now);
  std::vector<Demand> demands = GatherDemands(batches, now);
  preparations.AddDemands(demands, now);
  for (auto& [id, key] : table_.keys()) key.has_work = false;
  for (const Demand& demand : demands) {
    for (const Want& want : demand.wants) table_.Find(want.key->id)->has_work = true;
  }
  for (auto& [id, key] : table_.keys()) {
    if (!key.has_work && !(key.reused && now - key.last_used < kLongestGapInTurn)) key.turn_end = {};
  }
  KeyPlan plan = PlanKeys({table_, devices_, options_, demands, now, std::exchange(short_device_, std::nullopt)});

  for (auto& [id, key] : table_.keys()) {
    for (keys::Copy& copy : key.copies) {
      copy.intent = plan.claims.IntentOf(copy);
      copy.awaited = plan.claims.awaited.contains(&copy);
    }
  }
  for (const Eviction& eviction : plan.evictions) table_.Evict(*table_.Find(eviction.key->id), eviction.form);
  for (const keys::BuildOrder& order : plan.builds) outbox_.builds.push_back(table_.StartBuild(order, now));
  for (const auto& [key, since] : plan.waits) table_.Find(key->id)->waiting_since = since;
  is_contended_ |= plan.claims.is_contended;
  loading_cards_ = plan.loading_cards;
  next_plan_ = plan.again;
  outbox_.wakes_host = outbox_.wakes_cards = true;
  return std::move(plan.failures);
}

void KeyKeeper::EndBuild(keys::Build& build, Time now) {
  Device& device = devices_[build.form.device];
  // Datasets that a card builds together divide its time between them.
  const size_t company = !device.is_host && build.form.mode == Mode::kFast ? build.company : 1;
  if (build.status.ok()) device.ObserveBuild(build.way, build.form.mode, build.seconds / company);
  if (absl::IsResourceExhausted(build.status) && build.required) short_device_ = device.index;
  table_.EndBuild(build, now);
  outbox_.needs_plan = true;
}

}  // namespace rxhash::scheduler
