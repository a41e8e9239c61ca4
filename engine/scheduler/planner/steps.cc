// The key planner's last stage: the builds that can start now, and the evictions that make room for them.
#include "engine/scheduler/planner/planner.h"

namespace rxhash::scheduler {
namespace {

// A GPU builds many caches in the time of one, and each such build disturbs its batches. So keys are gathered, for
// these parts of a build's time: after a key first comes, and after the last build began for each one that is running.
constexpr double kGatherAfterArrival = 0.1;
constexpr double kGatherAfterBuild = 0.25;

class Stepper {
 public:
  Stepper(const PlanInput& input, KeyPlan& plan) : input_(input), plan_(plan) {
    for (const keys::Copy& copy : input.table.copies()) Survey(copy);
    // A GPU's cache that has served for its dataset goes first, and what work could still use goes last.
    std::ranges::stable_sort(unclaimed_, {}, [this](const keys::Copy* copy) {
      const Device& device = input_.devices[copy->type->device];
      const bool is_spent = !device.is_cpu && copy->type == &device.light && (*copy->key)[device.fast].ready();
      return std::tuple(!is_spent, copy->key->has_work, copy->key->last_used);
    });
    for (const std::shared_ptr<keys::Build>& build : input.table.builds()) {
      ++RunningCount(build->method, *build->type);
      if (build->required && !build->stop) NoteLoading(build->method, *build->type);
    }
  }

  // Evicts the first unclaimed copy that has memory on a device, and gives whether there was one.
  bool EvictOneOn(size_t device) {
    const auto found = FirstToEvict(device);
    if (found == unclaimed_.end()) return false;
    plan_.evictions.push_back(*found);
    coming_ += (*found)->size();
    unclaimed_.erase(found);
    return true;
  }

  void Start(const MissingCopy& missing) {
    const keys::Copy& copy = *missing.copy;
    const keys::Copy* source = copy.Source(missing.method);
    const bool has_source = source == nullptr || source->ready();
    if (missing.required && (has_source || IsCacheNearlyBuilt(copy))) NoteLoading(missing.method, *copy.type);
    if (!has_source || copy.phase != keys::Copy::Phase::kAbsent) return;
    auto order = std::ranges::find_if(plan_.builds, [&](const keys::BuildOrder& other) {
      return missing.method == keys::BuildMethod::kGpuCaches && other.method == missing.method &&
             other.type == copy.type && other.copies.front()->key->id.params == copy.key->id.params &&
             other.copies.size() < copy.type->info->cache_build.max_key_count;
    });
    if (order == plan_.builds.end() && !HasBuilder(copy, missing.method)) return;
    const keys::Copy* replaced = TakeCopyToReplace(copy);
    if (replaced == nullptr && !MakeRoom(copy.size(missing.method))) {
      awaiting_room_.insert(copy.type);
      return;
    }
    if (order == plan_.builds.end()) {
      order = plan_.builds.insert(order, {missing.method, copy.type, {}, missing.required, replaced});
      ++RunningCount(missing.method, *copy.type);
    }
    order->copies.push_back(&copy);
  }

  // Evicted copies free their memory a moment after the plan that evicts them. A GPU's build of caches waits for that,
  // or it would start with the few keys that fit at once, and the rest would have to gather for the next.
  void HoldBackPartialBuilds() {
    std::erase_if(plan_.builds, [&](const keys::BuildOrder& order) {
      return order.method == keys::BuildMethod::kGpuCaches && awaiting_room_.contains(order.type);
    });
  }

 private:
  void Survey(const keys::Copy& copy) {
    if (!copy.takes_memory()) return;
    // A device that has been taken out may never let go, so its copies are not counted.
    const bool is_counted = input_.devices[copy.type->device].Holds(copy.type->mode);
    if (is_counted) free_ -= copy.size();
    if (!copy.held()) return;
    if (!is_counted || (copy.key->released && !copy.key->has_work)) return plan_.evictions.push_back(&copy);
    coming_ -= copy.size();
    if (plan_.IntentOf(copy) != keys::Intent::kKept) unclaimed_.push_back(&copy);
  }

  // A device's builds of caches and its other builds do not wait for each other.
  size_t& RunningCount(keys::BuildMethod method, const keys::CopyType& type) {
    return running_counts_[{type.device,
                            method == keys::BuildMethod::kCpuCache || method == keys::BuildMethod::kGpuCaches}];
  }

  // Whether the cache for a GPU's dataset should be ready in less time than any batch takes.
  bool IsCacheNearlyBuilt(const keys::Copy& dataset) const {
    const Device& gpu = input_.devices[dataset.type->device];
    const keys::Build* build = (*dataset.key)[gpu.light].build;
    return build != nullptr && gpu.BuildSeconds(build->method, Mode::kLight) - ToSeconds(input_.now - build->start) <
                                   gpu.info.fast.min_batch_seconds;
  }

  void NoteLoading(keys::BuildMethod method, const keys::CopyType& type) {
    if (method != keys::BuildMethod::kGpuCaches) plan_.loading_gpus |= input_.devices[type.device].bit();
  }

  // New host memory is slow, so the CPU builds in an old copy's where it can: that of a key which its client has
  // passed, or the one that would be evicted first to make room. So a chain's history takes the memory of a few keys
  // only.
  const keys::Copy* TakeCopyToReplace(const keys::Copy& copy) {
    const size_t device = copy.type->device;
    if (!input_.devices[device].is_cpu) return nullptr;
    const auto can_give = [&](const keys::Copy* old) {
      return old->type == copy.type && old->ready() && old->user_count == 0;
    };
    auto found =
        std::ranges::find_if(unclaimed_, [&](const keys::Copy* old) { return can_give(old) && old->key->IsPassed(); });
    if (found == unclaimed_.end() && !Fits(copy.size(), coming_)) found = FirstToEvict(device);
    if (found == unclaimed_.end() || !can_give(*found)) return nullptr;
    const keys::Copy* old = *found;
    unclaimed_.erase(found);
    return old;
  }

  std::vector<const keys::Copy*>::iterator FirstToEvict(size_t device) {
    return std::ranges::find_if(unclaimed_, [&](const keys::Copy* copy) { return copy->size()[device] > 0; });
  }

  // Sets memory aside, evicting as needed, and gives whether it is free already.
  bool MakeRoom(const keys::Memory& size) {
    const bool is_free = Fits(size, free_);
    free_ -= size;
    coming_ -= size;
    for (size_t device = 0; device < size.size(); ++device) {
      for (bool has_more = size[device] > 0; has_more && coming_[device] < 0;) has_more = EvictOneOn(device);
    }
    return is_free;
  }

  bool IsGathering(const keys::Copy& copy) {
    constexpr keys::BuildMethod kMethod = keys::BuildMethod::kGpuCaches;
    const double seconds = input_.devices[copy.type->device].BuildSeconds(kMethod, Mode::kLight);
    Time end = copy.key->first_wanted + FromSeconds(kGatherAfterArrival * seconds);
    for (const std::shared_ptr<keys::Build>& build : input_.table.builds()) {
      if (build->method != kMethod || build->type != copy.type) continue;
      end = std::max(end, build->start + FromSeconds(kGatherAfterBuild * seconds * RunningCount(kMethod, *copy.type)));
    }
    if (input_.now < end) plan_.again = std::min(plan_.again, end);
    // Datasets give their caches' memory back one by one, and that too should be refilled together.
    return input_.now < end || RunningCount(keys::BuildMethod::kGpuDataset, *copy.type) > 0;
  }

  bool HasBuilder(const keys::Copy& copy, keys::BuildMethod method) {
    if (method == keys::BuildMethod::kGpuCaches && IsGathering(copy)) return false;
    // The CPU's dataset takes all its cores.
    const size_t on_cpu = method == keys::BuildMethod::kCpuCache ? input_.options.max_build_count : 1;
    return RunningCount(method, *copy.type) < (input_.devices[copy.type->device].is_cpu ? on_cpu : kMostGpuBuilds);
  }

  const PlanInput& input_;
  KeyPlan& plan_;
  keys::Memory free_ = input_.budget.capacity();    // Now,
  keys::Memory coming_ = input_.budget.capacity();  // and once the evicted copies have gone.
  std::vector<const keys::Copy*> unclaimed_;        // The first to go first.
  std::map<std::pair<size_t, bool>, size_t> running_counts_;
  std::unordered_set<const keys::CopyType*> awaiting_room_;
};

}  // namespace

void ChooseSteps(const PlanInput& input, KeyPlan& plan) {
  // Builders are divided like everything else: every client's next build comes before any client's next but one.
  std::ranges::stable_sort(plan.missing, {}, [](const MissingCopy& missing) {
    return std::tuple(!missing.required, missing.builds_before, missing.waiting_since);
  });
  Stepper stepper(input, plan);
  // The machine has less than the budget promised, so the retry is given the memory of something unused.
  if (input.short_device) stepper.EvictOneOn(*input.short_device);
  for (const MissingCopy& missing : plan.missing) stepper.Start(missing);
  stepper.HoldBackPartialBuilds();
}

}  // namespace rxhash::scheduler
