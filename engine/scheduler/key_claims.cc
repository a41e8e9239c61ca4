#include "engine/scheduler/key_claims.h"

#include "engine/scheduler/card_layout.h"

namespace rxhash::scheduler {
namespace {

using keys::Intent;
using keys::Key;
using keys::Way;

// A card's keys that are not pinned there. Their work is taken to be the median's, since the first and the last of a
// chain's keys in the queue are partial.
Workload WorkloadOf(const PlanInput& input, const KeyLimits& limits, std::span<const RankedKey> ranked,
                    const Needs& needs, const Device& card) {
  Workload workload = {.algorithm = &randomx::Algorithms().front(),
                       .bytes = static_cast<size_t>(std::max<int64_t>(limits.unpinned()[card.index], 0)),
                       .line_count = 0};
  std::vector<size_t> counts;
  for (size_t rank = ranked.size(); rank-- > 0;) {
    const DeviceWork& work = needs.work[rank][card.index];
    const keys::Copy& dataset = (*ranked[rank].key)[card.form(Mode::kFast)];
    if (dataset.pinned(input.now) || !(work.any() || dataset.held())) continue;
    ++workload.key_count;
    workload.line_count += ranked[rank].place == 0 ? 1 : 0;
    if (work.hash_count == 0) continue;
    counts.push_back(work.hash_count);
    workload.algorithm = work.algorithm;
  }
  std::ranges::sort(counts);
  workload.hashes_per_key = counts.empty() ? 1 : counts[counts.size() / 2];
  const Device& host = input.devices.host();
  const double at_once =
      std::min<double>(input.options.max_build_count, limits.unpinned()[host.index] / double{randomx::kCacheSize});
  workload.host_caches_per_second = std::max(at_once, 0.0) / host.BuildSeconds(Way::kHostCache, Mode::kLight);
  return workload;
}

class Claimer {
 public:
  Claimer(const PlanInput& input, const KeyLimits& limits, std::vector<CardLayout> layouts)
      : input_(input),
        limits_(limits),
        host_(input.devices.host()),
        layouts_(std::move(layouts)),
        left_(limits.capacity()) {}

  void ClaimPinned(const Key& key) {
    const RankedKey entry = {.key = &key, .waiting_since = key.first_wanted};
    for (const keys::Form form : input_.table.forms()) {
      const bool may_hold = input_.devices[form.device].holds_keys() || form == host_cache();
      if (may_hold && key[form].pinned(input_.now)) Claim(entry, form, true);
    }
  }

  void ClaimRanked(const RankedKey& entry, std::span<const DeviceWork> work) {
    is_unbuilt_ = false;
    bool comes_from_cards = entry.is_one_of_many && !entry.key->reused && !(*entry.key)[host_cache()].held();
    for (const Device& card : input_.devices) {
      if (!card.is_host && work[card.index].any()) comes_from_cards &= layouts_[card.index].builds_caches;
    }
    // Helping with a chain's key is not worth a cache to the host when the cards make their own.
    if (const DeviceWork& own = work[host_.index]; own.any() && !(own.only_helps && comes_from_cards)) {
      Claim(entry, host_cache(), true);
      if (own.fast) Claim(entry, host_.form(Mode::kFast), true);
      if (own.either) Keep(*entry.key, host_.form(Mode::kFast));
      host_hash_counts_[entry.key] = own.either && !own.only_helps ? own.hash_count : 0;
    }
    if (entry.key->IsLive(input_.now)) {
      Keep(*entry.key, host_cache());
      if (host_.holds_keys()) Keep(*entry.key, host_.form(Mode::kFast));
    }
    for (const Device& card : input_.devices) {
      if (!card.is_host && card.holds_keys()) ClaimOnCard(entry, card, work[card.index]);
    }
    builds_before_[entry.demand] += is_unbuilt_ ? 1 : 0;
  }

  // Those that are held claim first, or two keys would take the memory from each other for ever.
  void ClaimOptionalDatasets() {
    std::vector<const Key*> recent;
    for (const auto& [id, key] : input_.table.keys()) {
      if (key.IsRecent(input_.now) || key.has_work) recent.push_back(&key);
    }
    std::ranges::stable_sort(recent, std::greater(), &Key::last_used);
    for (const Device& device : input_.devices) {
      if (!device.holds_keys() || !device.Offers(Mode::kFast)) continue;
      const keys::Form form = device.form(Mode::kFast);
      for (const Key* key : recent) Keep(*key, form);
      for (const Key* key : recent) {
        const bool has_cache = (*key)[host_cache()].held() || (*key)[device.form(Mode::kLight)].held();
        if (!has_cache || !DatasetPays(*key, device) || !limits_.Obstacle(*key, form).ok()) continue;
        Claim({.key = key}, form, false);
      }
    }
  }

  Claims claims;

 private:
  keys::Form host_cache() const { return host_.form(Mode::kLight); }

  void ClaimOnCard(const RankedKey& entry, const Device& card, const DeviceWork& work) {
    const Key& key = *entry.key;
    const keys::Form light = card.form(Mode::kLight);
    const keys::Form fast = card.form(Mode::kFast);
    CardLayout& layout = layouts_[card.index];
    const auto is_possible = [&](keys::Form form) {
      return card.Offers(form.mode) && limits_.Obstacle(key, form).ok();
    };
    const bool awaits_dataset =
        work.either && is_possible(fast) && (layout.mode == Mode::kFast || key[fast].held() || !is_possible(light));
    if (awaits_dataset) claims.awaited.insert(&key[fast]);
    if (work.either && !awaits_dataset && layout.is_crowded) claims.intents.emplace(&key[fast], Intent::kCrowdedOut);
    if (work.light || (work.either && !awaits_dataset)) Claim(entry, light, true);

    const bool is_live = key.IsLive(input_.now);
    if (is_live && !key[fast].held()) Keep(key, light);
    if (!(work.fast || awaits_dataset || (is_live && key[fast].held())) || key[fast].pinned(input_.now)) return;
    if (layout.dataset_count > 0) {
      layout.dataset_count -= Claim(entry, fast, true) ? 1 : 0;
    } else if (!key[fast].held()) {
      // Its dataset must wait for memory, but its cache can be built meanwhile.
      Claim(entry, *SourceOf(WayOf(entry, fast), fast), true);
      Refuse(key[fast], true);
    }
  }

  // A dataset pays when it would have saved its own cost on the hashes so far and those in the queue. A card's layout
  // has already weighed the queue, so there it is only for keys that keep coming back.
  bool DatasetPays(const Key& key, const Device& device) const {
    const keys::Copy& dataset = key[device.form(Mode::kFast)];
    if (dataset.suggested) return true;
    if (!device.is_host && !key.reused) return false;
    const auto queued = host_hash_counts_.find(&key);
    const double hash_count =
        dataset.light_hash_count + (device.is_host && queued != host_hash_counts_.end() ? queued->second : 0);
    if (input_.options.mode == ModePolicy::kFast && device.takes_requests) return hash_count > 0;
    const randomx::Algorithm& algorithm = key.id.algorithm();
    const double saving = 1 / device.Rate(algorithm, Mode::kLight) - 1 / device.Rate(algorithm, Mode::kFast);
    return hash_count > 0 && hash_count * saving >= device.BuildSeconds(Way::kLoad, Mode::kFast);
  }

  // Whether a card should start from a cache of its own. A line's first key takes whichever way is quicker. The later
  // keys of a bulk line have time, and spare the host.
  bool UsesOwnCache(const RankedKey& entry, const Device& card) const {
    const Key& key = *entry.key;
    const keys::Copy& light = key[card.form(Mode::kLight)];
    if (!card.builds_caches() || light.phase == keys::Copy::Phase::kFailed) return false;
    if (light.held() || key[host_cache()].held()) return light.held();
    if (!limits_.Obstacle(key, host_cache()).ok()) return true;
    if (!layouts_[card.index].builds_caches || claims.IntentOf(key[host_cache()]) == Intent::kKept) return false;
    return (entry.is_one_of_many && entry.place > 0) ||
           card.BuildSeconds(Way::kCardCaches, Mode::kLight) <
               host_.BuildSeconds(Way::kHostCache, Mode::kLight) + card.BuildSeconds(Way::kLoad, Mode::kLight);
  }

  Way WayOf(const RankedKey& entry, keys::Form form) const {
    if (form == host_cache()) return Way::kHostCache;
    if (!UsesOwnCache(entry, input_.devices[form.device])) return Way::kLoad;
    return form.mode == Mode::kLight ? Way::kCardCaches : Way::kCardDataset;
  }

  std::optional<keys::Form> SourceOf(Way way, keys::Form form) const {
    if (way == Way::kLoad) return host_cache();
    return way == Way::kCardDataset ? std::optional(keys::Form{form.device, Mode::kLight}) : std::nullopt;
  }

  // Claims a copy if it is held, and what its build is reading.
  bool Keep(const Key& key, keys::Form form) {
    const keys::Copy& copy = key[form];
    if (!copy.held() || !Take(copy, form, copy.size)) return false;
    if (const auto source = copy.ready() ? std::nullopt : SourceOf(copy.build->way, form)) Keep(key, *source);
    return true;
  }

  // Claims a copy and, if it must be built, what it is built from.
  bool Claim(const RankedKey& entry, keys::Form form, bool required) {
    const Key& key = *entry.key;
    const keys::Copy& copy = key[form];
    is_unbuilt_ |= !copy.ready();
    if (claims.IntentOf(copy) == Intent::kKept || Keep(key, form)) return true;
    if (copy.held() || copy.phase == keys::Copy::Phase::kFailed) return Refuse(copy, required);

    const Way way = WayOf(entry, form);
    const std::optional<keys::Form> source = SourceOf(way, form);
    const keys::Size size = way == Way::kLoad ? input_.table.LoadingSize(form) : input_.table.RestingSize(form);
    if ((source && !Claim(entry, *source, required)) || !Take(copy, form, size)) return Refuse(copy, required);
    claims.missing.push_back({&key, form, way, size, !source || key[*source].ready(), required,
                              builds_before_[entry.demand], entry.waiting_since});
    return true;
  }

  bool Take(const keys::Copy& copy, keys::Form form, keys::Size size) {
    if (claims.IntentOf(copy) == Intent::kKept) return true;
    if (!left_.Covers(form.device, size)) return false;
    left_.Add(form.device, size, -1);
    claims.intents[&copy] = Intent::kKept;
    return true;
  }

  bool Refuse(const keys::Copy& copy, bool required) {
    claims.intents[&copy] = Intent::kNoRoom;
    claims.is_contended |= required;
    return false;
  }

  const PlanInput& input_;
  const KeyLimits& limits_;
  const Device& host_;
  std::vector<CardLayout> layouts_;  // By device. Their counts of datasets fall as datasets are claimed.
  Ledger left_;
  std::unordered_map<const Key*, size_t> host_hash_counts_;  // Queued for it alone, in either mode.
  std::unordered_map<const Demand*, size_t> builds_before_;
  bool is_unbuilt_ = false;  // Whether the key in hand has claimed a copy that is not ready.
};

}  // namespace

Claims ClaimMemory(const PlanInput& input, const KeyLimits& limits, std::span<const RankedKey> ranked,
                   const Needs& needs) {
  std::vector<CardLayout> layouts(input.devices.size());
  for (const Device& card : input.devices) {
    if (card.is_host) continue;
    layouts[card.index] = ChooseLayout(card, WorkloadOf(input, limits, ranked, needs, card), input.options.mode);
  }
  Claimer claimer(input, limits, std::move(layouts));
  for (const auto& [id, key] : input.table.keys()) claimer.ClaimPinned(key);
  for (size_t rank = 0; rank < ranked.size(); ++rank) claimer.ClaimRanked(ranked[rank], needs.work[rank]);
  claimer.ClaimOptionalDatasets();
  return std::move(claimer.claims);
}

}  // namespace rxhash::scheduler
