// Reads JSON that may be hostile into a tree.
#pragma once

#include <nlohmann/json.hpp>

#include "absl/status/statusor.h"
#include "engine/text/json_reader.h"

namespace rxhash {

// Fails as JsonReader::Read does, and for an object that has a name twice. A value takes up to 100 bytes in the tree,
// so bound the text's length or the count of its values. nlohmann's own builder lets the last of two equal names win,
// and takes quadratic time if it is given a check.
absl::StatusOr<nlohmann::json> ReadJsonTree(std::string_view text, const JsonRules& rules = {});

}  // namespace rxhash
