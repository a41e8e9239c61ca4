#include "client/tables/cells.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "engine/monero/difficulty.h"
#include "engine/system/status.h"

namespace rxhash::tables {
namespace {

constexpr std::string_view kNoBreakSpace = "\u00a0";

bool IsDigits(std::string_view text) { return !text.empty() && std::ranges::all_of(text, absl::ascii_isdigit); }

// Spreadsheets keep a value as text if it is written 'VALUE or ="VALUE".
std::string_view Unguarded(std::string_view text) {
  text = Trimmed(text);
  if (text.size() >= 3 && text.starts_with("=\"") && text.ends_with('"')) return text.substr(2, text.size() - 3);
  return text.substr(text.starts_with('\'') ? 1 : 0);
}

// A double holds whole numbers of up to 15 digits exactly, and three zeros could be a group of digits.
std::string_view WithoutZeroFraction(std::string_view text) {
  const size_t point = text.find_last_not_of('0');
  if (point == std::string_view::npos || (text[point] != '.' && text[point] != ',')) return text;
  const std::string_view whole = text.substr(0, point);
  const size_t zero_count = text.size() - point - 1;
  const bool exact = std::ranges::count_if(whole, absl::ascii_isdigit) <= 15;
  return exact && zero_count != 0 && zero_count != 3 && whole.find(text[point]) == std::string_view::npos ? whole
                                                                                                          : text;
}

absl::StatusOr<std::string> Ungrouped(std::string_view text) {
  for (const std::string mark : {",", ".", " ", "'", "_", "\u00a0", "\u202f", "\u2019"}) {
    if (text.find(mark) == std::string_view::npos) continue;
    const std::vector<std::string> groups = absl::StrSplit(std::string(text), absl::MaxSplits(mark, 16));
    const auto is_group = [](const std::string& group) { return group.size() == 3 && IsDigits(group); };
    if (groups[0].size() > 3 || !IsDigits(groups[0]) || !std::all_of(groups.begin() + 1, groups.end(), is_group)) break;
    if (groups.size() == 2 && (mark == "," || mark == ".")) {
      return absl::InvalidArgumentError(absl::StrCat("difficulty \"", std::string(text), "\" is ambiguous, since \"",
                                                     mark, "\" may be a decimal mark; write plain digits"));
    }
    return absl::StrJoin(groups, "");
  }
  return std::string(text);
}

}  // namespace

std::string_view Trimmed(std::string_view text) {
  for (size_t size = 0; size != text.size();) {
    size = text.size();
    if (!text.empty() && absl::ascii_isspace(text.front())) text.remove_prefix(1);
    if (!text.empty() && absl::ascii_isspace(text.back())) text.remove_suffix(1);
    if (text.starts_with(kNoBreakSpace)) text.remove_prefix(kNoBreakSpace.size());
    if (text.ends_with(kNoBreakSpace)) text.remove_suffix(kNoBreakSpace.size());
  }
  return text;
}

absl::StatusOr<std::string> ReadHex(std::string_view name, std::string_view text) {
  const auto refuse = [name](const std::string& cause) {
    return absl::InvalidArgumentError(absl::StrCat(std::string(name), " is not hex: ", cause));
  };
  text = Unguarded(text);
  size_t prefix_size = 0;
  for (const std::string_view prefix : {"0x", "0X", R"(\x)", R"(\\x)"}) {
    if (text.starts_with(prefix)) prefix_size = prefix.size();
  }
  const absl::string_view digits(text.data() + prefix_size, text.size() - prefix_size);
  if (const auto* bad = std::ranges::find_if_not(digits, absl::ascii_isxdigit); bad != digits.end()) {
    if (text.size() < 32 && absl::StrContains(absl::AsciiStrToLower(digits), "e+")) {
      return refuse(absl::StrCat("a spreadsheet seems to have rounded it to ", absl::CHexEscape(digits),
                                 "; format the column as text"));
    }
    return refuse(absl::StrCat("character ", bad - text.data() + 1, " is '", absl::CHexEscape({bad, 1}), "'"));
  }
  if (digits.size() % 2 != 0) return refuse(absl::StrCat("it has an odd number of digits (", digits.size(), ")"));
  return absl::HexStringToBytes(digits);
}

std::optional<uint64_t> ReadWholeNumber(std::string_view text) {
  const std::string digits = Ungrouped(WithoutZeroFraction(Unguarded(text))).value_or("");
  uint64_t value = 0;
  const bool is_hex = absl::StartsWithIgnoreCase(digits, "0x");
  return (is_hex ? absl::SimpleHexAtoi(digits, &value) : absl::SimpleAtoi(digits, &value)) ? std::optional(value)
                                                                                           : std::nullopt;
}

bool IsZeroPadded(std::string_view text) {
  text = Unguarded(text);
  return text.size() >= 8 && text.starts_with('0') && std::ranges::all_of(text, absl::ascii_isxdigit);
}

absl::StatusOr<std::string> ReadDifficulty(std::string_view text) {
  if (!IsZeroPadded(text)) return ReadDifficulty(text, 10);
  return absl::InvalidArgumentError("difficulty is padded with zeros, and may be hex; put 0x before it, or drop them");
}

absl::StatusOr<std::string> ReadDifficulty(std::string_view text, int base) {
  const std::string plain(Unguarded(text));
  const bool lacks_prefix = base == 16 && !absl::StartsWithIgnoreCase(plain, "0x");
  RXHASH_ASSIGN_OR_RETURN(const std::string digits,
                          lacks_prefix ? "0x" + plain : Ungrouped(WithoutZeroFraction(plain)));
  RXHASH_ASSIGN_OR_RETURN(const monero::Difficulty difficulty, monero::ParseDifficulty(digits));
  return monero::FormatDifficulty(difficulty);
}

}  // namespace rxhash::tables
