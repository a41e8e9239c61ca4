// The key planner's first two stages: the order of the keys, and the devices for each.
#include <cmath>

#include "engine/scheduler/planner/planner.h"

namespace rxhash::scheduler {
namespace {

// The GPUs on which a need's work is worth running, of which `part` are due to its key. Those that hold the key come
// first, and then those with the least work so far.
std::vector<const Device*> ChooseGpus(const PlanInput& input, const RankedKey& entry, const KeyNeed& need, double part,
                                      std::span<const double> busy_seconds) {
  const keys::Key& key = *entry.key;
  const auto holds = [&](const Device* gpu) {
    return entry.work[gpu->index].any() || key[gpu->light].held() || key[gpu->fast].held();
  };
  const Device& cpu = input.devices.cpu();
  const Mode cpu_mode = need.route.mode.value_or(key[cpu.fast].ready() ? Mode::kFast : Mode::kLight);
  const double cpu_seconds = input.queued_counts[Index(need.priority)] / cpu.Rate(*need.route.algorithm, cpu_mode);
  std::vector<const Device*> gpus;
  for (const Device& gpu : input.devices) {
    if (gpu.is_cpu || !need.route.Allows(gpu.index)) continue;
    const bool is_sooner =
        !need.route.Allows(cpu.index) || gpu.speed(*need.route.algorithm, gpu.best_mode()).Seconds(1) < cpu_seconds;
    if (is_sooner || (need.priority == Priority::kBulk && holds(&gpu))) gpus.push_back(&gpu);
  }
  std::ranges::sort(gpus, {},
                    [&](const Device* gpu) { return std::tuple(!holds(gpu), busy_seconds[gpu->index], gpu); });
  const size_t due = std::max<size_t>(std::ceil(gpus.size() * part), std::ranges::count_if(gpus, holds));
  gpus.resize(std::min(gpus.size(), std::max<size_t>(due, 1)));
  return gpus;
}

}  // namespace

void RankKeys(const PlanInput& input, KeyPlan& plan) {
  const Time now = input.now;
  std::unordered_map<std::string_view, Time> last_builds;  // By client queue.
  std::vector<const keys::Key*> idle;
  for (const auto& [id, key] : input.table.keys()) {
    last_builds[key.queue_name] = std::max(last_builds[key.queue_name], key.last_build);
    if (key.IsLive(now) && !key.has_work && std::ranges::any_of(key.copies, &keys::Copy::held)) idle.push_back(&key);
  }

  std::vector<RankedKey>& ranked = plan.ranked;
  std::unordered_map<const keys::Key*, size_t> indices;
  std::unordered_map<std::string_view, size_t> key_counts;  // By client queue.
  for (const auto& [queue_name, needs] : input.demand) {
    std::unordered_map<const keys::Key*, size_t> places;
    for (const KeyNeed& need : needs) places.emplace(need.key, places.size());
    key_counts[queue_name] = places.size();
    for (const KeyNeed& need : needs) {
      if (indices.try_emplace(need.key, ranked.size()).second) ranked.push_back({.key = need.key});
      RankedKey& entry = ranked[indices[need.key]];
      entry.needs.push_back(&need);
      entry.hash_count += need.hash_count;
      entry.is_one_of_many &= need.priority == Priority::kBulk && places.size() > 1;
      // A client's wait starts again with each build that it gets, but the key that is built keeps its claim for a
      // turn.
      const Time since =
          now < need.key->turn_end ? need.key->waiting_since : std::max(need.waiting_since, last_builds[queue_name]);
      if (std::pair(places[need.key], since) >= std::pair(entry.place, entry.waiting_since)) continue;
      entry.queue_name = queue_name;
      entry.place = places[need.key];
      entry.waiting_since = since;
    }
  }
  // Idle live keys stand behind the keys with work in the client queue that used them last.
  std::ranges::stable_sort(idle, std::greater(), &keys::Key::last_used);
  for (const keys::Key* key : idle) {
    ranked.push_back({key,
                      {},
                      0,
                      key->queue_name,
                      key_counts[key->queue_name]++,
                      now < key->turn_end ? key->waiting_since : kNever});
  }

  std::ranges::stable_sort(ranked, {}, [now](const RankedKey& entry) {
    return std::tuple(entry.place, !entry.key->IsLive(now), entry.waiting_since);
  });
  const auto first = std::ranges::min_element(
      ranked, {}, [](const RankedKey& entry) { return std::pair(entry.place, entry.waiting_since); });
  if (first != ranked.end()) std::rotate(ranked.begin(), first, first + 1);
}

void AssignDevices(const PlanInput& input, KeyPlan& plan) {
  size_t total = 0;
  for (const RankedKey& entry : plan.ranked) total += entry.hash_count;
  std::vector<double> busy_seconds(input.devices.size());
  const Device& cpu = input.devices.cpu();
  for (RankedKey& entry : plan.ranked) {
    entry.work.resize(input.devices.size());
    const double part = entry.hash_count / std::max<double>(total, 1);
    for (const KeyNeed* need : entry.needs) {
      const auto give = [&](const Device& device, size_t hash_count) {
        DeviceWork& work = entry.work[device.index];
        (!need->route.mode ? work.either : need->route.mode == Mode::kFast ? work.fast : work.light) = true;
        work.hash_count += hash_count;
        busy_seconds[device.index] += hash_count / device.Rate(*need->route.algorithm, device.best_mode());
      };
      const std::vector<const Device*> gpus = ChooseGpus(input, entry, *need, part, busy_seconds);
      for (const Device* gpu : gpus) give(*gpu, need->hash_count / gpus.size());
      if (!need->route.Allows(cpu.index)) continue;
      give(cpu, need->hash_count);
      entry.work[cpu.index].only_helps &= !gpus.empty();
    }
  }
}

}  // namespace rxhash::scheduler
