#include "engine/keys/key_table.h"

#include <algorithm>
#include <tuple>

#include "absl/strings/str_format.h"

namespace rxhash::keys {
namespace {

using namespace std::chrono_literals;
using Phase = Slot::Phase;

constexpr size_t kHostPool = 0;
constexpr KeyCost kCacheCost = {.host_bytes = randomx::kCacheSize, .build_seconds = 1.0};
constexpr double kLongUnusedSeconds = 10.0;

// A driver may come on top of the host's budget by this part of it. Beyond that it takes the place of caches, but never
// of pinned keys or of the two that are live at a key change.
constexpr size_t kExcessDivisor = 10;
constexpr size_t kLiveKeyCount = 2;

// A slot's place in line. The less needed start further back, and so get to the front in time.
Time Due(const Slot& slot) {
  const Need want = slot.want();
  return slot.since + (want == Need::kUrgent ? 0s : want == Need::kBulk ? 10s : 60s);
}

// Keys for shares go before all others, however long those have waited, for this many caches in a row.
constexpr size_t kMostUrgentInARow = 3;

// Builds of different kinds do not wait for each other.
enum class BuildKind { kOneCore, kAllCores, kInstant };

BuildKind KindOfBuild(const Slot& slot) {
  if (slot.device == nullptr || slot.device->kind == DeviceKind::kGpu) return BuildKind::kOneCore;
  return slot.form.mode == Mode::kFast ? BuildKind::kAllCores : BuildKind::kInstant;
}

// The CPU's light form is the cache and a little code. Leaving the code out lets a budget of three caches hold three
// keys.
KeyCost CostOf(const DeviceInfo& device, Mode mode) {
  return device.kind == DeviceKind::kCpu && mode == Mode::kLight ? KeyCost{} : device.in(mode).key_cost;
}

// What goes when `slot` is evicted: a form goes alone, and a cache takes its forms with it.
std::span<Slot> Unit(Slot& slot) { return slot.device == nullptr ? std::span(slot.entry->slots) : std::span(&slot, 1); }

double RebuildSeconds(Slot& slot) {
  double seconds = 0.0;
  for (const Slot& part : Unit(slot)) seconds += part.holds_memory() ? part.cost.build_seconds : 0.0;
  return seconds;
}

// Whether a slot that work requires has been held for long enough to have been worth building.
bool HasHadItsTurn(Slot& slot, Duration patience, Time now) {
  const Duration turn = std::max(patience, FromSeconds(RebuildSeconds(slot)));
  return std::ranges::none_of(Unit(slot), [&](const Slot& part) {
    return part.required() &&
           (part.phase == Phase::kBuilding || (part.phase == Phase::kReady && now - part.since < turn));
  });
}

}  // namespace

KeyTable::KeyTable(std::vector<const DeviceInfo*> devices, size_t host_bytes, size_t max_build_count)
    : devices_(std::move(devices)), max_build_count_(max_build_count), pools_{{.budget = host_bytes}} {
  for (const DeviceInfo* device : devices_) pools_.push_back({.budget = device->key_memory_bytes});
}

Entry* KeyTable::Find(const KeyId& id) {
  const auto found = entries_.find(id);
  return found == entries_.end() ? nullptr : &found->second;
}

Entry& KeyTable::FindOrAdd(const KeyId& id, Time now) {
  const auto [position, added] = entries_.try_emplace(id);
  Entry& entry = position->second;
  if (!added) return entry;
  entry.id = id;
  entry.order = next_order_++;
  entry.slots = std::vector<Slot>(1 + 2 * devices_.size());
  for (Slot& slot : entry.slots) {
    slot.entry = &entry;
    slot.since = slot.last_used = now;
  }
  entry.cache().cost = kCacheCost;
  for (size_t i = 0; Slot & slot : entry.forms()) {
    slot.form = Form::At(i++);
    slot.device = devices_[slot.form.device];
    slot.cost = CostOf(*slot.device, slot.form.mode);
  }
  return entry;
}

void KeyTable::Want(Slot& slot, Time now, const std::function<void(Slot&)>& change) {
  const auto apply = [now](Slot& target, const auto& edit) {
    const bool was_in_line = target.want() != Need::kNone;
    edit(target);
    if (!was_in_line && target.phase == Phase::kAbsent) target.since = now;
  };
  apply(slot, change);
  apply(slot.entry->cache(), [this](Slot& cache) {
    cache.need = Need::kNone;
    cache.pinned = false;
    for (const Slot& form : cache.entry->forms()) {
      if (retired(form) || !form.required()) continue;
      cache.need = std::max(cache.need, form.want());
      cache.pinned |= form.pinned;
    }
  });
}

void KeyTable::Touch(Slot& slot, Time now) {
  slot.last_used = slot.entry->cache().last_used = now;
  slot.entry->order = next_order_++;
}

size_t KeyTable::BytesIn(size_t pool, const Slot& slot) {
  if (pool == kHostPool) return slot.cost.host_bytes;
  return slot.device != nullptr && pool == 1 + slot.form.device ? slot.cost.device_bytes : 0;
}

absl::Status KeyTable::CheckFit(const KeyId& id, std::span<const Form> forms) const {
  std::vector<size_t> wanted(pools_.size());
  wanted[kHostPool] = kCacheCost.host_bytes;
  for (const Form& form : forms) {
    const KeyCost cost = CostOf(*devices_[form.device], form.mode);
    wanted[kHostPool] += cost.host_bytes;
    wanted[1 + form.device] += cost.device_bytes;
  }
  const auto is_counted = [&](const Slot& slot) {
    const auto is_it = [&](const Form& form) { return form.index() == slot.form.index(); };
    return slot.entry->id == id && (slot.device == nullptr || std::ranges::any_of(forms, is_it));
  };
  for (size_t pool = 0; pool < pools_.size(); ++pool) {
    size_t pinned = 0;
    for (const auto& [other, entry] : entries_) {
      if (!entry.cache().pinned) continue;
      for (const Slot& slot : entry.slots) pinned += slot.pinned && !is_counted(slot) ? BytesIn(pool, slot) : 0;
    }
    if (wanted[pool] + pinned <= pools_[pool].budget) continue;
    return absl::ResourceExhaustedError(
        absl::StrFormat("the key needs %d MiB of %s memory, where the budget is %d MiB and pinned keys hold %d MiB",
                        (wanted[pool] + (1 << 20) - 1) >> 20, pool == kHostPool ? "host" : devices_[pool - 1]->name,
                        pools_[pool].budget >> 20, pinned >> 20));
  }
  return absl::OkStatus();
}

void KeyTable::ForgetMisfits(Time now) {
  for (auto& [id, entry] : entries_) {
    for (Slot& slot : entry.slots) {
      if (slot.phase == Phase::kFailed && absl::IsResourceExhausted(slot.error)) Enter(slot, Phase::kAbsent, now);
    }
  }
}

void KeyTable::Enter(Slot& slot, Phase phase, Time now) {
  const bool held = slot.holds_memory();
  slot.phase = phase;
  slot.since = now;
  slot.short_of_memory = false;
  if (phase == Phase::kBuilding) {
    building_.insert(&slot);
  } else {
    building_.erase(&slot);
  }
  for (size_t pool = 0; pool < pools_.size() && held != slot.holds_memory(); ++pool) {
    const size_t bytes = BytesIn(pool, slot);
    pools_[pool].used = held ? pools_[pool].used - bytes : pools_[pool].used + bytes;
    if (!held && bytes > 0) pools_[pool].last_admission = now;
  }
  changes_.insert(slot.entry->id);
}

void KeyTable::Close(Slot& slot, Time now) {
  for (Slot& part : Unit(slot)) {
    if (part.phase == Phase::kReady) Enter(part, Phase::kClosing, now);
    if (part.phase == Phase::kBuilding) part.stop = true;
    if (part.phase == Phase::kAbsent) part.since = now;
    if (part.request == Need::kOptional) part.request = Need::kNone;
  }
}

void KeyTable::Sweep(Entry& entry, Time now, Plan& plan) {
  if (entry.released && !entry.cache().required()) {
    entry.released = false;
    Close(entry.cache(), now);
  }
  // A device that has been taken out may never let go, and must not keep the cache.
  const bool has_forms =
      std::ranges::any_of(entry.forms(), [this](const Slot& form) { return form.holds_memory() && !retired(form); });
  for (Slot& slot : entry.slots) {
    if (slot.phase == Phase::kClosing && slot.lease_count == 0 && (slot.device != nullptr || !has_forms)) {
      Enter(slot, Phase::kFreeing, now);
      plan.frees.push_back(&slot);
    }
    if (slot.phase != Phase::kFailed) continue;
    plan.waiting = true;
    if (ToSeconds(now - slot.since) >= std::max(1.0, slot.cost.build_seconds)) Enter(slot, Phase::kAbsent, now);
  }
}

std::vector<Slot*> KeyTable::Line() {
  std::vector<Slot*> line;
  for (auto& [id, entry] : entries_) {
    for (Slot& slot : entry.slots) {
      if (slot.phase != Phase::kAbsent || slot.want() == Need::kNone || retired(slot)) continue;
      if (slot.device == nullptr || entry.cache().phase == Phase::kReady) line.push_back(&slot);
    }
  }
  // A key's light form, which is quick, goes before its dataset.
  std::ranges::sort(line, {}, [this](const Slot* s) {
    const bool goes_first = s->want() == Need::kUrgent && urgent_streak_ < kMostUrgentInARow;
    return std::tuple(!goes_first, Due(*s), s->entry->order, s->form.index());
  });
  return line;
}

bool KeyTable::HasBuilder(const Slot& slot) const {
  const BuildKind kind = KindOfBuild(slot);
  const size_t running = std::ranges::count_if(
      building_, [&](const Slot* other) { return KindOfBuild(*other) == kind && !retired(*other); });
  return kind == BuildKind::kInstant || running < (kind == BuildKind::kAllCores ? 1 : max_build_count_);
}

// What `slot` may evict from a pool, the first to go first.
std::vector<Slot*> KeyTable::Victims(size_t pool, const Slot& slot, Time now) {
  const Duration patience = slot.want() == Need::kUrgent ? kUrgentPatience : kBulkPatience;
  const bool out_of_patience = now - std::max(slot.since, pools_[pool].last_admission) >= patience;
  const auto may_evict = [&](Slot& victim) {
    if (slot.required()) return !victim.required() || (out_of_patience && HasHadItsTurn(victim, patience, now));
    return !victim.required() && victim.entry->order < slot.entry->order &&
           ToSeconds(now - victim.last_used) >= std::max(kLongUnusedSeconds, slot.cost.build_seconds);
  };
  std::vector<Slot*> victims;
  for (auto& [id, entry] : entries_) {
    for (Slot& victim : entry.slots) {
      if (!victim.holds_memory() || victim.leaving() || victim.pinned || BytesIn(pool, victim) == 0) continue;
      // Of its own key, a slot may evict only what nothing requires.
      if (&entry == slot.entry && (victim.device == nullptr || victim.required())) continue;
      if (may_evict(victim)) victims.push_back(&victim);
    }
  }
  // The longer it has lain unused and the less it costs to build again, the sooner it goes.
  std::ranges::sort(victims, {}, [now](Slot* victim) {
    const double staleness = (ToSeconds(now - victim->last_used) + 1e-3) / (RebuildSeconds(*victim) + 1e-3);
    return std::tuple(victim->required(), -staleness, victim->entry->order);
  });
  return victims;
}

// Evicts until `bytes` of a pool are spare, or evicts nothing and gives false.
bool KeyTable::Reclaim(size_t pool, const Slot& slot, size_t bytes, Time now) {
  std::set<Slot*> going;
  size_t spare = pools_[pool].spare;
  for (Slot* victim : spare < bytes ? Victims(pool, slot, now) : std::vector<Slot*>()) {
    if (spare >= bytes) break;
    for (Slot& part : Unit(*victim)) {
      if (part.holds_memory() && !part.leaving() && going.insert(&part).second) spare += BytesIn(pool, part);
    }
  }
  if (spare < bytes) return false;
  for (Slot* part : going) {
    Close(*part, now);
    for (size_t p = 0; p < pools_.size(); ++p) pools_[p].spare += BytesIn(p, *part);
  }
  return true;
}

// How much of the host's budget a new cache leaves free for a GPU's driver, whose memory is no part of any key.
size_t KeyTable::DriverRoom() const {
  const size_t budget = pools_[kHostPool].budget;
  size_t driver = 0;
  for (const DeviceInfo* device : devices_) driver = std::max(driver, device->driver_bytes);
  if (driver <= budget / kExcessDivisor) return 0;
  size_t promised = kLiveKeyCount * kCacheCost.host_bytes;
  for (const auto& [id, entry] : entries_) {
    for (const Slot& slot : entry.slots) promised += slot.pinned ? slot.cost.host_bytes : 0;
  }
  return std::min(driver - budget / kExcessDivisor, budget - std::min(budget, promised));
}

// Whether the slot's memory is free now. If not, starts to free it where that is allowed.
bool KeyTable::FindMemory(Slot& slot, size_t driver_room, Time now) {
  bool free_now = true;
  bool coming = true;
  for (size_t index = 0; index < pools_.size(); ++index) {
    Pool& pool = pools_[index];
    const size_t bytes = BytesIn(index, slot);
    if (bytes == 0) continue;
    const size_t room = bytes + (slot.device == nullptr ? driver_room : 0);
    if (pool.has_waiter || !Reclaim(index, slot, room, now)) {
      coming = false;
      pool.has_waiter |= slot.required();
      continue;
    }
    pool.spare -= bytes;
    free_now &= pool.used + room <= pool.budget;
  }
  if (std::exchange(slot.short_of_memory, !coming) == coming) changes_.insert(slot.entry->id);
  return coming && free_now;
}

KeyTable::Plan KeyTable::MakePlan(Time now) {
  Plan plan;
  for (auto& [id, entry] : entries_) Sweep(entry, now, plan);
  for (size_t index = 0; index < pools_.size(); ++index) {
    Pool& pool = pools_[index];
    pool.has_waiter = false;
    pool.spare = pool.budget - pool.used;
    for (auto& [id, entry] : entries_) {
      for (const Slot& slot : entry.slots) pool.spare += slot.leaving() && !retired(slot) ? BytesIn(index, slot) : 0;
    }
  }
  const size_t driver_room = DriverRoom();
  for (Slot* slot : Line()) {
    plan.waiting = true;
    // An earlier slot may have evicted this one's cache.
    if (!HasBuilder(*slot) || (slot->device != nullptr && slot->entry->cache().phase != Phase::kReady)) continue;
    if (FindMemory(*slot, driver_room, now)) {
      if (slot->device == nullptr) urgent_streak_ = slot->want() == Need::kUrgent ? urgent_streak_ + 1 : 0;
      slot->progress = 0.0;
      Enter(*slot, Phase::kBuilding, now);
      plan.builds.push_back(slot);
    } else if (slot->short_of_memory && slot->required()) {
      const absl::Status fit = CheckFit(slot->entry->id, std::span(&slot->form, slot->device == nullptr ? 0 : 1));
      if (!fit.ok()) EndBuild(*slot, fit, now);
    }
  }
  for (auto& [id, entry] : entries_) Sweep(entry, now, plan);
  std::erase_if(entries_, [](const auto& item) {
    return !item.second.cache().required() &&
           std::ranges::all_of(item.second.slots, [](const Slot& slot) { return slot.phase == Phase::kAbsent; });
  });
  plan.waiting |= !building_.empty();
  return plan;
}

void KeyTable::EndBuild(Slot& slot, const absl::Status& status, Time now) {
  if (slot.stop.exchange(false)) {
    Enter(slot, status.ok() ? Phase::kClosing : Phase::kAbsent, now);
    return;
  }
  slot.error = status;
  Enter(slot, status.ok() ? Phase::kReady : Phase::kFailed, now);
  if (status.ok()) slot.last_used = slot.entry->cache().last_used = now;
  for (Slot& part : status.ok() ? std::span(&slot, 1) : Unit(slot)) {
    if (part.device != nullptr) Want(part, now, [](Slot& form) { form.request = Need::kNone; });
  }
  if (!absl::IsUnavailable(status) || !slot.required()) return;
  // The machine has less than the budget promised. Give a retry the memory of something unused.
  const std::vector<Slot*> victims = Victims(slot.cost.device_bytes > 0 ? 1 + slot.form.device : kHostPool, slot, now);
  if (!victims.empty()) Close(*victims.front(), now);
}

void KeyTable::EndFree(Slot& slot, Time now) { Enter(slot, Phase::kAbsent, now); }

void KeyTable::Retire(size_t device, Time now) {
  pools_[1 + device].retired = true;
  for (auto& [id, entry] : entries_) {
    for (Slot& slot : entry.forms().subspan(Form{device, Mode::kLight}.index(), 2)) {
      Want(slot, now, [](Slot& form) {
        form.need = form.request = Need::kNone;
        form.pinned = false;
      });
      Close(slot, now);
    }
    changes_.insert(id);
  }
}

std::vector<MemoryUse> KeyTable::Memory() const {
  std::vector<MemoryUse> uses;
  for (size_t pool = 0; pool < pools_.size(); ++pool) {
    MemoryUse& use = uses.emplace_back(MemoryUse{.budget_bytes = pools_[pool].budget});
    for (const auto& [id, entry] : entries_) {
      for (const Slot& slot : entry.slots) {
        if (!slot.holds_memory()) continue;
        (slot.form.mode == Mode::kFast ? use.dataset_bytes : use.cache_bytes) += BytesIn(pool, slot);
      }
    }
  }
  return uses;
}

}  // namespace rxhash::keys
