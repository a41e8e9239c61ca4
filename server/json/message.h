// Requests in JSON, for the HTTP and pool ports. This header reads and writes the proto's messages, with its own field
// names, bytes in hex, and enum values by name. Protobuf's own JSON has bytes in base64, takes null for absent, and
// counts no items. one_hash.h reads the small objects of other programs' protocols.
#pragma once

#include <google/protobuf/message.h>

#include "server/config/options.h"

namespace rxhash::server {

// Fills the empty `message`. An unknown or repeated field, a null and a value of the wrong type are MALFORMED_REQUEST,
// with the field's path. Absent `items`, or an absent `input` to hash, are INPUT_MISSING. A whole number may stand for
// a difficulty. It stops at the first item past the limit, and takes time and memory in proportion to `text`.
absl::Status MessageFromJson(std::string_view text, const Limits& limits, google::protobuf::Message& message);

// Leaves out empty strings and bytes, unspecified enum values and absent messages.
std::string MessageToJson(const google::protobuf::Message& message);

}  // namespace rxhash::server
