// The reasons of errors, carried inside absl::Status.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "absl/status/status.h"

namespace rxhash::scheduler {

// Why a job was refused or an item could not be computed.
enum class Reason {
  kQueueFull,        // Unavailable
  kShuttingDown,     // Unavailable
  kDeviceFault,      // Unavailable: every device that could do the work has been taken out.
  kOutOfMemory,      // Unavailable: an allocation failed.
  kKeyDoesNotFit,    // ResourceExhausted: the budget is too small, or pinned keys fill it.
  kNoSuchDevice,     // FailedPrecondition
  kModeUnavailable,  // FailedPrecondition
};
inline constexpr std::array kReasons = {Reason::kQueueFull,      Reason::kShuttingDown,  Reason::kDeviceFault,
                                        Reason::kOutOfMemory,    Reason::kKeyDoesNotFit, Reason::kNoSuchDevice,
                                        Reason::kModeUnavailable};

absl::Status Error(Reason reason, std::string_view message);

// Absent for Cancelled, DeadlineExceeded and InvalidArgument, whose codes say it all.
std::optional<Reason> ReasonOf(const absl::Status& status);

std::string_view Name(Reason reason);

}  // namespace rxhash::scheduler
