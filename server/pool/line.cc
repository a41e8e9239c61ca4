#include "server/pool/line.h"

#include "absl/strings/str_cat.h"
#include "engine/system/status.h"
#include "engine/text/text.h"
#include "server/json/one_hash.h"

namespace rxhash::server {

absl::StatusOr<BareRequest> ReadPoolLine(std::string_view line, const Options& options) {
  RXHASH_ASSIGN_OR_RETURN(const nlohmann::json fields, ReadSmallObject(line, options));
  const std::string* name = StringIn(fields, "algo");
  if (name == nullptr || name->empty()) return absl::InvalidArgumentError("algo must name an algorithm");
  RXHASH_ASSIGN_OR_RETURN(const randomx::Algorithm* algorithm, service::AlgorithmNamed(*name));
  if (algorithm->proves_by_commitment) {
    return absl::InvalidArgumentError(absl::StrCat("this protocol does not say whether the result of ",
                                                   ToAbsl(algorithm->name), " is its hash or its commitment"));
  }
  for (const auto& field : fields.items()) {
    constexpr std::array<std::string_view, 4> kKnown = {"algo", "blob", "seed_hash", "height"};
    if (std::ranges::count(kKnown, field.key()) == 0) {
      return absl::InvalidArgumentError("unknown field " + Excerpt(field.key()));
    }
  }
  if (const std::string* blob = StringIn(fields, "blob"); blob != nullptr && blob->empty()) {
    return absl::InvalidArgumentError("blob is empty");
  }
  return OneHashRequest(*algorithm, fields, "blob");
}

std::string PoolReply(const absl::StatusOr<std::vector<Hash256>>& hashes) {
  return hashes.ok() ? absl::StrCat(R"({"result":")", ToHex(AsText(hashes->front())), "\"}\n")
                     : absl::StrCat(R"({"error":)", JsonString(ToStd(hashes.status().message())), "}\n");
}

}  // namespace rxhash::server
