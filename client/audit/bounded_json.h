// Reading JSON that may be hostile. Everything here throws a std::exception that names the fault.
#pragma once

#include <nlohmann/json.hpp>

#include "engine/monero/block.h"
#include "engine/monero/difficulty.h"

namespace rxhash::audit {

using Json = nlohmann::json;

// Refuses text that is far deeper, or has far more parts, than a node's reply or a state file.
inline Json ParseBoundedJson(std::string_view text) {
  constexpr int kMaxDepth = 16;
  constexpr size_t kMaxObjects = 4000;  // The parser walks an array each time that an object in it ends.
  constexpr size_t kMaxParts = 200'000;
  size_t objects = 0;
  size_t parts = 0;
  return Json::parse(text, [&](int depth, Json::parse_event_t event, Json& /*value*/) {
    if (event == Json::parse_event_t::object_start) ++objects;
    if (depth > kMaxDepth) throw std::length_error("it is nested too deeply");
    if (objects > kMaxObjects || ++parts > kMaxParts) throw std::length_error("it has too many parts");
    return true;
  });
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
