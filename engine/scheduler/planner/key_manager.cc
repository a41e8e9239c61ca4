#include "engine/scheduler/planner/key_manager.h"

namespace rxhash::scheduler {
namespace {

// A key's turn ends with its work, but not while its client reads an answer and sends again.
constexpr Duration kLongestGapInTurn = std::chrono::milliseconds(100);

}  // namespace

// A client's running work comes before its queued work.
void KeyManager::AddWork(Demand& demand, const Batches& batches, const KeyBudget& budget, Time now) {
  for (const std::shared_ptr<ActiveBatch>& batch : batches.all()) {
    for (const ActiveBatch::RunningItems& part : batch->parts) {
      if (!batch->running || batch->abandoned || !part.copy->ready()) continue;
      const Route route = {part.route.algorithm, part.route.purpose, batch->mode, batch->device->bit()};
      demand[part.job->queue_name].push_back({part.copy->key, route, part.job->priority, part.items.size(), now});
    }
  }
  std::vector<std::pair<WaitingItems*, absl::Status>> hopeless;
  for (const ClientQueue& client : queue_.clients()) {
    for (KeyQueue* key_queue : client.InSight()) {
      const keys::Key& key = table_.FindOrAdd(key_queue->key, client.name, now);
      if (const absl::StatusOr<Route> route = budget.Narrow(key, key_queue->route); route.ok()) {
        demand[client.name].push_back({&key, *route, client.priority, key_queue->size, key_queue->last_served});
      } else {
        for (auto& [age, waiting] : key_queue->waiting_items) hopeless.emplace_back(&waiting, route.status());
      }
    }
  }
  // A job ends only with its last open item, so failing some waiting items leaves the others in place.
  for (const auto& [waiting, error] : hopeless) {
    Job& job = *waiting->job;
    jobs_.Fail(job, queue_.Take(*waiting, waiting->size()), error);
    outbox_.needs_plan = true;
  }
}

void KeyManager::Plan(Demand demand, const Batches& batches, Time now) {
  const KeyBudget budget(table_, devices_, now);
  AddWork(demand, batches, budget, now);
  std::unordered_set<const keys::Key*> wanted;
  for (const KeyNeed& need : demand | std::views::values | std::views::join) wanted.insert(need.key);
  for (auto& [id, key] : table_.keys()) {
    key.has_work = wanted.contains(&key);
    if (!key.has_work && !(key.reused && now - key.last_used < kLongestGapInTurn)) key.turn_end = {};
  }
  CarryOut(PlanKeys({table_, devices_, options_, budget, demand, queue_.sizes(), short_device_, now}), now);
  short_device_.reset();
}

void KeyManager::CarryOut(const KeyPlan& plan, Time now) {
  using Phase = keys::Copy::Phase;
  for (const MissingCopy& missing : plan.missing) {
    if (missing.required) missing.copy->key->waiting_since = missing.waiting_since;
  }
  for (const RankedKey& entry : plan.ranked) {
    if (!entry.needs.empty()) table_.Find(entry.key->id)->is_one_of_many = entry.is_one_of_many;
  }
  for (const keys::Copy* evicted : plan.evictions) {
    if (evicted->build != nullptr) evicted->build->stop = true;
    if (evicted->ready()) (*evicted->key)[*evicted->type].phase = Phase::kEvicted;
  }
  for (const keys::BuildOrder& order : plan.builds) outbox_.builds.push_back(table_.StartBuild(order, now));
  for (keys::Copy& copy : table_.copies()) {
    copy.intent = plan.IntentOf(copy);
    copy.awaited = plan.awaited.contains(&copy);
    if (copy.phase != Phase::kEvicted || copy.user_count > 0) continue;
    copy.phase = Phase::kFreeing;
    outbox_.copies_to_free.push_back(&copy);
  }
  loading_gpus_ = plan.loading_gpus;
  next_plan_ = plan.again;
  outbox_.wakes_cpu = {true, true};
  outbox_.wakes_gpus = true;
}

void KeyManager::EndBuild(keys::Build& build, Time now) {
  if (absl::IsResourceExhausted(build.status) && build.required) short_device_ = build.type->device;
  table_.EndBuild(build, now);
  outbox_.needs_plan = true;
}

}  // namespace rxhash::scheduler
