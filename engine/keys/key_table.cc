#include "engine/keys/key_table.h"

#include <algorithm>

namespace rxhash::keys {
namespace {

using Phase = Copy::Phase;

// After a failed build. Long enough that clients who retry at once do not keep the allocator busy.
constexpr Duration kRetryPause = std::chrono::seconds(1);

// A key's turn is twice as long as its builds took, so that keys which take turns spend most of the time hashing.
constexpr int kTurnsPerBuild = 2;
constexpr Duration kShortestTurn = std::chrono::seconds(1);

// Absent if the copy is neither held nor wanted.
std::optional<State> StateOf(const Copy& copy) {
  if (copy.ready()) return State::kReady;
  if (copy.held()) return State::kBuilding;
  if (copy.failed()) return State::kFailed;
  return copy.intent >= Intent::kNoRoom ? std::optional(State::kWaiting) : std::nullopt;
}

bool IsShared(const CopyType& type) { return type.mode == Mode::kFast && type.info->shares_datasets; }

}  // namespace

Copy* Copy::Source(BuildMethod method) const {
  if (method == BuildMethod::kLoad) return key->cpu_cache;
  return method == BuildMethod::kGpuDataset ? &key->copies[type->index - 1] : nullptr;
}

void Copy::Free(KeyObserver& observer) {
  device_key.reset();
  cache.reset();
  observer.OnEviction({key->id, type->event_device(), type->mode});
}

bool Key::IsListed() const {
  return std::ranges::any_of(copies, [](const Copy& copy) { return StateOf(copy).has_value(); });
}

KeyTable::KeyTable(std::span<const DeviceInfo* const> devices, size_t host_bytes)
    : cpu_(std::ranges::find(devices, DeviceKind::kCpu, &DeviceInfo::kind) - devices.begin()), budget_(devices.size()) {
  for (size_t device = 0; device < devices.size(); ++device) {
    budget_[device] = std::min<size_t>(device == cpu_ ? host_bytes : devices[device]->key_memory_bytes, INT64_MAX);
    for (const Mode mode : {Mode::kLight, Mode::kFast}) {
      const Memory none(devices.size());
      CopyType& type = types_.emplace_back(types_.size(), device, devices[device], mode, none, none);
      const KeyCost& cost = type.info->in(mode).key_cost;
      for (size_t gpu = 0; gpu < devices.size(); ++gpu) {
        if (gpu != device && !(IsShared(type) && devices[gpu]->shares_datasets)) continue;
        type.loading_size[gpu] = cost.device_bytes;
        type.size[gpu] = cost.device_bytes - cost.transient_bytes;
      }
      // The code that comes with the CPU's cache is left out, so that a budget of three caches holds three keys.
      type.size[cpu_] = type.loading_size[cpu_] = type.is_cpu_cache() ? randomx::kCacheSize : cost.host_bytes;
    }
  }
}

const CopyType& KeyTable::copy_type(size_t device, Mode mode) const {
  const CopyType& own = types_[2 * device + static_cast<size_t>(mode)];
  return IsShared(own) ? *std::ranges::find_if(types_, IsShared) : own;
}

Key* KeyTable::Find(const KeyId& id) {
  const auto found = keys_.find(id);
  return found == keys_.end() ? nullptr : &found->second;
}

Key& KeyTable::FindOrAdd(const KeyId& id, const std::string& queue_name, Time now) {
  if (Key* known = Find(id)) return *known;
  Key& key = keys_[id] = {.id = id, .queue_name = queue_name, .first_wanted = now, .last_used = now};
  for (const CopyType& type : types_) key.copies.push_back({&key, &type});
  key.cpu_cache = &key[copy_type(cpu_, Mode::kLight)];
  return key;
}

std::shared_ptr<Build> KeyTable::StartBuild(const BuildOrder& order, Time now) {
  const std::shared_ptr<Build> build = builds_.emplace_back(std::make_shared<Build>(order, now));
  if (const Copy* replaced = std::exchange(build->replaced, nullptr)) {
    Copy& old = (*replaced->key)[*order.type];
    build->old = {old.key->id, std::move(old.device_key), std::move(old.cache)};
    old.phase = Phase::kAbsent;
  }
  for (const Copy* ordered : order.copies) {
    Key& key = *ordered->key;
    Copy& copy = key[*order.type];
    Copy* source = copy.Source(order.method);
    copy.phase = Phase::kBuilding;
    copy.build = build.get();
    copy.from_cpu_cache = source != nullptr ? source->from_cpu_cache : order.method == BuildMethod::kCpuCache;
    if (order.required) key.turn_end = kNever;
    if (order.method == BuildMethod::kGpuDataset) build->sources.push_back(source);
    if (source != nullptr && key.cpu_cache->ready()) {
      build->cache = build->sources.emplace_back(key.cpu_cache)->cache;
    }
  }
  for (Copy* source : build->sources) ++source->user_count;
  return build;
}

void KeyTable::EndBuild(Build& build, Time now) {
  for (Copy* source : build.sources) --source->user_count;
  for (size_t i = 0; i < build.copies.size(); ++i) {
    Key& key = *build.copies[i]->key;
    Copy& copy = key[*build.type];
    if (build.required) {
      key.last_build = now;
      key.turn_end = now + std::max(kShortestTurn, kTurnsPerBuild * (now - build.start));
    }
    copy.build = nullptr;
    copy.suggested = false;
    if (!build.status.ok()) {
      copy.phase = absl::IsCancelled(build.status) ? Phase::kAbsent : Phase::kFailed;
      copy.error = absl::UnavailableError(build.status.message());
      copy.retry_time = now + std::max(kRetryPause, now - build.start);
      continue;
    }
    copy.phase = Phase::kReady;
    copy.device_key = std::move(build.results.at(i));
    copy.cache = std::move(build.cache);
    copy.light_hash_count = 0;
    copy.reported_reason.reset();
    key.last_used = now;
  }
  builds_.remove_if([&](const std::shared_ptr<Build>& listed) { return listed.get() == &build; });
  for (const std::shared_ptr<Build>& other : builds_) other->company += other->type == build.type ? 1 : 0;
}

void KeyTable::Sweep(Time now) {
  for (Copy& copy : copies()) {
    if (copy.failed() && copy.retry_time <= now) copy.phase = Phase::kAbsent;
  }
  std::erase_if(keys_, [now](const auto& entry) {
    const Key& key = entry.second;
    // A key that was used is remembered for a while, to see whether work comes back for it.
    bool stays = key.has_work || (key.hash_count > 0 && key.IsRecent(now));
    for (const Copy& copy : key.copies) {
      stays |= copy.phase != Phase::kAbsent || copy.pinned(now) || (copy.suggested && key.IsRecent(now));
    }
    return !stays;
  });
}

KeyInfo KeyTable::Describe(const KeyId& id, Time now) const {
  if (!keys_.contains(id)) return {.id = id};
  const Key& key = keys_.at(id);
  const Time pin_end = std::ranges::max_element(key.copies, {}, &Copy::pinned_until)->pinned_until;
  KeyInfo info = {
      .id = id, .pinned = now < pin_end, .hash_count = key.hash_count, .idle_seconds = ToSeconds(now - key.last_used)};
  if (info.pinned && pin_end != kNever) info.pin_seconds_left = ToSeconds(pin_end - now);
  for (const CopyType& place : types_) {
    const Copy& copy = key[copy_type(place.device, place.mode)];
    const std::optional<State> state = StateOf(copy);
    if (!state) continue;
    const size_t host_bytes = copy.held() && copy.type == &place ? copy.size()[cpu_] : 0;
    const size_t device_bytes = copy.held() && place.device != cpu_ ? copy.size()[place.device] : 0;
    const double progress = copy.ready() ? 1.0 : copy.held() ? copy.build->progress.load() : 0.0;
    info.copies.push_back({place.info, place.mode, *state, progress, now < copy.pinned_until, host_bytes, device_bytes,
                           copy.failed() ? copy.error : absl::OkStatus()});
    info.host_bytes += host_bytes;
  }
  for (const State state : {State::kFailed, State::kBuilding, State::kReady}) {
    const auto found = std::ranges::find(info.copies, state, &CopyInfo::state);
    if (found == info.copies.end()) continue;
    info.state = state;
    info.error = found->error;
  }
  return info;
}

std::vector<KeyInfo> KeyTable::List(Time now) const {
  std::vector<KeyInfo> infos;
  for (const auto& [id, key] : keys_) {
    if (key.IsListed()) infos.push_back(Describe(id, now));
  }
  return infos;
}

MemoryUse KeyTable::MemoryOf(size_t device) const {
  MemoryUse use = {.budget_bytes = static_cast<size_t>(budget_[device])};
  for (const Copy& copy : copies()) {
    size_t& bytes = copy.type->mode == Mode::kFast ? use.dataset_bytes : use.cache_bytes;
    if (copy.takes_memory()) bytes += copy.size()[device];
  }
  return use;
}

absl::Status KeyTable::CheckInvariants() const {
  size_t building_count = 0;
  for (const Copy& copy : copies()) {
    RXHASH_INVARIANT((copy.build != nullptr) == (copy.phase == Phase::kBuilding));
    RXHASH_INVARIANT(copy.user_count == 0 || copy.ready() || copy.phase == Phase::kEvicted);
    // Another thread empties a copy that is being freed.
    if (copy.phase == Phase::kFreeing) continue;
    RXHASH_INVARIANT((copy.device_key != nullptr) == (copy.ready() || copy.phase == Phase::kEvicted));
    building_count += copy.build != nullptr ? 1 : 0;
  }
  for (const std::shared_ptr<Build>& build : builds_) {
    for (const Copy* copy : build->copies) RXHASH_INVARIANT(copy->build == build.get());
    building_count -= build->copies.size();
  }
  RXHASH_INVARIANT(building_count == 0);
  return absl::OkStatus();
}

}  // namespace rxhash::keys
