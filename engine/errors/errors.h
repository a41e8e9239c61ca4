// The one vocabulary of error. Whatever fails, from a caller's bad key to a lost GPU, is an absl::Status that carries a
// Reason. Each outside form has one table from Reason: gRPC's codes are StatusCodeOf, the proto's ErrorReason has these
// names and numbers, HTTP's statuses are in server/http/call.cc, monerod's codes in server/http/calc_pow.cc, and the C
// library's in engine/library/boundary.cc. No reason is a verdict: "could not compute" never means "invalid".
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "absl/status/status.h"

namespace rxhash {

// rxhash.proto says what each means. A new one goes at the end, here and there.
enum class Reason {
  kUnknownAlgorithm = 1,
  kKeyMissing,
  kKeyTooLong,
  kInputMissing,
  kInputTooLong,
  kInvalidDifficulty,
  kInvalidClaimedHash,
  kBlockTooLong,
  kMalformedBlock,
  kUnsupportedBlock,
  kAlgorithmMismatch,
  kInvalidNonceOffset,
  kInvalidNonceRange,
  kTooManyItems,
  kInvalidRouting,
  kNoSuchDevice,
  kQueueFull,
  kShuttingDown,
  kOutOfMemory,
  kDeviceFault,
  kDeadlineExceeded,
  kCancelled,
  kUnauthenticated,
  kKeyDoesNotFit,
  kInternal,
  kModeUnavailable,
  kMalformedRequest,
  kInvalidPinDuration,
  kInvalidTarget,
  kPermissionDenied,
};

inline constexpr auto kReasons = [] {
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the loop sets each.
  std::array<Reason, static_cast<size_t>(Reason::kPermissionDenied)> all{};
  for (size_t i = 0; i < all.size(); ++i) all[i] = static_cast<Reason>(i + 1);
  return all;
}();

// Such as "queue_full".
std::string_view Name(Reason reason);

// InvalidArgument for a caller's mistake, and Unavailable if the same work may succeed later or on another server.
absl::StatusCode StatusCodeOf(Reason reason);

absl::Status Error(Reason reason, std::string_view message);

// Absent for a status that Error did not make, such as a plain Cancelled.
std::optional<Reason> ReasonOf(const absl::Status& status);

// The reason of any failure: its own, or else the one that its code stands for.
Reason Classify(const absl::Status& failure);

}  // namespace rxhash
