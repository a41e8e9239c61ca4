// Small files that a setting names.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace rxhash {

// A file of at most 1 MiB. An error names the cause, and the path only if there is such a file: the `setting` that
// gave it may hold a secret by mistake.
absl::StatusOr<std::string> ReadSmallFile(const std::string& path, std::string_view setting);

struct NumberedLine {
  size_t number;  // From 1.
  std::string text;
};

// The trimmed lines of a small text file, less blank and `#` lines. Takes any line ending and a byte-order mark.
absl::StatusOr<std::vector<NumberedLine>> ReadLines(const std::string& path, std::string_view setting);

}  // namespace rxhash
