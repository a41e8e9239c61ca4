#include "server/http/batch.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "engine/errors/errors.h"
#include "engine/text/text.h"

namespace rxhash::server {
namespace {

absl::Status EmptyBatch() { return absl::InvalidArgumentError("the batch has no items"); }

absl::Status OverfullBatch() {
  return Error(Reason::kTooManyItems, absl::StrCat("the batch has more than ", kMaxHttpBatchItems, " items"));
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ParseHexBatch(std::string_view body) {
  std::vector<std::string> inputs;
  for (const absl::string_view hex : absl::StrSplit(ToAbsl(body), absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty())) {
    if (inputs.size() == kMaxHttpBatchItems) return OverfullBatch();
    std::optional<std::string> input = FromHex(ToStd(hex));
    if (!input) {
      return absl::InvalidArgumentError(
          absl::StrCat("item ", inputs.size() + 1, " is not an even number of hex digits"));
    }
    inputs.push_back(*std::move(input));
  }
  if (inputs.empty()) return EmptyBatch();
  return inputs;
}

absl::StatusOr<std::vector<std::string>> ParseBinaryBatch(std::string_view body) {
  if (body.empty()) return EmptyBatch();
  std::vector<std::string> inputs;
  while (!body.empty()) {
    if (inputs.size() == kMaxHttpBatchItems) return OverfullBatch();
    const size_t length = static_cast<uint8_t>(body.front());
    body.remove_prefix(1);
    if (length > body.size()) {
      return absl::InvalidArgumentError(absl::StrCat("item ", inputs.size() + 1, " should have ", length,
                                                     " bytes, but the body ends after ", body.size()));
    }
    inputs.emplace_back(body.substr(0, length));
    body.remove_prefix(length);
  }
  return inputs;
}

}  // namespace rxhash::server
