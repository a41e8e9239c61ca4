// What the library tells its user. RandomX's interface has no way to return a message, or most failures.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"

namespace rxhash::compat {

// Writes one line to standard error, or to the system's log if that is discarded.
void Notice(std::string_view text);

// For a call that can neither do its work nor say so. To go on would be to give a wrong hash.
[[noreturn]] void EndProcess(std::string_view cause);

template <typename T>
T ValueOrEnd(absl::StatusOr<T> result) {
  if (!result.ok()) EndProcess(std::string(result.status().message()));
  return *std::move(result);
}

}  // namespace rxhash::compat
