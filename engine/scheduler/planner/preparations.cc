#include "engine/scheduler/planner/preparations.h"

#include "absl/strings/str_cat.h"

namespace rxhash::scheduler {
namespace {

std::string QueueNameOf(const std::string& client) { return "keys " + client; }

}  // namespace

// On the devices that are in service. The CPU always gets the cache: it serves from that meanwhile, or checks what a
// GPU does.
std::vector<const keys::Copy*> Preparations::CopiesFor(const keys::Key& key, const Route& route) const {
  std::vector<const keys::Copy*> copies;
  if (devices_.cpu().health <= Health::kHealthy) copies.push_back(key.cpu_cache);
  for (const Device& device : devices_) {
    const keys::Copy& copy = key[device.copy_type(route.mode.value_or(Mode::kLight))];
    if (device.Takes(route) && std::ranges::count(copies, &copy) == 0) copies.push_back(&copy);
  }
  return copies;
}

absl::Status Preparations::Add(const KeyRequest& request, const std::shared_ptr<Job>& wait, Time now) {
  const Route route = devices_.RouteFor(request.mode, request.device);
  RXHASH_RETURN_IF_ERROR(devices_.CheckRoute(route));
  keys::Key& key = table_.FindOrAdd(request.id, QueueNameOf(request.client), now);
  auto preparation = std::ranges::find_if(preparations_, [&](const Preparation& other) {
    return other.key == &key && other.route == route && other.client == request.client;
  });
  const int room = preparation != preparations_.end() || key.IsListed() ? 0 : 1;
  if (!room_.Admits(request.client, room)) {
    return Error(Reason::kQueueFull, absl::StrCat(room_.total(), " keys are being prepared, which is the limit"));
  }
  const std::vector<const keys::Copy*> copies = CopiesFor(key, route);
  RXHASH_RETURN_IF_ERROR(KeyBudget(table_, devices_, now).CheckFit(copies));

  key.released = false;
  key.has_work = true;  // So that the table keeps its record.
  const Time pin_end = !request.pin ? Time{} : request.pin_time ? now + *request.pin_time : kNever;
  for (const keys::Copy* copy : copies) key[*copy->type].pinned_until = std::max(copy->pinned_until, pin_end);
  // So that a busy pool's next key is fast from its first share.
  for (const Device& device : devices_) {
    if (request.mode || !route.Allows(device.index) || key[device.fast].held()) continue;
    key[device.fast].suggested |= options_.mode == ModePolicy::kFast || table_.MemoryOf(device.index).dataset_bytes > 0;
  }
  room_.Add(request.client, room);
  if (preparation == preparations_.end()) {
    preparation = preparations_.insert(preparation, {&key, route, request.client, now, room});
  }
  if (wait != nullptr) jobs_.Add(preparation->waits.emplace_back(wait), now);
  outbox_.needs_plan = true;
  return absl::OkStatus();
}

void Preparations::End(const Preparation& preparation, const absl::Status& status) {
  for (const std::shared_ptr<Job>& wait : preparation.waits) jobs_.End(*wait, status);
  room_.Add(preparation.client, -preparation.room);
}

bool Preparations::Release(const keys::KeyId& id) {
  keys::Key* key = table_.Find(id);
  const size_t ended_count = preparations_.remove_if([&](const Preparation& preparation) {
    if (preparation.key == key) End(preparation, absl::AbortedError("the key was released meanwhile"));
    return preparation.key == key;
  });
  if (ended_count == 0 && (key == nullptr || key->released || !key->IsListed())) return false;
  key->released = true;
  outbox_.needs_plan = true;
  for (keys::Copy& copy : key->copies) {
    copy.pinned_until = {};
    copy.warming = copy.suggested = false;
  }
  return true;
}

Demand Preparations::Review(Time now) {
  Demand demand;
  const KeyBudget budget(table_, devices_, now);
  preparations_.remove_if([&](const Preparation& preparation) {
    keys::Key& key = *preparation.key;
    const std::vector<const keys::Copy*> copies = CopiesFor(key, preparation.route);
    absl::Status status = devices_.CheckRoute(preparation.route);
    for (const keys::Copy* copy : copies) status.Update(budget.Obstacle(*copy));
    if (status.ok() && !std::ranges::all_of(copies, &keys::Copy::ready)) {
      for (const keys::Copy* copy : copies) {
        const Route route = {&key.id.algorithm(), Purpose::kRequest, copy->type->mode,
                             devices_[copy->type->device].bit()};
        demand[QueueNameOf(preparation.client)].push_back(
            {.key = &key, .route = route, .waiting_since = preparation.since});
      }
      return false;
    }
    // A pin in light mode holds all that was asked for. Were it a use, renewing it would hold the key's dataset too.
    if (status.ok() && !(preparation.route.mode == Mode::kLight && key.cpu_cache->pinned(now))) {
      key.reused = true;
      key.last_used = now;
    }
    End(preparation, status);
    return true;
  });
  // A warm key can be served once its cache is ready. One whose build has failed is left to its first request.
  const auto is_cold = [](const keys::Copy& copy) { return copy.warming && !copy.ready() && !copy.failed(); };
  if (is_warming_ && std::ranges::none_of(table_.copies(), is_cold)) {
    is_warming_ = false;
    for (keys::Copy& copy : table_.copies()) copy.warming = false;
  }
  return demand;
}

// Holding their caches as if pinned keeps them from evicting each other, and shows at once if they do not fit together.
void Preparations::StartWarming(Time now) {
  is_warming_ = true;
  outbox_.needs_plan = true;
  for (const KeyRequest& request : options_.warm_keys) {
    if (const absl::Status status = Add(request, nullptr, now); status.ok()) {
      table_.Find(request.id)->cpu_cache->warming = true;
    } else {
      warming_error_.Update(absl::UnavailableError(absl::StrCat("a key to warm was refused: ", status.message())));
    }
  }
}

}  // namespace rxhash::scheduler
