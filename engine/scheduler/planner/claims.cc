// The key planner's third stage: which copies of keys get memory.
#include "engine/scheduler/planner/gpu_layout.h"
#include "engine/scheduler/planner/planner.h"

namespace rxhash::scheduler {
namespace {

using keys::BuildMethod;
using keys::Copy;
using keys::Intent;
using keys::Key;

// A GPU's keys that are not pinned there. Their work is taken to be the median's, since the first and the last of a
// chain's keys in the queue are partial.
Workload WorkloadOf(const PlanInput& input, std::span<const RankedKey> ranked, const Device& gpu) {
  Workload workload = {.bytes = input.budget.Unpinned(gpu), .client_count = 0};
  std::vector<size_t> counts;
  for (const RankedKey& entry : ranked) {
    const DeviceWork& work = entry.work[gpu.index];
    const Copy& dataset = (*entry.key)[gpu.fast];
    if (dataset.pinned(input.now) || !(work.any() || dataset.held())) continue;
    ++workload.key_count;
    workload.client_count += entry.place == 0 ? 1 : 0;
    if (work.hash_count > 0 && counts.empty()) workload.algorithm = entry.needs.front()->route.algorithm;
    if (work.hash_count > 0) counts.push_back(work.hash_count);
  }
  std::ranges::sort(counts);
  workload.hashes_per_key = counts.empty() ? 1 : counts[counts.size() / 2];
  const Device& cpu = input.devices.cpu();
  const size_t at_once = std::min(input.options.max_build_count, input.budget.Unpinned(cpu) / randomx::kCacheSize);
  workload.cpu_caches_per_second = at_once / cpu.BuildSeconds(BuildMethod::kCpuCache, Mode::kLight);
  return workload;
}

class Claimer {
 public:
  Claimer(const PlanInput& input, KeyPlan& plan) : input_(input), plan_(plan) {
    for (const Device& device : input.devices) {
      const Workload workload = device.is_cpu ? Workload() : WorkloadOf(input, plan.ranked, device);
      layouts_.push_back(ChooseLayout(device, workload, input.options.mode));
    }
    for (const RankedKey& entry : plan.ranked) {
      const DeviceWork& own = entry.work[cpu_.index];
      if ((own.either || own.fast) && !own.only_helps && (*entry.key)[cpu_.fast].held()) NoteCpuDataset(entry);
    }
  }

  void ClaimPinned() {
    for (const Copy& copy : input_.table.copies()) {
      if (copy.pinned(input_.now) && MayHold(copy)) Claim({.waiting_since = copy.key->first_wanted}, copy);
    }
  }

  void ClaimRanked(const RankedKey& entry) {
    const Key& key = *entry.key;
    const bool is_live = key.IsLive(input_.now);
    if (entry.place > 0 && !is_live) ClaimPaidDatasets();
    is_unbuilt_ = false;
    // Helping with a chain's key is not worth a cache to the CPU when the GPUs make their own.
    const DeviceWork& own = entry.work[cpu_.index];
    bool is_left_to_gpus = own.only_helps && entry.is_one_of_many && !key.reused && !key.cpu_cache->held();
    for (const Device& gpu : input_.devices) {
      if (!gpu.is_cpu && entry.work[gpu.index].any()) is_left_to_gpus &= layouts_[gpu.index].builds_caches;
    }
    if (own.any() && !is_left_to_gpus) Claim(entry, *key.cpu_cache);
    // A dataset with which the CPU would only help the GPUs is optional, and so takes no other key's memory.
    if (own.fast && !own.only_helps) Claim(entry, key[cpu_.fast]);
    if (own.fast || (own.either && !own.only_helps)) cpu_hash_counts_[&key] = own.hash_count;
    for (const Device& gpu : input_.devices) {
      if (!gpu.is_cpu) ClaimOnGpu(entry, gpu);
    }
    builds_before_[entry.queue_name] += is_unbuilt_ ? 1 : 0;

    // What the key merely holds comes after what its work waits for, which it could otherwise shut out for ever.
    for (const Device& device : input_.devices) {
      if (is_live && (device.is_cpu || !key[device.fast].held())) Keep(key[device.light]);
    }
    if (is_live || own.either) Keep(key[cpu_.fast]);
    if (own.either && !own.only_helps) ConsiderCpuDataset(entry);
  }

  // The CPU's datasets that queued work pays for. They claim after every client's first key and the live keys beside
  // it, and before the caches of the keys that follow, which could otherwise fill the memory.
  void ClaimPaidDatasets() {
    for (const RankedKey* entry : std::exchange(paying_, {})) {
      const Copy& dataset = (*entry->key)[cpu_.fast];
      if (!IsKept(*entry->key->cpu_cache) || !Claim(*entry, dataset, false)) continue;
      plan_.awaited.insert(&dataset);
      NoteCpuDataset(*entry);
    }
  }

  // Those that are held claim first, or two keys would take the memory from each other for ever.
  void ClaimOptionalDatasets() {
    std::vector<const Key*> recent;
    for (const auto& [id, key] : input_.table.keys()) {
      if (key.has_work || (key.IsRecent(input_.now) && !key.IsPassed())) recent.push_back(&key);
    }
    std::ranges::stable_sort(recent, std::greater(), &Key::last_used);
    for (const Device& device : input_.devices) {
      for (const Key* key : recent) Keep((*key)[device.fast]);
      for (const Key* key : recent) {
        const Copy& dataset = (*key)[device.fast];
        const bool has_cache = key->cpu_cache->held() || (*key)[device.light].held();
        if (device.is_cpu && plan_.awaited.contains(&dataset)) continue;  // It has claimed, or waits its turn.
        if (has_cache && DatasetPays(*key, device) && IsPossible(dataset)) Claim({}, dataset, false);
      }
    }
  }

 private:
  bool MayHold(const Copy& copy) const { return input_.devices[copy.type->device].Holds(copy.type->mode); }
  bool IsPossible(const Copy& copy) const { return MayHold(copy) && input_.budget.Obstacle(copy).ok(); }
  bool IsKept(const Copy& copy) const { return plan_.IntentOf(copy) == Intent::kKept; }

  // A client's keys get their datasets one after another, each in the memory of the one before. But none waits for a
  // key that work keeps coming back to, which might never end.
  void NoteCpuDataset(const RankedKey& entry) {
    if (!entry.key->reused) clients_with_datasets_.insert(entry.queue_name);
  }

  void ConsiderCpuDataset(const RankedKey& entry) {
    const Copy& dataset = (*entry.key)[cpu_.fast];
    const auto pays = [&](const KeyNeed* need) {
      return need->priority == Priority::kBulk && !need->route.mode && need->route.Allows(cpu_.index) &&
             cpu_.DatasetPays(*need->route.algorithm, need->hash_count);
    };
    if (!IsPossible(dataset) || std::ranges::none_of(entry.needs, pays)) return;
    if (IsKept(dataset) || clients_with_datasets_.contains(entry.queue_name)) {
      plan_.awaited.insert(&dataset);
    } else {
      paying_.push_back(&entry);
    }
  }

  void ClaimOnGpu(const RankedKey& entry, const Device& gpu) {
    const DeviceWork& work = entry.work[gpu.index];
    const Copy& light = (*entry.key)[gpu.light];
    const Copy& dataset = (*entry.key)[gpu.fast];
    GpuLayout& layout = layouts_[gpu.index];
    const bool awaits_dataset =
        work.either && IsPossible(dataset) && (layout.mode == Mode::kFast || dataset.held() || !IsPossible(light));
    if (awaits_dataset) plan_.awaited.insert(&dataset);
    if (work.either && !awaits_dataset && layout.is_crowded) plan_.intents.emplace(&dataset, Intent::kCrowdedOut);

    const bool wants_light = work.light || (work.either && !awaits_dataset);
    const bool wants_dataset = work.fast || awaits_dataset || (entry.key->IsLive(input_.now) && dataset.held());
    const bool is_dataset_first = work.fast && IsDatasetsTurn(entry, dataset);
    if (wants_light && !is_dataset_first) Claim(entry, light);
    if (wants_dataset && !dataset.pinned(input_.now) && MayHold(dataset)) ClaimDataset(entry, dataset, layout);
    if (wants_light && is_dataset_first) Claim(entry, light);
  }

  // A small GPU may have no room for a key in both modes. The modes then take turns, as keys do.
  bool IsDatasetsTurn(const RankedKey& entry, const Copy& dataset) const {
    if (input_.now < entry.key->turn_end) return dataset.held();
    return std::ranges::min(entry.needs, {}, &KeyNeed::waiting_since)->route.mode == Mode::kFast;
  }

  void ClaimDataset(const RankedKey& entry, const Copy& dataset, GpuLayout& layout) {
    if (layout.dataset_count > 0) {
      layout.dataset_count -= Claim(entry, dataset) ? 1 : 0;
    } else if (!dataset.held() && !IsKept(dataset)) {
      // Its dataset must wait for memory, but its cache can be built meanwhile.
      Claim(entry, *dataset.Source(MethodOf(entry, dataset)));
      Refuse(dataset);
    }
  }

  // The CPU builds a dataset if the queued hashes would repay it, or if those so far would have repaid it twice. Once
  // is not enough: a chain's key that comes a few blocks at a time would then get its dataset just as its blocks run
  // out. A GPU's layout has already weighed the queue, so there it is only for keys that keep coming back.
  bool DatasetPays(const Key& key, const Device& device) {
    if (key[device.fast].suggested) return true;
    const size_t done_count = key[device.fast].light_hash_count;
    const size_t queued_count = device.is_cpu ? cpu_hash_counts_[&key] : 0;
    if (done_count + queued_count == 0 || (!device.is_cpu && !key.reused)) return false;
    if (input_.options.mode == ModePolicy::kFast && device.takes_requests) return true;
    return device.DatasetPays(key.id.algorithm(), device.is_cpu ? std::max(queued_count, done_count / 2) : done_count);
  }

  // Whether a GPU should start from a cache of its own. A client's first key takes whichever way is quicker. The later
  // keys of a bulk client have time, and spare the CPU.
  bool UsesOwnCache(const RankedKey& entry, const Key& key, const Device& gpu) const {
    if (!gpu.builds_caches() || key[gpu.light].failed()) return false;
    if (key[gpu.light].held() || key.cpu_cache->held()) return key[gpu.light].held();
    if (!IsPossible(*key.cpu_cache)) return true;
    if (!layouts_[gpu.index].builds_caches || IsKept(*key.cpu_cache)) return false;
    return (entry.hash_count > 0 && entry.is_one_of_many && entry.place > 0) ||
           gpu.BuildSeconds(BuildMethod::kGpuCaches, Mode::kLight) <
               cpu_.BuildSeconds(BuildMethod::kCpuCache, Mode::kLight) +
                   gpu.BuildSeconds(BuildMethod::kLoad, Mode::kLight);
  }

  BuildMethod MethodOf(const RankedKey& entry, const Copy& copy) const {
    if (copy.type->is_cpu_cache()) return BuildMethod::kCpuCache;
    if (!UsesOwnCache(entry, *copy.key, input_.devices[copy.type->device])) return BuildMethod::kLoad;
    return copy.type->mode == Mode::kLight ? BuildMethod::kGpuCaches : BuildMethod::kGpuDataset;
  }

  // Claims a copy if it is held, and what its build is reading.
  bool Keep(const Copy& copy) {
    if (!copy.held() || !MayHold(copy) || !Take(copy, copy.size())) return false;
    if (const Copy* source = copy.ready() ? nullptr : copy.Source(copy.build->method)) Keep(*source);
    return true;
  }

  // Claims a copy and, if it must be built, what it is built from.
  bool Claim(const RankedKey& entry, const Copy& copy, bool required = true) {
    is_unbuilt_ |= !copy.ready();
    if (IsKept(copy) || Keep(copy)) return true;
    if (copy.held() || copy.failed()) return Refuse(copy);
    const BuildMethod method = MethodOf(entry, copy);
    const Copy* source = copy.Source(method);
    if ((source != nullptr && !Claim(entry, *source, required)) || !Take(copy, copy.size(method))) return Refuse(copy);
    plan_.missing.push_back({&copy, method, required, builds_before_[entry.queue_name], entry.waiting_since});
    return true;
  }

  bool Take(const Copy& copy, const keys::Memory& size) {
    if (IsKept(copy)) return true;
    if (!Fits(size, left_)) return false;
    left_ -= size;
    plan_.intents[&copy] = Intent::kKept;
    return true;
  }

  bool Refuse(const Copy& copy) {
    plan_.intents[&copy] = Intent::kNoRoom;
    return false;
  }

  const PlanInput& input_;
  KeyPlan& plan_;
  const Device& cpu_ = input_.devices.cpu();
  keys::Memory left_ = input_.budget.capacity();
  std::vector<GpuLayout> layouts_;  // By device. Their counts of datasets fall as datasets are claimed.
  std::unordered_map<const Key*, size_t> cpu_hash_counts_;      // Queued hashes that its dataset would serve.
  std::unordered_map<std::string_view, size_t> builds_before_;  // By client queue.
  std::vector<const RankedKey*> paying_;                        // Their datasets have yet to claim.
  std::unordered_set<std::string_view> clients_with_datasets_;  // On the CPU, that their next key can have soon.
  bool is_unbuilt_ = false;  // Whether the key in hand has claimed a copy that is not ready.
};

}  // namespace

void ClaimMemory(const PlanInput& input, KeyPlan& plan) {
  Claimer claimer(input, plan);
  claimer.ClaimPinned();
  for (const RankedKey& entry : plan.ranked) claimer.ClaimRanked(entry);
  claimer.ClaimPaidDatasets();
  claimer.ClaimOptionalDatasets();
}

}  // namespace rxhash::scheduler
