#include "engine/scheduler/planner/budget.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace rxhash::scheduler {
namespace {

// A GPU's driver may come on top of the budget for host memory by this part of it. Beyond that it takes the place of
// caches, but never of pinned keys or of the two that are live at a key change.
constexpr int64_t kDriverAllowanceDivisor = 10;
constexpr int64_t kKeyChangeBytes = 2 * randomx::kCacheSize;

constexpr char kCannotPrepare[] = "could not prepare the key: ";

}  // namespace

KeyBudget::KeyBudget(const keys::KeyTable& table, const Devices& devices, Time now)
    : table_(table), devices_(devices), now_(now), capacity_(table.budget()), pinned_(devices.size()) {
  for (const keys::Copy& copy : table.copies()) {
    if (copy.pinned(now)) pinned_ += copy.type->size;
  }
  // A budget with room for a dataset is so large that the driver is all but within its allowance.
  if (devices.cpu().Offers(Mode::kFast)) return;
  const size_t cpu = devices.cpu().index;
  const int64_t budget = capacity_[cpu];
  for (const Device& gpu : devices) {
    const int64_t excess = static_cast<int64_t>(gpu.info.driver_bytes) - budget / kDriverAllowanceDivisor;
    const int64_t least = pinned_[cpu] + kKeyChangeBytes + gpu.fast.size[cpu];
    capacity_[cpu] = std::min(capacity_[cpu], std::max(budget - excess, least));
  }
}

absl::Status KeyBudget::CheckFit(std::span<const keys::Copy* const> copies) const {
  for (const Device& device : devices_) {
    const int64_t budget = table_.budget()[device.index];
    int64_t wanted = 0;
    int64_t pinned = pinned_[device.index];
    for (const keys::Copy* copy : copies) {
      wanted += copy->type->loading_size[device.index];
      pinned -= copy->pinned(now_) ? copy->type->size[device.index] : 0;
    }
    if (wanted + pinned <= budget) continue;
    return Error(
        Reason::kKeyDoesNotFit,
        absl::StrFormat("%sthe key needs %d MiB of %s memory, where the budget is %d MiB and pinned keys hold %d MiB",
                        kCannotPrepare, (wanted + (1 << 20) - 1) >> 20, device.is_cpu ? "host" : device.info.name,
                        budget >> 20, pinned >> 20));
  }
  return absl::OkStatus();
}

absl::Status KeyBudget::Obstacle(const keys::Copy& copy) const {
  if (copy.held()) return absl::OkStatus();
  if (copy.failed()) return Error(Reason::kOutOfMemory, absl::StrCat(kCannotPrepare, copy.error.message()));
  const keys::Key& key = *copy.key;
  const Device& device = devices_[copy.type->device];
  if (&copy == key.cpu_cache || (device.builds_caches() && !key[device.light].failed())) return CheckFit({{&copy}});
  return key.cpu_cache->failed() ? Obstacle(*key.cpu_cache) : CheckFit({{&copy, key.cpu_cache}});
}

absl::StatusOr<Route> KeyBudget::Narrow(const keys::Key& key, const Route& route) const {
  Route narrow = {route.algorithm, route.purpose, route.mode};
  absl::Status error;
  for (const Device& device : devices_) {
    for (const Mode mode : {Mode::kLight, Mode::kFast}) {
      if (!device.Takes(route) || !route.Allows(mode) || !device.Offers(mode)) continue;
      // The CPU builds no dataset just because it cannot have the cache alone.
      if (device.is_cpu && mode == Mode::kFast && !route.mode && !key[device.fast].ready()) continue;
      const absl::Status obstacle = Obstacle(key[device.copy_type(mode)]);
      narrow.devices |= obstacle.ok() ? device.bit() : 0;
      error.Update(obstacle);
    }
  }
  if (narrow.devices != 0) return narrow;
  return error.ok() ? devices_.CheckRoute(route) : error;
}

}  // namespace rxhash::scheduler
