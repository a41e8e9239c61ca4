#include "engine/errors/errors.h"

#include "absl/strings/cord.h"

namespace rxhash::scheduler {
namespace {

constexpr char kReasonPayload[] = "rxhash/reason";

absl::StatusCode CodeOf(Reason reason) {
  if (reason == Reason::kKeyDoesNotFit) return absl::StatusCode::kResourceExhausted;
  const bool is_lacking = reason == Reason::kNoSuchDevice || reason == Reason::kModeUnavailable;
  return is_lacking ? absl::StatusCode::kFailedPrecondition : absl::StatusCode::kUnavailable;
}

}  // namespace

absl::Status Error(Reason reason, std::string_view message) {
  absl::Status status(CodeOf(reason), std::string(message));
  status.SetPayload(kReasonPayload, absl::Cord(std::string(Name(reason))));
  return status;
}

std::optional<Reason> ReasonOf(const absl::Status& status) {
  const auto payload = status.GetPayload(kReasonPayload);
  for (const Reason reason : kReasons) {
    if (payload && std::string(*payload) == Name(reason)) return reason;
  }
  return std::nullopt;
}

std::string_view Name(Reason reason) {
  constexpr std::array kNames = {"queue_full",       "shutting_down",  "device_fault",    "out_of_memory",
                                 "key_does_not_fit", "no_such_device", "mode_unavailable"};
  return kNames.at(static_cast<size_t>(reason));
}

}  // namespace rxhash::scheduler
