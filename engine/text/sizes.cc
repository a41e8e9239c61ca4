#include "engine/text/sizes.h"

#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "engine/text/text.h"

namespace rxhash {

std::optional<double> ParseSize(std::string_view text) {
  const size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  double number = 0;
  if (!absl::SimpleAtod(ToAbsl(text.substr(0, digits)), &number)) return std::nullopt;

  const std::string suffix = absl::AsciiStrToLower(absl::StripAsciiWhitespace(ToAbsl(text.substr(digits))));
  absl::string_view unit = absl::StripSuffix(suffix, "b");
  if (unit.empty()) return number;
  const double base = absl::ConsumeSuffix(&unit, "i") ? 1024 : 1000;
  const size_t index = absl::string_view("kmgt").find(unit);
  if (unit.size() != 1 || index == absl::string_view::npos) return std::nullopt;
  return number * std::pow(base, index + 1);
}

std::string FormatSize(uint64_t bytes) {
  auto size = static_cast<double>(bytes);
  for (const char* unit : {"B", "KiB", "MiB"}) {
    if (size < 1024) return absl::StrFormat("%.4g %s", size, unit);
    size /= 1024;
  }
  return absl::StrFormat("%.1f GiB", size);
}

}  // namespace rxhash
