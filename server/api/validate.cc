#include "server/api/validate.h"

#include "absl/strings/str_cat.h"
#include "server/api/errors.h"
#include "server/config/options.h"

namespace rxhash::server {

absl::Status CheckItemCount(size_t count, const Limits& limits) {
  if (count <= limits.item_count) return absl::OkStatus();
  return Refuse(v1::ERROR_REASON_TOO_MANY_ITEMS,
                absl::StrCat("the request has more items than the limit of ", limits.item_count));
}

absl::StatusOr<monero::Target> OptionalTarget(std::string_view difficulty, std::string_view target,
                                              absl::string_view prefix) {
  if (!target.empty()) {
    if (!difficulty.empty()) {
      return Refuse(v1::ERROR_REASON_INVALID_TARGET,
                    absl::StrCat("give a ", prefix, "difficulty or a ", prefix, "target, not both"));
    }
    if (target.size() == sizeof(Hash256)) return monero::Target::FromBigEndian(LoadBytes<Hash256>(target.data()));
    return Refuse(v1::ERROR_REASON_INVALID_TARGET,
                  absl::StrCat("the ", prefix, "target has ", target.size(), " bytes, not 32"));
  }
  if (difficulty.empty()) return monero::Target();
  const absl::StatusOr<monero::Difficulty> parsed = monero::ParseDifficulty(difficulty);
  if (parsed.ok()) return monero::Target(*parsed);
  return Refuse(v1::ERROR_REASON_INVALID_DIFFICULTY, absl::StrCat(prefix, parsed.status().message()));
}

}  // namespace rxhash::server
