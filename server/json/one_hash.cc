#include "server/json/one_hash.h"

#include "absl/strings/str_cat.h"
#include "engine/text/text.h"

namespace rxhash::server {

size_t MaxOneHashBytes(const Options& options) {
  return std::min(2 * options.item_limits.input_bytes + 1024, options.limits.request_bytes);
}

absl::StatusOr<nlohmann::json> ReadSmallObject(std::string_view text, const Options& options) {
  if (const size_t limit = MaxOneHashBytes(options); text.size() > limit) {
    return Error(Reason::kInputTooLong, absl::StrCat("the request is longer than the limit of ", limit, " bytes"));
  }
  absl::StatusOr<nlohmann::json> tree = ReadJsonTree(text, {.subject = "the request"});
  if (tree.ok() && !tree->is_object()) return absl::InvalidArgumentError("the request is not a JSON object");
  return tree;
}

const std::string* StringIn(const nlohmann::json& object, const char* name) {
  return object.contains(name) ? object[name].get_ptr<const std::string*>() : nullptr;
}

absl::StatusOr<BareRequest> OneHashRequest(const randomx::Algorithm& algorithm, const nlohmann::json& fields,
                                           const char* blob_name) {
  const auto bytes_of = [&fields](const char* name) {
    const std::string* hex = StringIn(fields, name);
    return hex != nullptr ? FromHex(*hex) : std::nullopt;
  };
  const std::optional<std::string> blob = bytes_of(blob_name), seed = bytes_of("seed_hash");
  if (!blob) {
    const char* fault = fields.contains(blob_name) ? " must be an even number of hex digits" : " is missing";
    return Error(Reason::kInputMissing, absl::StrCat(blob_name, fault));
  }
  if (!seed || seed->size() != sizeof(Hash256)) return Error(Reason::kKeyMissing, "seed_hash must be 64 hex digits");
  return BareRequest{&algorithm, *seed, {*blob}};
}

}  // namespace rxhash::server
