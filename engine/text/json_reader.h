// Reads JSON that may be hostile as a series of events, in time and memory in proportion to its length. The text
//
//   {"a": [1, "b"]}
//
// gives OnValue(object), OnName("a"), OnValue(array), OnValue(1), OnValue("b"), OnEnd() and OnEnd().
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace rxhash {

struct JsonRules {
  std::string_view subject = "it";  // What an error calls the text, such as "the request".
  size_t max_depth = SIZE_MAX;      // Objects and arrays that are open at once.
  size_t max_value_count = SIZE_MAX;
  // For a small file that a person edits: comments are allowed, and a syntax error names its line and not its byte.
  bool is_edited = false;
};

// A whole value, or the start of an object or an array.
struct JsonValue {
  enum class Type { kNull, kBoolean, kNumber, kString, kObject, kArray };

  Type type = Type::kNull;
  std::string text;               // A string's content, "true" or "false", or a number with all of its digits.
  std::optional<uint64_t> whole;  // Of a number below 2^64 that is written with digits alone.
};

// The first event that fails ends the reading, with its status.
class JsonReader {
 public:
  virtual ~JsonReader() = default;

  // Fails with InvalidArgument unless all of `text` is one value within the rules, and with ResourceExhausted if memory
  // runs out. Its own errors quote nothing of the text, which may be a secret.
  absl::Status Read(std::string_view text, const JsonRules& rules = {});

  virtual absl::Status OnValue(JsonValue value) = 0;
  virtual absl::Status OnName(std::string name) = 0;  // Of the field whose value comes next.
  virtual absl::Status OnEnd() = 0;                   // Of the innermost object or array.
};

// The same JSON, or the same fault at the same byte, in a form that nlohmann's parser reads safely; it has no setting
// for either of these. It would take NUL for the end of the text. And after a fault it spells out each line break and
// tab since the last value, which for a body of nothing else takes seconds and 30 times the body's size.
std::string TamedJson(std::string_view text);

}  // namespace rxhash
