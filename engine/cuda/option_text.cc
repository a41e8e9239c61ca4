// The text forms of a placement and of a list of GPUs.

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "engine/cuda/backend.h"

namespace rxhash::cuda {
namespace {

using Place = std::pair<absl::string_view, uint32_t Placement::*>;
constexpr std::array<Place, 4> kPlaces = {{{"local", &Placement::local},
                                           {"peer", &Placement::peer},
                                           {"host", &Placement::host},
                                           {"computed", &Placement::computed}}};

}  // namespace

absl::StatusOr<std::optional<Placement>> ParsePlacement(std::string_view text) {
  if (text == "auto") return std::nullopt;
  if (text == "partitioned") return Placement{.local = 0, .partitioned = true};
  const absl::string_view whole(text.data(), text.size());
  const auto error = [&](const auto&... cause) {
    return absl::InvalidArgumentError(absl::StrCat("placement \"", absl::CEscape(whole), "\": ", cause...));
  };
  Placement placement{.local = 0};
  uint32_t total = 0;
  for (const absl::string_view part : absl::StrSplit(whole, ',')) {
    const std::pair<absl::string_view, absl::string_view> fields = absl::StrSplit(part, absl::MaxSplits('=', 1));
    const auto* place = std::ranges::find(kPlaces, absl::StripAsciiWhitespace(fields.first), &Place::first);
    if (place == kPlaces.end()) {
      return error(
          "expected auto, partitioned, or percentages for local, peer, host and computed such as local=75,host=25");
    }
    uint32_t percent = 0;
    if (!absl::SimpleAtoi(absl::StripSuffix(fields.second, "%"), &percent) || percent > 100) {
      return error(place->first, " needs a whole percentage from 0 to 100");
    }
    placement.*place->second += percent;
    total += percent;
  }
  if (total != 100) return error("the percentages add up to ", total, " and not to 100");
  return placement;
}

absl::StatusOr<std::vector<GpuId>> ParseGpus(std::string_view text) {
  std::vector<GpuId> gpus;
  if (text == "all") return gpus;
  for (const absl::string_view part : absl::StrSplit(absl::string_view(text.data(), text.size()), ',')) {
    const auto is_of_uuid = [](char c) { return c == '-' || absl::ascii_isxdigit(c); };
    int number = 0;
    if (absl::SimpleAtoi(part, &number) && number >= 0) {
      gpus.emplace_back(number);
    } else if (part.size() > 4 && absl::StartsWithIgnoreCase(part, "GPU-") &&
               std::ranges::all_of(part.substr(4), is_of_uuid)) {
      gpus.emplace_back(std::string(part));
    } else {
      return absl::InvalidArgumentError("expected CUDA device numbers such as 0,1, UUIDs such as GPU-8f6c21d0, or all");
    }
  }
  return gpus;
}

std::string ToString(const Placement& placement) {
  if (placement.partitioned) return "partitioned";
  std::string text;
  for (const auto& [name, place] : kPlaces) {
    if (placement.*place != 0) absl::StrAppend(&text, text.empty() ? "" : ",", name, "=", placement.*place);
  }
  return text;
}

}  // namespace rxhash::cuda
