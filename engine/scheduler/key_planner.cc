#include "engine/scheduler/key_planner.h"

namespace rxhash::scheduler {
namespace {

// A card builds many caches in the time of one, and each such build disturbs its batches. So keys are gathered, for
// these parts of a build's time: after a key first comes, and after the last build began for each one that is running.
constexpr double kGatherAfterArrival = 0.1;
constexpr double kGatherAfterBuild = 0.25;

// Turns claims into the builds that can start now, and the evictions that make room for them.
class Stepper {
 public:
  Stepper(const PlanInput& input, const KeyLimits& limits, KeyPlan& plan)
      : input_(input), plan_(plan), free_(limits.capacity()), coming_(limits.capacity()) {
    for (const auto& [id, key] : input.table.keys()) {
      for (const keys::Form form : input.table.forms()) Survey(key, form);
    }
    std::ranges::stable_sort(unclaimed_, {}, [this](const Eviction& candidate) { return Worth(candidate); });
    for (const std::shared_ptr<keys::Build>& build : input.table.builds()) {
      ++RunningCount(build->way, build->form);
      if (build->required && !build->stop) NoteLoading(build->way, build->form);
    }
  }

  // The machine has less than the budget promised, so the retry is given the memory of something unused.
  void EvictOneOn(size_t device) {
    const bool on_host = input_.devices[device].is_host;
    const auto found = std::ranges::find_if(unclaimed_, [&](const Eviction& candidate) {
      return on_host ? (*candidate.key)[candidate.form].size.host > 0 : candidate.form.device == device;
    });
    if (found == unclaimed_.end()) return;
    Evict(*found);
    unclaimed_.erase(found);
  }

  void Start(const MissingCopy& copy) {
    if (copy.required && (copy.has_source || IsCacheNearlyBuilt(copy))) NoteLoading(copy.way, copy.form);
    if (!copy.has_source || (*copy.key)[copy.form].phase != keys::Copy::Phase::kAbsent) return;
    keys::BuildOrder* group = GroupFor(copy);
    if ((group == nullptr && !HasBuilder(copy)) || !MakeRoom(copy)) return;
    if (group == nullptr) {
      const bool cache_only = !input_.devices[copy.form.device].holds_keys();
      group = &plan_.builds.emplace_back(keys::BuildOrder{copy.way, copy.form, {}, copy.required, cache_only});
      ++RunningCount(copy.way, copy.form);
    }
    group->ids.push_back(copy.key->id);
    if (copy.required) plan_.waits.emplace_back(copy.key, copy.waiting_since);
  }

 private:
  // A device's builds of caches and its other builds do not wait for each other.
  size_t& RunningCount(keys::Way way, keys::Form form) {
    return running_counts_[{form.device, way == keys::Way::kHostCache || way == keys::Way::kCardCaches}];
  }

  // Whether the cache for a card's dataset should be ready in less time than any batch takes.
  bool IsCacheNearlyBuilt(const MissingCopy& copy) const {
    const Device& card = input_.devices[copy.form.device];
    const keys::Build* build = (*copy.key)[card.form(Mode::kLight)].build;
    return build != nullptr && card.BuildSeconds(build->way, Mode::kLight) - ToSeconds(input_.now - build->start) <
                                   card.info.fast.min_batch_seconds;
  }

  void NoteLoading(keys::Way way, keys::Form form) {
    const Device& device = input_.devices[form.device];
    if (!device.is_host && way != keys::Way::kCardCaches) plan_.loading_cards |= device.bit();
  }

  void Survey(const keys::Key& key, keys::Form form) {
    const keys::Copy& copy = key[form];
    if (!copy.takes_memory()) return;
    // A device that has been taken out may never let go, so its copies are not counted.
    if (!input_.devices[form.device].holds_keys() && form != input_.table.host_cache()) {
      if (copy.held()) plan_.evictions.push_back({&key, form});
      return;
    }
    free_.Add(form.device, copy.size, -1);
    if (!copy.held()) return;
    coming_.Add(form.device, copy.size, -1);
    if (key.released && !key.has_work) {
      Evict({&key, form});
    } else if (plan_.claims.IntentOf(copy) != keys::Intent::kKept) {
      unclaimed_.push_back({&key, form});
    }
  }

  // The longer a copy has lain unused and the less it costs to build again, the sooner it goes. Those that work could
  // still use go last.
  std::tuple<bool, bool, double> Worth(const Eviction& candidate) const {
    const keys::Key& key = *candidate.key;
    const Device& device = input_.devices[candidate.form.device];
    const bool is_spent =
        !device.is_host && candidate.form.mode == Mode::kLight && key[device.form(Mode::kFast)].ready();
    const keys::Way way = candidate.form == input_.table.host_cache() ? keys::Way::kHostCache : keys::Way::kLoad;
    const double idle_seconds = ToSeconds(input_.now - key.last_used + Duration(1));
    return {!is_spent, key.has_work, device.BuildSeconds(way, candidate.form.mode) / idle_seconds};
  }

  void Evict(const Eviction& eviction) {
    plan_.evictions.push_back(eviction);
    coming_.Add(eviction.form.device, (*eviction.key)[eviction.form].size, +1);
  }

  // Sets a copy's memory aside, evicting as needed, and gives whether it is free already.
  bool MakeRoom(const MissingCopy& copy) {
    const size_t device = copy.form.device;
    std::erase_if(unclaimed_, [&](const Eviction& candidate) {
      const bool frees_host = (*candidate.key)[candidate.form].size.host > 0;
      const bool helps = (frees_host && !coming_.Covers(device, {.host = copy.size.host})) ||
                         (candidate.form.device == device && !coming_.Covers(device, {.card = copy.size.card}));
      if (helps) Evict(candidate);
      return helps;
    });
    const bool is_free = free_.Covers(device, copy.size);
    free_.Add(device, copy.size, -1);
    coming_.Add(device, copy.size, -1);
    return is_free;
  }

  // A build of this plan that the copy can join.
  keys::BuildOrder* GroupFor(const MissingCopy& copy) {
    const auto found = std::ranges::find_if(plan_.builds, [&](const keys::BuildOrder& order) {
      return copy.way == keys::Way::kCardCaches && order.way == copy.way && order.form == copy.form &&
             order.ids.front().params == copy.key->id.params &&
             order.ids.size() < input_.devices[copy.form.device].info.cache_build.max_key_count;
    });
    return found == plan_.builds.end() ? nullptr : &*found;
  }

  bool IsGathering(const MissingCopy& copy) {
    const double seconds = input_.devices[copy.form.device].BuildSeconds(copy.way, Mode::kLight);
    Time end = copy.key->first_wanted + FromSeconds(kGatherAfterArrival * seconds);
    for (const std::shared_ptr<keys::Build>& build : input_.table.builds()) {
      if (build->way != copy.way || build->form != copy.form) continue;
      end = std::max(end, build->start + FromSeconds(kGatherAfterBuild * seconds * RunningCount(copy.way, copy.form)));
    }
    if (input_.now < end) plan_.again = std::min(plan_.again, end);
    // Datasets give their caches' memory back one by one, and that too should be refilled together.
    return input_.now < end || RunningCount(keys::Way::kCardDataset, copy.form) > 0;
  }

  bool HasBuilder(const MissingCopy& copy) {
    if (copy.way == keys::Way::kCardCaches && IsGathering(copy)) return false;
    // The host's dataset takes all its cores.
    const size_t on_host = copy.way == keys::Way::kHostCache ? input_.options.max_build_count : 1;
    return RunningCount(copy.way, copy.form) < (input_.devices[copy.form.device].is_host ? on_host : kMostCardBuilds);
  }

  const PlanInput& input_;
  KeyPlan& plan_;
  Ledger free_;                      // Now,
  Ledger coming_;                    // and once the evicted copies have gone.
  std::vector<Eviction> unclaimed_;  // The first to go first.
  std::map<std::pair<size_t, bool>, size_t> running_counts_;
};

}  // namespace

KeyPlan PlanKeys(const PlanInput& input) {
  const KeyLimits limits(input);
  const std::vector<RankedKey> ranked = RankKeys(input.table, input.demands, input.now);
  Needs needs = FindNeeds(input, limits, ranked);
  KeyPlan plan = {.claims = ClaimMemory(input, limits, ranked, needs), .failures = std::move(needs.failures)};

  // Builders are divided like everything else: every line's next build comes before any line's next but one.
  std::ranges::stable_sort(plan.claims.missing, {}, [](const MissingCopy& copy) {
    return std::tuple(!copy.required, copy.builds_before, copy.waiting_since);
  });
  Stepper stepper(input, limits, plan);
  if (input.short_device) stepper.EvictOneOn(*input.short_device);
  for (const MissingCopy& copy : plan.claims.missing) stepper.Start(copy);
  return plan;
}

}  // namespace rxhash::scheduler
