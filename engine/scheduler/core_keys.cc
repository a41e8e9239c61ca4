// The engine's dealings with the key store.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "engine/scheduler/core.h"

namespace rxhash::scheduler {
namespace {

bool IsOnItsWay(const keys::FormView& view) {
  return view.state == keys::State::kWaiting || view.state == keys::State::kBuilding;
}

bool IsForgotten(const KeyWork& key) {
  return key.flow_count == 0 && !key.changed && std::ranges::max(key.running) == 0 &&
         std::ranges::none_of(key.view, [](const keys::FormView& view) { return view.state.has_value(); });
}

}  // namespace

void Core::PlanChangedKeys() {
  while (KeyWork* key = queue_.TakeChangedKey()) {
    std::vector<keys::FormView> view = store_->View(key->id);
    for (size_t form = 0; form < view.size(); ++form) {
      has_new_work_ |= view[form].state == keys::State::kReady && !key->IsReady(keys::Form::At(form));
    }
    key->view = std::move(view);
    const std::vector<keys::Need> needs = planner_.Plan(*key);
    store_->SetNeeds(key->id, needs);

    // One flow at a time: failing it marks the key, which comes round again.
    for (Flow* flow : key->active_flows) {
      const absl::Status error = planner_.CheckFlow(*flow, needs);
      if (error.ok()) continue;
      JobState& job = *flow->tasks.front()->job;
      FailItems(job, queue_.Take(*flow->tasks.front(), flow->tasks.front()->size(), clock_.Now()), error);
      break;
    }
    if (key->flow_count == 0) key->view = store_->View(key->id);
    if (IsForgotten(*key)) queue_.keys().erase(queue_.keys().find(key->id));
  }
}

void Core::OnKeyChange(const keys::KeyId& id) {
  const Section section(*this);
  if (stopping_) return;
  has_free_cpu_ = true;
  if (const auto key = queue_.keys().find(id); key != queue_.keys().end()) queue_.MarkChanged(key->second);
  CheckWaiters(id);
  if (cold_keys_.contains(id)) {
    const keys::State state = store_->Describe(id).state;
    if (state == keys::State::kReady || std::ranges::none_of(store_->View(id), IsOnItsWay)) cold_keys_.erase(id);
    if (cold_keys_.empty()) NoteReadiness();
  }
}

// Gives the forms that the request asks for outright.
absl::StatusOr<std::vector<keys::Form>> Core::Prepare(const KeyRequest& request) {
  const Route route = {.mode = request.mode, .kind = request.device};
  if (absl::Status open = CheckOpen(route, kNever, true); !open.ok()) return open;
  const std::vector<keys::MemoryUse> memory = store_->Memory();
  std::vector<keys::Form> forms;
  std::vector<keys::Form> extras;
  for (const Device& device : devices_) {
    const bool takes = device.Takes(route);
    const Mode mode = request.mode.value_or(device.Offers(Mode::kLight) ? Mode::kLight : Mode::kFast);
    if (takes) forms.push_back(device.form(mode));
    // The CPU serves in light mode meanwhile, or checks what a GPU does.
    if (device.is_cpu() && device.state != DeviceState::kFailed && (!takes || mode == Mode::kFast)) {
      forms.push_back(device.form(Mode::kLight));
    }
    const bool is_in_use = memory[device.is_cpu() ? 0 : 1 + device.index].dataset_bytes > 0;
    if (takes && !request.mode && device.Offers(Mode::kFast) && (options_.mode == ModePolicy::kFast || is_in_use)) {
      extras.push_back(device.form(Mode::kFast));
    }
  }
  if (absl::Status fit = store_->Prepare(request.id, forms, extras, request.pin); !fit.ok()) return KeyError(fit);
  return forms;
}

absl::StatusOr<uint64_t> Core::PrepareKey(const KeyRequest& request, Time deadline, KeyCallback done) {
  const Section section(*this);
  if (!closed_ && store_->PreparationsAhead(request.id) >= kMostKeysInPreparation) {
    return Error(Reason::kQueueFull,
                 absl::StrCat(kMostKeysInPreparation, " keys are being prepared, which is the limit"));
  }
  absl::StatusOr<std::vector<keys::Form>> forms = Prepare(request);
  if (!forms.ok()) return forms.status();
  const uint64_t id = next_id_++;
  if (!done) return id;
  ++obligation_count_;
  key_waiters_.emplace(id, KeyWaiter{request.id, *std::move(forms), deadline, std::move(done)});
  WatchDeadline(deadline, id);
  CheckWaiters(request.id);
  return id;
}

bool Core::ReleaseKey(const keys::KeyId& id) {
  const Section section(*this);
  if (stopping_ || !store_->Release(id)) return false;
  CheckWaiters(id);
  return true;
}

void Core::CheckWaiters(const keys::KeyId& id) {
  for (auto next = key_waiters_.begin(); next != key_waiters_.end();) {
    const auto& [waiter_id, waiter] = *next++;
    if (waiter.id != id) continue;
    const std::vector<keys::FormView> view = store_->View(id);
    absl::Status error;
    bool waits = false;
    for (const keys::Form& form : waiter.forms) {
      waits |= IsOnItsWay(view[form.index()]);
      error.Update(view[form.index()].error);
    }
    if (!error.ok()) {
      EndWait(waiter_id, KeyError(error));
    } else if (!waits) {
      const bool has_some =
          std::ranges::any_of(waiter.forms, [&](keys::Form form) { return view[form.index()].state.has_value(); });
      EndWait(waiter_id, has_some ? absl::OkStatus() : absl::AbortedError("the key was released or evicted meanwhile"));
    }
  }
}

void Core::EndWait(uint64_t id, const absl::Status& status) {
  KeyWaiter waiter = std::move(key_waiters_.extract(id).mapped());
  deadlines_.erase({waiter.deadline, id});
  absl::StatusOr<keys::KeyInfo> result =
      status.ok() ? absl::StatusOr<keys::KeyInfo>(store_->Describe(waiter.id)) : status;
  Answer([done = std::move(waiter.done), result = std::move(result)] { done(result); });
}

// Comes after the self-tests, since pinned keys might leave those no room.
void Core::WarmKeys() {
  for (const KeyRequest& request : options_.warm_keys) {
    const absl::Status status = Prepare(request).status();
    if (!status.ok()) {
      start_error_.Update(absl::UnavailableError(absl::StrCat("a key to warm was refused: ", status.message())));
    } else if (store_->Describe(request.id).state != keys::State::kReady) {
      cold_keys_.insert(request.id);
    }
  }
  NoteReadiness();
}

}  // namespace rxhash::scheduler
