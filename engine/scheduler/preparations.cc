#include "engine/scheduler/preparations.h"

#include "absl/strings/str_cat.h"
#include "engine/scheduler/queue.h"

namespace rxhash::scheduler {
namespace {

std::string LineOf(const std::string& client) { return "keys " + client; }

}  // namespace

// The host's cache is always among them: the host serves from it meanwhile, or checks what a card does.
absl::StatusOr<std::vector<keys::Form>> Preparations::FormsFor(const KeyRequest& request) const {
  const absl::StatusOr<Route> route = devices_.RouteFor(request.mode, request.device);
  if (!route.ok()) return route.status();
  if (absl::Status serving = devices_.CheckInService(*route); !serving.ok()) return serving;
  std::vector<keys::Form> forms = {table_.host_cache()};
  for (const Device& device : devices_) {
    const keys::Form form =
        device.form(request.mode.value_or(device.Offers(Mode::kLight) ? Mode::kLight : Mode::kFast));
    if (device.Takes(*route) && form != forms.front()) forms.push_back(form);
  }
  return forms;
}

// So that a busy pool's next key is fast from its first share.
void Preparations::SuggestDatasets(const KeyRequest& request, keys::Key& key) const {
  for (const Device& device : devices_) {
    if (request.mode || !device.takes_requests || request.device.value_or(device.info.kind) != device.info.kind)
      continue;
    keys::Copy& dataset = key[device.form(Mode::kFast)];
    const bool is_usual = options_.mode == ModePolicy::kFast || table_.MemoryOf(device.index).dataset_bytes > 0;
    dataset.suggested |= is_usual && !dataset.held();
  }
}

absl::Status Preparations::Add(const KeyRequest& request, uint64_t id, Time deadline, KeyCallback& done, Time now) {
  absl::StatusOr<std::vector<keys::Form>> forms = FormsFor(request);
  if (!forms.ok()) return forms.status();
  const bool is_in_hand = std::ranges::any_of(preparations_, [&](const Preparation& other) {
    return other.key == request.id && other.forms == *forms && other.client == request.client;
  });
  const keys::Key* known = table_.Find(request.id);
  const size_t room = is_in_hand || (known != nullptr && keys::KeyTable::IsListed(*known)) ? 0 : 1;
  if (!room_.Admits(request.client, room)) {
    return Error(Reason::kQueueFull, absl::StrCat(room_.total(), " keys are being prepared, which is the limit"));
  }
  if (absl::Status fit = table_.CheckFit(request.id, *forms, now); !fit.ok()) return KeyError(fit);

  keys::Key& key = table_.FindOrAdd(request.id, LineOf(request.client), now);
  key.released = false;
  const Time pin_end = !request.pin ? Time{} : request.pin_time ? now + *request.pin_time : kNever;
  for (const keys::Form form : *forms) key[form].pinned_until = std::max(key[form].pinned_until, pin_end);
  SuggestDatasets(request, key);
  outbox_.needs_plan = true;
  if (is_in_hand && !done) return absl::OkStatus();
  room_.Take(request.client, room);
  preparations_.push_back({id, request.id, *std::move(forms), request.client, room, now, deadline, std::move(done)});
  return absl::OkStatus();
}

bool Preparations::Release(const keys::KeyId& id, Time now) {
  keys::Key* key = table_.Find(id);
  const bool is_wanted = std::ranges::count(preparations_, id, &Preparation::key) > 0;
  if (!is_wanted && (key == nullptr || key->released || !keys::KeyTable::IsListed(*key))) return false;
  preparations_.remove_if([&](Preparation& preparation) {
    if (preparation.key != id) return false;
    Answer(preparation, absl::AbortedError("the key was released meanwhile"), now);
    room_.Return(preparation.client, preparation.room);
    return true;
  });
  outbox_.needs_plan = true;
  if (key == nullptr) return true;
  key->released = true;
  for (keys::Copy& copy : key->copies) {
    copy.pinned_until = {};
    copy.warming = copy.suggested = false;
  }
  return true;
}

void Preparations::Answer(Preparation& preparation, const absl::Status& status, Time now) {
  if (!preparation.done) return;
  absl::StatusOr<keys::KeyInfo> result = table_.Describe(preparation.key, now);
  if (!status.ok()) result = status;
  outbox_.answers.emplace_back(
      [done = std::exchange(preparation.done, nullptr), result = std::move(result)](Observer&) { done(result); });
}

void Preparations::EndWait(uint64_t id, const absl::Status& status, Time now) {
  const auto found = std::ranges::find(preparations_, id, &Preparation::id);
  if (found != preparations_.end()) Answer(*found, status, now);
}

void Preparations::EndAllWaits(const absl::Status& status, Time now) {
  for (Preparation& preparation : preparations_) Answer(preparation, status, now);
}

bool Preparations::has_waiters() const {
  return std::ranges::any_of(preparations_, [](const Preparation& preparation) { return bool(preparation.done); });
}

void Preparations::AddDemands(std::vector<Demand>& demands, Time now) const {
  std::map<std::string_view, size_t> indices;
  for (const Preparation& preparation : preparations_) {
    const auto [index, is_new] = indices.try_emplace(preparation.client, demands.size());
    if (is_new) demands.push_back({.line = LineOf(preparation.client)});
    Demand& demand = demands[index->second];
    if (demand.wants.size() >= kFlowsInSight) continue;
    const keys::Key& key = table_.FindOrAdd(preparation.key, demand.line, now);
    for (const keys::Form form : preparation.forms) {
      const Route route = {&key.id.algorithm(), Purpose::kRequest, form.mode, devices_[form.device].bit()};
      if (devices_[form.device].Takes(route)) demand.wants.push_back({&key, route, 0, preparation.since});
    }
  }
}

// Absent while it goes on. Copies on devices that have been taken out no longer count.
std::optional<absl::Status> Preparations::Outcome(const Preparation& preparation,
                                                  std::span<const FailedWant> failures) const {
  Route all;
  bool is_ready = true;
  const keys::Key* key = table_.Find(preparation.key);
  for (const keys::Form form : preparation.forms) {
    const Device& device = devices_[form.device];
    all.devices |= device.bit();
    if (device.health <= Health::kHealthy) is_ready &= key != nullptr && (*key)[form].ready();
    for (const FailedWant& failed : failures) {
      if (failed.key == preparation.key && failed.route.devices == device.bit() && failed.route.mode == form.mode) {
        return failed.error;
      }
    }
  }
  return is_ready ? std::optional(devices_.CheckInService(all)) : std::nullopt;
}

void Preparations::Review(std::span<const FailedWant> failures, Time now) {
  preparations_.remove_if([&](Preparation& preparation) {
    if (preparation.deadline <= now) {
      Answer(preparation, absl::DeadlineExceededError("the deadline passed before the key was ready"), now);
    }
    const std::optional<absl::Status> outcome = Outcome(preparation, failures);
    if (!outcome) return false;
    if (keys::Key* key = table_.Find(preparation.key); outcome->ok() && key != nullptr) {
      key->reused = true;
      key->last_used = now;
    }
    Answer(preparation, *outcome, now);
    room_.Return(preparation.client, preparation.room);
    outbox_.needs_plan = true;
    return true;
  });
  if (is_warming_) ReviewWarming();
}

// Holding their caches as if pinned keeps them from evicting each other, and shows at once if they do not fit together.
void Preparations::StartWarming(Time now) {
  is_warming_ = true;
  outbox_.needs_plan = true;
  for (const KeyRequest& request : options_.warm_keys) {
    KeyCallback nobody;
    const absl::Status status = Add(request, 0, kNever, nobody, now);
    if (status.ok()) {
      (*table_.Find(request.id))[table_.host_cache()].warming = true;
    } else {
      warming_error_.Update(absl::UnavailableError(absl::StrCat("a key to warm was refused: ", status.message())));
    }
  }
}

// A key can be served once its cache is ready. One whose build has failed is left to its first request.
void Preparations::ReviewWarming() {
  is_warming_ = std::ranges::any_of(table_.keys(), [this](const auto& entry) {
    const keys::Copy& cache = entry.second[table_.host_cache()];
    return cache.warming && !cache.ready() && cache.phase != keys::Copy::Phase::kFailed;
  });
  if (is_warming_) return;
  for (auto& [id, key] : table_.keys()) key[table_.host_cache()].warming = false;
}

}  // namespace rxhash::scheduler
