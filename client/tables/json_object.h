// One JSON object as a list of fields.
#pragma once

#include "client/tables/columns.h"

namespace rxhash::tables {

struct JsonField {
  std::string parents;  // Such as "result.job.", or empty for the object's own field.
  std::string name;
  Cell value;
};

struct JsonObject {
  // Those inside the objects that monerod and stratum wrap a proof in are among them, and so are the values of an
  // array `params`, which have no name. Any other object or array is one field, with a stand-in for its text.
  std::vector<JsonField> fields;

  // Fails if the text is not JSON, or has over 1,000 fields. Numbers keep their digits, however many.
  static absl::StatusOr<JsonObject> Parse(std::string_view text);

  // The text at a path such as "params.id". A repeated field's values are joined, so that it equals neither of them.
  std::optional<std::string> Find(std::string_view path) const;
  std::string Text(std::string_view path) const { return Find(path).value_or(""); }

  std::vector<std::string> Names() const;
};

// Follows a value byte by byte to find its end. No JSON library can go on after a broken value, so values are cut apart
// with this and parsed one by one.
struct JsonCutter {
  int64_t depth = 0;
  bool in_string = false;
  bool escaped = false;

  // True if `c` closes the outermost object or array.
  bool Feed(char c);
};

}  // namespace rxhash::tables
