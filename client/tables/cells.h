// Values as people type them and spreadsheets save them. Each error names the value and the cause.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace rxhash::tables {

// Without the white space around it, no-break spaces included.
std::string_view Trimmed(std::string_view text);

// The bytes of hex in either case, with or without "0x" or PostgreSQL's "\x". `name` is what messages call it.
absl::StatusOr<std::string> ReadHex(std::string_view name, std::string_view text);

// Zero to 2^64 - 1, in the same forms as a difficulty.
std::optional<uint64_t> ReadWholeNumber(std::string_view text);

// Whether it is 8 or more hex digits that begin with a zero. If they are all decimal digits too, the base is in doubt.
bool IsZeroPadded(std::string_view text);

// A difficulty in plain decimal, from "0x" hex or from digits in `base`, which is 10 or 16. Decimal digits may be
// grouped where that has only one reading.
absl::StatusOr<std::string> ReadDifficulty(std::string_view text, int base);

// The same in base 10, except that zero-padded digits are refused.
absl::StatusOr<std::string> ReadDifficulty(std::string_view text);

}  // namespace rxhash::tables
