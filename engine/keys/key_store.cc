#include "engine/keys/key_store.h"

#include <algorithm>
#include <random>

#include "absl/strings/str_cat.h"
#include "engine/keys/threads.h"

namespace rxhash::keys {
namespace {

constexpr Duration kPlanInterval = std::chrono::milliseconds(100);
constexpr uint32_t kSpotCheckCount = 64;

std::vector<const DeviceInfo*> InfosOf(const std::vector<Backend*>& backends) {
  std::vector<const DeviceInfo*> infos;
  infos.reserve(backends.size());
  for (const Backend* backend : backends) infos.push_back(&backend->info());
  return infos;
}

// Compares both ends of a dataset, and a random item of each stretch between them, with the plain code's.
absl::Status SpotCheck(const DeviceKey& key, const randomx::Cache& cache) {
  constexpr uint32_t kStretch = randomx::kDatasetItemCount / kSpotCheckCount;
  std::minstd_rand random(std::random_device{}());
  std::vector<uint32_t> indices = {0, randomx::kDatasetItemCount - 1};
  for (uint32_t i = 0; i < kSpotCheckCount; ++i) indices.push_back(i * kStretch + random() % kStretch);
  const absl::StatusOr<std::vector<randomx::Item>> items = key.ReadItems(indices);
  if (!items.ok()) return items.status();
  for (size_t i = 0; i < indices.size(); ++i) {
    if (i >= items->size() || (*items)[i] != randomx::ComputeDatasetItem(cache, indices[i])) {
      return absl::DataLossError(absl::StrCat("item ", indices[i], " of a new dataset is wrong"));
    }
  }
  return absl::OkStatus();
}

// Whether an entry is more than a key on its way out.
bool IsListed(const Entry& entry) {
  const Slot& cache = entry.cache();
  return cache.required() || (!entry.released && !cache.leaving() && cache.phase != Slot::Phase::kAbsent);
}

}  // namespace

KeyStore::KeyStore(Config config)
    : config_(std::move(config)),
      table_(InfosOf(config_.backends), config_.host_bytes, config_.max_build_count),
      manager_([this] { Manage(); }) {}

KeyStore::~KeyStore() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    Poke();
  }
  manager_.join();
  helpers_.clear();
}

void KeyStore::Poke() {
  poked_ = true;
  wake_.notify_one();
}

void KeyStore::SetNeeds(const KeyId& id, std::span<const Need> needs) {
  const std::lock_guard lock(mutex_);
  if (std::ranges::max(needs) < Need::kBulk && table_.Find(id) == nullptr) return;
  const Time now = config_.clock->Now();
  Entry& entry = table_.FindOrAdd(id, now);
  for (Slot& slot : entry.forms()) {
    const Need need = needs[slot.form.index()];
    if (slot.need == need) continue;
    table_.Want(slot, now, [need](Slot& form) { form.need = need; });
    if (waiting_ || entry.released || slot.phase != Slot::Phase::kReady) Poke();
  }
}

absl::Status KeyStore::Prepare(const KeyId& id, std::span<const Form> forms, std::span<const Form> extras, bool pin) {
  const std::lock_guard lock(mutex_);
  if (absl::Status fit = table_.CheckFit(id, forms); !fit.ok()) return fit;
  const Time now = config_.clock->Now();
  Entry& entry = table_.FindOrAdd(id, now);
  entry.released = false;
  const auto request = [&](const Form& form, Need need, bool pinned) {
    Slot& slot = entry.forms()[form.index()];
    table_.Touch(slot, now);
    table_.Want(slot, now, [&](Slot& wanted) {
      if (wanted.phase != Slot::Phase::kReady) wanted.request = std::max(wanted.request, need);
      wanted.pinned |= pinned;
    });
  };
  for (const Form& form : forms) request(form, Need::kBulk, pin);
  for (const Form& form : extras) request(form, Need::kOptional, false);
  Poke();
  return absl::OkStatus();
}

size_t KeyStore::PreparationsAhead(const KeyId& id) {
  const std::lock_guard lock(mutex_);
  if (const Entry* known = table_.Find(id); known != nullptr && IsListed(*known)) return 0;
  return std::ranges::count_if(table_.entries(), [](const auto& item) {
    return item.second.cache().phase != Slot::Phase::kReady &&
           std::ranges::any_of(item.second.forms(), [](const Slot& form) { return form.request >= Need::kBulk; });
  });
}

bool KeyStore::Release(const KeyId& id) {
  const std::lock_guard lock(mutex_);
  Entry* entry = table_.Find(id);
  if (entry == nullptr || !IsListed(*entry)) return false;
  entry->released = true;
  for (Slot& slot : entry->forms()) {
    table_.Want(slot, config_.clock->Now(), [](Slot& form) {
      form.request = Need::kNone;
      form.pinned = false;
    });
  }
  table_.ForgetMisfits(config_.clock->Now());
  Poke();
  return true;
}

KeyStore::Lease KeyStore::Acquire(const KeyId& id, Form form, size_t hash_count) {
  const std::lock_guard lock(mutex_);
  Entry* entry = table_.Find(id);
  if (entry == nullptr || entry->forms()[form.index()].phase != Slot::Phase::kReady) return nullptr;
  Slot& slot = entry->forms()[form.index()];
  ++slot.lease_count;
  entry->hash_count += hash_count;
  table_.Touch(slot, config_.clock->Now());
  return {slot.key.get(), [this, &slot](const DeviceKey*) {
            const std::lock_guard release_lock(mutex_);
            if (--slot.lease_count == 0 && slot.phase == Slot::Phase::kClosing) Poke();
          }};
}

void KeyStore::Retire(size_t device) {
  const std::lock_guard lock(mutex_);
  table_.Retire(device, config_.clock->Now());
  Poke();
}

FormView KeyStore::ViewOf(const Slot& slot) const {
  const Slot& cache = slot.entry->cache();
  if (table_.retired(slot)) return {};
  if (cache.phase == Slot::Phase::kFailed) return {.state = State::kFailed, .error = cache.error};
  if (slot.phase == Slot::Phase::kFailed) return {.state = State::kFailed, .error = slot.error};
  if (slot.phase == Slot::Phase::kReady) return {.state = State::kReady};
  if (slot.phase == Slot::Phase::kBuilding && !slot.stop) return {.state = State::kBuilding};
  if (slot.want() == Need::kNone || !IsListed(*slot.entry)) return {};
  return {.state = State::kWaiting, .short_of_memory = slot.short_of_memory};
}

std::vector<FormView> KeyStore::View(const KeyId& id) {
  std::vector<FormView> views(2 * config_.backends.size());
  const std::lock_guard lock(mutex_);
  if (const Entry* entry = table_.Find(id)) {
    for (const Slot& slot : entry->forms()) views[slot.form.index()] = ViewOf(slot);
  }
  return views;
}

KeyInfo KeyStore::InfoOf(const Entry& entry) const {
  const Slot& cache = entry.cache();
  KeyInfo info = {.id = entry.id,
                  .error = cache.phase == Slot::Phase::kFailed ? cache.error : absl::OkStatus(),
                  .pinned = cache.pinned,
                  .host_bytes = cache.holds_memory() ? cache.cost.host_bytes : 0,
                  .hash_count = entry.hash_count,
                  .idle_seconds = ToSeconds(config_.clock->Now() - cache.last_used)};
  for (const Slot& slot : entry.forms()) {
    const FormView view = ViewOf(slot);
    if (!view.state || (slot.phase == Slot::Phase::kAbsent && slot.want() == Need::kNone)) continue;
    const KeyCost held = slot.holds_memory() ? slot.cost : KeyCost{};
    const double progress = view.state == State::kReady      ? 1.0
                            : view.state == State::kBuilding ? slot.progress.load()
                                                             : 0.0;
    info.forms.push_back({slot.device, slot.form.mode, *view.state, progress, slot.pinned, held.host_bytes,
                          held.device_bytes, view.error});
    info.host_bytes += held.host_bytes;
    info.error.Update(view.error);
  }
  const auto has = [&](State state) { return std::ranges::count(info.forms, state, &FormInfo::state) > 0; };
  info.state = has(State::kReady)      ? State::kReady
               : has(State::kBuilding) ? State::kBuilding
               : !info.error.ok()      ? State::kFailed
               : cache.holds_memory()  ? State::kBuilding
                                       : State::kWaiting;
  // A cache whose forms have been evicted, or were never made, is a moment's work from ready.
  if (info.forms.empty() && cache.phase == Slot::Phase::kReady) info.state = State::kReady;
  if (info.state != State::kFailed) info.error = absl::OkStatus();
  return info;
}

KeyInfo KeyStore::Describe(const KeyId& id) {
  const std::lock_guard lock(mutex_);
  const Entry* entry = table_.Find(id);
  return entry == nullptr ? KeyInfo{.id = id} : InfoOf(*entry);
}

std::vector<KeyInfo> KeyStore::List() {
  const std::lock_guard lock(mutex_);
  std::vector<KeyInfo> infos;
  for (const auto& [id, entry] : table_.entries()) {
    if (IsListed(entry)) infos.push_back(InfoOf(entry));
  }
  return infos;
}

std::vector<MemoryUse> KeyStore::Memory() {
  const std::lock_guard lock(mutex_);
  return table_.Memory();
}

std::optional<size_t> KeyStore::FindStalledDevice(Time now) {
  for (const auto& [id, entry] : table_.entries()) {
    for (const Slot& slot : entry.forms()) {
      if (slot.phase == Slot::Phase::kBuilding && slot.device->kind == DeviceKind::kGpu && !table_.retired(slot) &&
          ToSeconds(now - slot.since) > slot.cost.build_seconds + config_.stall_seconds) {
        return slot.form.device;
      }
    }
  }
  return std::nullopt;
}

void KeyStore::Manage() {
  SetUpThread("rx-keys");
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    poked_ = false;
    const Time now = config_.clock->Now();
    const std::optional<size_t> stalled = FindStalledDevice(now);
    if (stalled) table_.Retire(*stalled, now);
    const KeyTable::Plan plan = table_.MakePlan(now);
    const std::set<KeyId> changes = table_.TakeChanges();
    waiting_ = plan.waiting;
    lock.unlock();

    for (Slot* slot : plan.builds) Spawn(&KeyStore::Build, *slot);
    for (Slot* slot : plan.frees) Spawn(&KeyStore::Free, *slot);
    if (stalled) config_.on_fault(*stalled, absl::DeadlineExceededError("it stalled while loading a key"));
    for (const KeyId& id : changes) config_.on_change(id);
    helpers_.remove_if([](const Helper& helper) { return helper.done.load(); });

    lock.lock();
    const Time next = plan.waiting ? now + kPlanInterval : kNever;
    while (!poked_ && config_.clock->Now() < next) config_.clock->WaitUntil(wake_, lock, next);
  }
}

// A thread for each step, since a thread that has lowered its priority cannot raise it again.
void KeyStore::Spawn(void (KeyStore::*work)(Slot&), Slot& slot) {
  Helper& helper = helpers_.emplace_back();
  helper.thread = std::jthread([this, work, &slot, &helper] {
    (this->*work)(slot);
    helper.done = true;
  });
}

absl::StatusOr<std::unique_ptr<DeviceKey>> KeyStore::Load(Slot& slot,
                                                          const std::shared_ptr<const randomx::Cache>& cache) {
  if (cache == nullptr) return absl::CancelledError("the device was taken out");
  const BuildControl control = {.should_stop = [&] { return stopping_ || slot.stop; },
                                .on_progress = [&](double fraction) { slot.progress = fraction; }};
  absl::StatusOr<std::unique_ptr<DeviceKey>> key =
      config_.backends[slot.form.device]->LoadKey(cache, slot.form.mode, control);
  if (!key.ok() || slot.form.mode == Mode::kLight) return key;
  if (absl::Status checked = SpotCheck(**key, *cache); !checked.ok()) return checked;
  return key;
}

void KeyStore::Build(Slot& slot) {
  const bool is_cpu_dataset =
      slot.device != nullptr && slot.device->kind == DeviceKind::kCpu && slot.form.mode == Mode::kFast;
  SetUpThread("rx-build", is_cpu_dataset ? config_.dataset_niceness : 0);
  const KeyId& id = slot.entry->id;
  std::unique_lock lock(mutex_);
  absl::StatusOr<std::shared_ptr<const randomx::Cache>> cache = slot.entry->built_cache;
  lock.unlock();

  const Time start = config_.clock->Now();
  ++build_count_;
  absl::StatusOr<std::unique_ptr<DeviceKey>> key = nullptr;
  if (slot.device == nullptr) {
    cache = config_.build_cache(id.params, AsBytes(id.bytes));
  } else {
    key = Load(slot, *cache);
    cache = nullptr;
  }
  --build_count_;
  absl::Status status = cache.ok() ? key.status() : cache.status();
  if (config_.observer != nullptr) {
    config_.observer->OnBuild({id, slot.device, slot.form.mode, ToSeconds(config_.clock->Now() - start), status});
  }
  if (!cache.ok() || absl::IsResourceExhausted(status)) {
    status = absl::UnavailableError(status.message());
  } else if (!status.ok() && !(absl::IsCancelled(status) && (stopping_ || slot.stop))) {
    Retire(slot.form.device);
    config_.on_fault(slot.form.device, status);
  }

  lock.lock();
  if (status.ok() && slot.device == nullptr) slot.entry->built_cache = *std::move(cache);
  if (status.ok()) slot.key = *std::move(key);
  table_.EndBuild(slot, status, config_.clock->Now());
  Poke();
}

void KeyStore::Free(Slot& slot) {
  SetUpThread("rx-free");
  std::unique_lock lock(mutex_);
  std::unique_ptr<DeviceKey> key = std::move(slot.key);
  std::shared_ptr<const randomx::Cache> cache = slot.device == nullptr ? std::move(slot.entry->built_cache) : nullptr;
  lock.unlock();

  key.reset();
  cache.reset();
  if (config_.observer != nullptr) config_.observer->OnEviction({slot.entry->id, slot.device, slot.form.mode});

  lock.lock();
  table_.EndFree(slot, config_.clock->Now());
  Poke();
}

}  // namespace rxhash::keys
