#include "engine/errors/errors.h"

#include "absl/strings/cord.h"

namespace rxhash {
namespace {

constexpr char kReasonPayload[] = "rxhash/reason";

}  // namespace

std::string_view Name(Reason reason) {
  static constexpr std::array kNames = {"unknown_algorithm",
                                        "key_missing",
                                        "key_too_long",
                                        "input_missing",
                                        "input_too_long",
                                        "invalid_difficulty",
                                        "invalid_claimed_hash",
                                        "block_too_long",
                                        "malformed_block",
                                        "unsupported_block",
                                        "algorithm_mismatch",
                                        "invalid_nonce_offset",
                                        "invalid_nonce_range",
                                        "too_many_items",
                                        "invalid_routing",
                                        "no_such_device",
                                        "queue_full",
                                        "shutting_down",
                                        "out_of_memory",
                                        "device_failed",
                                        "deadline_exceeded",
                                        "cancelled",
                                        "unauthenticated",
                                        "key_does_not_fit",
                                        "internal",
                                        "mode_unavailable",
                                        "malformed_request",
                                        "invalid_pin_duration",
                                        "invalid_target",
                                        "permission_denied"};
  static_assert(kNames.size() == kReasons.size());
  return kNames.at(static_cast<size_t>(reason) - 1);
}

absl::StatusCode StatusCodeOf(Reason reason) {
  switch (reason) {
    case Reason::kQueueFull:
    case Reason::kShuttingDown:
    case Reason::kOutOfMemory:
    case Reason::kDeviceFault:
      return absl::StatusCode::kUnavailable;
    case Reason::kNoSuchDevice:
    case Reason::kModeUnavailable:
      return absl::StatusCode::kFailedPrecondition;
    case Reason::kKeyDoesNotFit:
      return absl::StatusCode::kResourceExhausted;
    case Reason::kDeadlineExceeded:
      return absl::StatusCode::kDeadlineExceeded;
    case Reason::kCancelled:
      return absl::StatusCode::kCancelled;
    case Reason::kUnauthenticated:
      return absl::StatusCode::kUnauthenticated;
    case Reason::kPermissionDenied:
      return absl::StatusCode::kPermissionDenied;
    case Reason::kInternal:
      return absl::StatusCode::kInternal;
    default:
      return absl::StatusCode::kInvalidArgument;
  }
}

absl::Status Error(Reason reason, std::string_view message) {
  absl::Status status(StatusCodeOf(reason), std::string(message));
  status.SetPayload(kReasonPayload, absl::Cord(std::string(1, static_cast<char>(reason))));
  return status;
}

std::optional<Reason> ReasonOf(const absl::Status& status) {
  const auto payload = status.GetPayload(kReasonPayload);
  return payload ? std::optional(static_cast<Reason>((*payload)[0])) : std::nullopt;
}

Reason Classify(const absl::Status& failure) {
  if (const std::optional<Reason> own = ReasonOf(failure)) return *own;
  if (absl::IsInvalidArgument(failure)) return Reason::kMalformedRequest;
  // A wait for a key is aborted if the key is released or evicted.
  if (absl::IsCancelled(failure) || absl::IsAborted(failure)) return Reason::kCancelled;
  if (absl::IsDeadlineExceeded(failure)) return Reason::kDeadlineExceeded;
  if (absl::IsResourceExhausted(failure)) return Reason::kOutOfMemory;
  if (absl::IsFailedPrecondition(failure)) return Reason::kNoSuchDevice;
  return absl::IsUnavailable(failure) ? Reason::kDeviceFault : Reason::kInternal;
}

}  // namespace rxhash
