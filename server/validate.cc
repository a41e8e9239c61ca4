#include "server/validate.h"

#include "absl/strings/str_cat.h"
#include "server/errors.h"
#include "server/options.h"
#include "server/text.h"

namespace rxhash::server {
namespace {

absl::Status CheckLength(std::string_view bytes, size_t limit, absl::string_view what, v1::ErrorReason reason) {
  if (bytes.size() <= limit) return absl::OkStatus();
  return Refuse(reason, absl::StrCat("the ", what, " has ", bytes.size(), " bytes; the limit is ", limit));
}

}  // namespace

absl::StatusOr<const randomx::Algorithm*> AlgorithmNamed(std::string_view name) {
  if (const randomx::Algorithm* found = randomx::FindAlgorithm(name.empty() ? "rx/0" : name)) return found;
  std::string message = absl::StrCat("unknown algorithm ", Excerpt(name), "; this server has");
  for (const randomx::Algorithm& known : randomx::Algorithms()) absl::StrAppend(&message, " ", ToAbsl(known.name));
  return Refuse(v1::ERROR_REASON_UNKNOWN_ALGORITHM, message);
}

absl::Status CheckKey(std::string_view key, const Limits& limits) {
  return CheckLength(key, limits.key_bytes, "key", v1::ERROR_REASON_KEY_TOO_LONG);
}

absl::Status CheckInput(std::string_view input, const Limits& limits) {
  return CheckLength(input, limits.input_bytes, "input", v1::ERROR_REASON_INPUT_TOO_LONG);
}

absl::Status CheckBlockSize(std::string_view block, const Limits& limits) {
  return CheckLength(block, limits.block_bytes, "block", v1::ERROR_REASON_BLOCK_TOO_LONG);
}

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
