// What monerod's calc_pow and MoneroOcean's verifier have in common: a small JSON object that asks for one hash.
#pragma once

#include "engine/text/json_tree.h"
#include "server/api/call.h"

namespace rxhash::server {

// The longest input in hex, and room for the other fields.
size_t MaxOneHashBytes(const Options& options);

absl::StatusOr<nlohmann::json> ReadSmallObject(std::string_view text, const Options& options);

// Null if it is absent or of another type.
const std::string* StringIn(const nlohmann::json& object, const char* name);

// From `seed_hash` and the blob of that name. A fault of the blob is kInputMissing.
absl::StatusOr<BareRequest> OneHashRequest(const randomx::Algorithm& algorithm, const nlohmann::json& fields,
                                           const char* blob_name);

}  // namespace rxhash::server
