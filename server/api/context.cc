#include "server/api/context.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "server/api/errors.h"
#include "server/base/text.h"

namespace rxhash::server {
namespace {

absl::Status ShuttingDown() { return Refuse(v1::ERROR_REASON_SHUTTING_DOWN, "the server is shutting down"); }

}  // namespace

void OpenCalls::Add() {
  const std::lock_guard lock(mutex_);
  ++count_;
}

void OpenCalls::Remove() {
  const std::lock_guard lock(mutex_);
  if (--count_ == 0) none_.notify_all();
}

size_t OpenCalls::count() const {
  const std::lock_guard lock(mutex_);
  return count_;
}

bool OpenCalls::WaitUntilNone(Time deadline) {
  std::unique_lock lock(mutex_);
  return none_.wait_until(lock, deadline, [this] { return count_ == 0; });
}

absl::Status OpenCalls::AddStream(const void* id, const std::string& client, size_t limit,
                                  scheduler::FairSlots::Close close) {
  std::unique_lock lock(mutex_);
  if (closing_) return ShuttingDown();
  const std::optional<scheduler::FairSlots::Close> displaced = streams_.Take(id, client, limit, std::move(close));
  lock.unlock();
  const absl::Status full =
      Refuse(v1::ERROR_REASON_QUEUE_FULL, absl::StrCat("the server has its limit of ", limit, " streams open"));
  if (displaced && *displaced) (*displaced)(full);
  return displaced ? absl::OkStatus() : full;
}

void OpenCalls::RemoveStream(const void* id) {
  const std::lock_guard lock(mutex_);
  streams_.Return(id);
}

void OpenCalls::CloseStreams() {
  std::unique_lock lock(mutex_);
  closing_ = true;
  const auto closes = streams_.TakeBackAll();
  lock.unlock();
  for (const auto& close : closes) close(ShuttingDown());
}

absl::Status SharedStatus::Get() const {
  const std::lock_guard lock(mutex_);
  return status_;
}

absl::Status SharedStatus::Exchange(absl::Status status) {
  const std::lock_guard lock(mutex_);
  return std::exchange(status_, std::move(status));
}

absl::Status Context::Readiness() const {
  absl::Status status = draining ? absl::UnavailableError("the server is shutting down") : deafness.Get();
  status.Update(engine->Readiness());
  // The engine would go on with its CPU alone.
  if (options.backend == BackendChoice::kBoth) status.Update(DeviceLoss());
  return status;
}

absl::Status Context::Liveness() const {
  absl::Status status = deafness.Get();
  status.Update(DeviceLoss());
  return status;
}

absl::Status Context::DeviceLoss() const {
  const scheduler::EngineSnapshot snapshot = engine->GetSnapshot();
  std::string losses;
  bool has_gpu = false;
  for (const scheduler::DeviceSnapshot& device : snapshot.devices) {
    if (device.lost) absl::StrAppend(&losses, "; ", device.info->name, ": ", device.fault.message());
    has_gpu |= !device.lost && device.info->kind == DeviceKind::kGpu;
  }
  if (!snapshot.can_serve) return absl::UnavailableError("no device is left" + losses);
  if (options.backend == BackendChoice::kBoth && !has_gpu) return absl::UnavailableError("no GPU is left" + losses);
  if (options.exit_on_device_loss && !losses.empty()) return absl::UnavailableError("a device is lost" + losses);
  return absl::OkStatus();
}

Phase Context::phase() const {
  if (draining) return Phase::kDraining;
  if (Readiness().ok()) return Phase::kServing;
  return Liveness().ok() ? Phase::kStarting : Phase::kFailed;
}

void Context::ReportItemError(const absl::Status& error) const {
  const v1::ErrorReason reason = ErrorReasonOf(error);
  metrics->CountItemError(reason);
  LogSometimes(LogLevel::kWarning, "item failed", {{"reason", ReasonName(reason)}, {"cause", ToStd(error.message())}});
}

Call::Call(Context& context, Method method, std::string peer)
    : context_(context), method_(method), peer_(std::move(peer)) {
  context_.calls.Add();
}

absl::Status Call::Admit(std::string_view authorization) {
  absl::StatusOr<std::string> client = context_.tokens.Admit(authorization, peer_);
  if (client.ok()) client_ = *client;
  return client.status();
}

void Call::End(const absl::Status& status) const {
  const double seconds = ToSeconds(Clock::Steady().Now() - start_);
  context_.metrics->CountCall(method_, status);
  if (method_ != Method::kVerifyStream) context_.metrics->ObserveDuration(method_, seconds);
  if (!status.ok() && IsRejection(ErrorReasonOf(status))) {
    LogSometimes(LogLevel::kWarning, "call refused",
                 {{"reason", ReasonName(ErrorReasonOf(status))},
                  {"method", MethodName(method_)},
                  {"peer", peer_},
                  {"cause", ToStd(status.message())}});
  }
  if (!LogEnabled(LogLevel::kDebug)) return;
  Log(LogLevel::kDebug, "call",
      {{"method", MethodName(method_)},
       {"peer", peer_},
       {"seconds", absl::StrCat(seconds)},
       {"outcome", status.ok() ? "OK" : ReasonName(ErrorReasonOf(status))},
       {"cause", ToStd(status.message())}});
}

}  // namespace rxhash::server
