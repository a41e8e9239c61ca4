// The bodies of randomx-service's POST /batch.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace rxhash::server {

inline constexpr size_t kMaxHttpBatchItems = 256;

// Both give 1 to kMaxHttpBatchItems inputs. They fail with kTooManyItems if there are more, and otherwise name the item
// at fault.

// Inputs in hex, with any white space between and around them.
absl::StatusOr<std::vector<std::string>> ParseHexBatch(std::string_view body);

// Inputs with a length byte before each.
absl::StatusOr<std::vector<std::string>> ParseBinaryBatch(std::string_view body);

}  // namespace rxhash::server
