// The fields of a node's reply or a state file. Like nlohmann's own accessors, these throw a std::exception that names
// the fault.
#pragma once

#include "engine/monero/block.h"
#include "engine/monero/difficulty.h"
#include "engine/text/json_tree.h"

namespace rxhash::audit {

using Json = nlohmann::json;

// Refuses text that is far deeper, or has far more values, than either of them.
inline Json JsonIn(std::string_view text) {
  absl::StatusOr<Json> json = ReadJsonTree(text, {.max_depth = 16, .max_value_count = 200'000});
  if (!json.ok()) throw std::range_error(std::string(json.status().message()));
  return *std::move(json);
}

// Unlike the library's conversion, it takes no negative number and no fraction.
inline uint64_t WholeNumberIn(const Json& value) { return value.get_ref<const uint64_t&>(); }

inline Hash256 IdIn(const Json& value) {
  const auto id = monero::ParseId(value.get_ref<const std::string&>());
  if (!id) throw std::range_error("an id is not 64 hex digits");
  return *id;
}

inline monero::Difficulty DifficultyIn(const Json& value) {
  const auto difficulty = monero::ParseDifficulty(value.get_ref<const std::string&>());
  if (!difficulty.ok()) throw std::range_error(std::string(difficulty.status().message()));
  return *difficulty;
}

}  // namespace rxhash::audit
