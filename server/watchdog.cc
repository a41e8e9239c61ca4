#include "server/watchdog.h"

#include "absl/strings/str_cat.h"
#include "server/base/process.h"
#include "server/base/text.h"

namespace rxhash::server {
namespace {

// A port that is stuck for this long fails the probes. After --stall-timeout more, the server gives up.
constexpr auto kDeafTime = std::chrono::seconds(5);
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
  const std::lock_guard lock(health_mutex_);
  rpc_.SetHealth(context_.Readiness().ok(), context_.Liveness().ok());
}

absl::Status Watchdog::AwaitFirstAnswer() const {
  while (!has_answered_ && !context_.draining) {
    if (absl::Status status = context_.deafness.Get(); !status.ok()) return status;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return absl::OkStatus();
}

absl::Status Watchdog::Verdict() const { return verdict_.Get(); }

// Time is counted in the pauses that the thread meant to take, so that a frozen container has not been stuck.
void Watchdog::Run(const std::stop_token& stop) {
  Duration since_nudge{}, since_health{}, since_trim{};
  for (Duration pause{}; !stop.stop_requested(); ++round_count_) {
    absl::Status deafness;
    for (const auto& port : context_.ports.all()) {
      CheckHearing(absl::StrCat("the ", port->name(), " port accepts no connection"), port->IsStuck(), pause, deafness);
    }
    const bool answered = rpc_.HasAnswered();
    if (answered) has_answered_ = true;
    CheckHearing("gRPC's threads answer no call", !answered, pause, deafness);
    if (context_.deafness.Exchange(deafness) != deafness) {
      deafness.ok() ? Log(LogLevel::kInfo, "serving again")
                    : Log(LogLevel::kError, "not serving", {{"cause", ToStd(deafness.message())}});
    }

    if (IsDue(since_nudge, pause, RpcListener::kNudgeInterval)) rpc_.Nudge();
    if (IsDue(since_trim, pause, kTrimInterval)) TrimHeap();
    if (IsDue(since_health, pause, kHealthInterval)) {
      PublishHealth();
      GiveUp(context_.DeviceLoss());
    }
    pause = context_.ports.Enforce();
    std::this_thread::sleep_for(pause);
  }
}

void Watchdog::CheckHearing(const std::string& what, bool stuck, Duration elapsed, absl::Status& deafness) {
  Duration& stuck_for = stuck_for_[what];
  stuck_for = stuck ? stuck_for + elapsed : Duration();
  if (stuck_for >= kDeafTime) deafness.Update(absl::UnavailableError(what));
  if (stuck_for >= kDeafTime + FromSeconds(context_.options.engine.stall_seconds)) GiveUp(absl::UnavailableError(what));
}

void Watchdog::GiveUp(const absl::Status& cause) {
  if (!cause.ok() && verdict_.Get().ok()) verdict_.Exchange(cause).IgnoreError();
}

}  // namespace rxhash::server
