#include "server/watchdog.h"

#include <malloc.h>

#include "absl/strings/str_cat.h"
#include "engine/system/status.h"
#include "engine/text/text.h"

namespace rxhash::server {
namespace {

// A port that is stuck for this long fails the probes. After --stall-timeout more, the server gives up.
constexpr auto kStuckTime = std::chrono::seconds(5);
constexpr auto kHealthInterval = std::chrono::milliseconds(100);
constexpr auto kTrimInterval = std::chrono::seconds(2);

// Adds `elapsed` to `waited`, and starts it again once it has reached `interval`.
bool IsDue(Duration& waited, Duration elapsed, Duration interval) {
  waited += elapsed;
  if (waited < interval) return false;
  waited = {};
  return true;
}

}  // namespace

Watchdog::Watchdog(Context& context, RpcListener& rpc)
    : context_(context), rpc_(rpc), thread_([this](const std::stop_token& stop) { Run(stop); }) {}

void Watchdog::PublishHealth() {
  const MutexLock lock(health_mutex_);
  rpc_.SetHealth(context_.Readiness().ok(), context_.Liveness().ok());
}

absl::Status Watchdog::AwaitFirstAnswer() const {
  while (!has_answered_ && !context_.draining) {
    RXHASH_RETURN_IF_ERROR(context_.stuck_port.Get());
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return absl::OkStatus();
}

// Time is counted in the pauses that the thread meant to take, so that a frozen container has not been stuck.
void Watchdog::Run(const std::stop_token& stop) {
  Duration since_nudge{}, since_health{}, since_trim{};
  for (Duration pause{}; !stop.stop_requested(); ++round_count_) {
    absl::Status fault;
    for (const auto& port : context_.ports.all()) {
      CheckStuck(absl::StrCat("the ", port->name(), " port accepts no connection"), port->IsStuck(), pause, fault);
    }
    const bool answered = rpc_.HasAnswered();
    if (answered) has_answered_ = true;
    CheckStuck("gRPC's threads answer no call", !answered, pause, fault);
    if (context_.stuck_port.Get() != fault) {
      context_.stuck_port.Set(fault);
      fault.ok() ? Log(LogLevel::kInfo, "serving again")
                 : Log(LogLevel::kError, "not serving", {{"cause", ToStd(fault.message())}});
    }

    if (IsDue(since_nudge, pause, RpcListener::kNudgeInterval)) rpc_.Nudge();
    if (IsDue(since_trim, pause, kTrimInterval)) malloc_trim(0);  // Freed memory goes back to the system.
    if (IsDue(since_health, pause, kHealthInterval)) {
      PublishHealth();
      GiveUp(context_.DeviceLoss());
    }
    pause = context_.ports.Enforce();
    std::this_thread::sleep_for(pause);
  }
}

void Watchdog::CheckStuck(const std::string& what, bool stuck, Duration elapsed, absl::Status& fault) {
  Duration& stuck_for = stuck_for_[what];
  stuck_for = stuck ? stuck_for + elapsed : Duration();
  if (stuck_for >= kStuckTime) fault.Update(absl::UnavailableError(what));
  if (stuck_for >= kStuckTime + FromSeconds(context_.options.engine.stall_seconds))
    GiveUp(absl::UnavailableError(what));
}

void Watchdog::GiveUp(const absl::Status& cause) {
  if (!cause.ok() && fatal_fault_.Get().ok()) fatal_fault_.Set(cause);
}

}  // namespace rxhash::server
