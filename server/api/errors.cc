#include "server/api/errors.h"

#include "absl/strings/cord.h"
#include "absl/strings/strip.h"
#include "engine/service/requests.h"

namespace rxhash::server {
namespace {

constexpr absl::string_view kReasonPayload = "rxhash.v1.ErrorReason";

v1::ErrorReason FromEngine(scheduler::Reason reason) {
  switch (reason) {
    case scheduler::Reason::kQueueFull:
      return v1::ERROR_REASON_QUEUE_FULL;
    case scheduler::Reason::kShuttingDown:
      return v1::ERROR_REASON_SHUTTING_DOWN;
    case scheduler::Reason::kDeviceFault:
      return v1::ERROR_REASON_DEVICE_FAILED;
    case scheduler::Reason::kOutOfMemory:
      return v1::ERROR_REASON_OUT_OF_MEMORY;
    case scheduler::Reason::kKeyDoesNotFit:
      return v1::ERROR_REASON_KEY_DOES_NOT_FIT;
    case scheduler::Reason::kNoSuchDevice:
      return v1::ERROR_REASON_NO_SUCH_DEVICE;
    case scheduler::Reason::kModeUnavailable:
      return v1::ERROR_REASON_MODE_UNAVAILABLE;
  }
  return v1::ERROR_REASON_INTERNAL;
}

v1::ErrorReason FromEngine(service::Flaw flaw) {
  switch (flaw) {
    case service::Flaw::kUnknownAlgorithm:
      return v1::ERROR_REASON_UNKNOWN_ALGORITHM;
    case service::Flaw::kKeyTooLong:
      return v1::ERROR_REASON_KEY_TOO_LONG;
    case service::Flaw::kInputTooLong:
      return v1::ERROR_REASON_INPUT_TOO_LONG;
    case service::Flaw::kBlockTooLong:
      return v1::ERROR_REASON_BLOCK_TOO_LONG;
    case service::Flaw::kMalformedBlock:
      return v1::ERROR_REASON_MALFORMED_BLOCK;
    case service::Flaw::kUnsupportedBlock:
      return v1::ERROR_REASON_UNSUPPORTED_BLOCK;
    case service::Flaw::kAlgorithmMismatch:
      return v1::ERROR_REASON_ALGORITHM_MISMATCH;
    case service::Flaw::kInvalidNonceOffset:
      return v1::ERROR_REASON_INVALID_NONCE_OFFSET;
    case service::Flaw::kInvalidNonceRange:
      return v1::ERROR_REASON_INVALID_NONCE_RANGE;
    case service::Flaw::kInvalidPinDuration:
      return v1::ERROR_REASON_INVALID_PIN_DURATION;
  }
  return v1::ERROR_REASON_INTERNAL;
}

}  // namespace

absl::Status Refuse(v1::ErrorReason reason, absl::string_view message) {
  absl::Status status(CodeOf(reason), message);
  status.SetPayload(kReasonPayload, absl::Cord(v1::ErrorReason_Name(reason)));
  return status;
}

v1::ErrorReason ErrorReasonOf(const absl::Status& status) {
  v1::ErrorReason reason = v1::ERROR_REASON_INTERNAL;
  if (const auto name = status.GetPayload(kReasonPayload)) {
    return v1::ErrorReason_Parse(std::string(*name), &reason) ? reason : v1::ERROR_REASON_INTERNAL;
  }
  if (const auto engine_reason = scheduler::ReasonOf(status)) return FromEngine(*engine_reason);
  if (const auto flaw = service::FlawOf(status)) return FromEngine(*flaw);
  // A wait for a key is aborted if the key is released or evicted.
  if (absl::IsCancelled(status) || absl::IsAborted(status)) return v1::ERROR_REASON_CANCELLED;
  if (absl::IsDeadlineExceeded(status)) return v1::ERROR_REASON_DEADLINE_EXCEEDED;
  if (absl::IsUnauthenticated(status)) return v1::ERROR_REASON_UNAUTHENTICATED;
  return reason;
}

absl::StatusCode CodeOf(v1::ErrorReason reason) {
  switch (reason) {
    case v1::ERROR_REASON_QUEUE_FULL:
    case v1::ERROR_REASON_SHUTTING_DOWN:
    case v1::ERROR_REASON_OUT_OF_MEMORY:
    case v1::ERROR_REASON_DEVICE_FAILED:
      return absl::StatusCode::kUnavailable;
    case v1::ERROR_REASON_NO_SUCH_DEVICE:
    case v1::ERROR_REASON_MODE_UNAVAILABLE:
      return absl::StatusCode::kFailedPrecondition;
    case v1::ERROR_REASON_KEY_DOES_NOT_FIT:
      return absl::StatusCode::kResourceExhausted;
    case v1::ERROR_REASON_DEADLINE_EXCEEDED:
      return absl::StatusCode::kDeadlineExceeded;
    case v1::ERROR_REASON_CANCELLED:
      return absl::StatusCode::kCancelled;
    case v1::ERROR_REASON_UNAUTHENTICATED:
      return absl::StatusCode::kUnauthenticated;
    case v1::ERROR_REASON_INTERNAL:
      return absl::StatusCode::kInternal;
    default:
      return absl::StatusCode::kInvalidArgument;
  }
}

bool IsRejection(v1::ErrorReason reason) {
  return reason != v1::ERROR_REASON_CANCELLED && reason != v1::ERROR_REASON_DEADLINE_EXCEEDED;
}

std::string ReasonName(v1::ErrorReason reason) {
  return std::string(absl::StripPrefix(v1::ErrorReason_Name(reason), "ERROR_REASON_"));
}

void FillError(const absl::Status& status, v1::Error& error) {
  error.set_reason(ErrorReasonOf(status));
  error.set_message(std::string(status.message()));
  error.set_retryable(CodeOf(error.reason()) == absl::StatusCode::kUnavailable);
}

}  // namespace rxhash::server
