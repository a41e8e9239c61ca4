// The one way in which a caller's text reaches the JSON library.
#pragma once

#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "server/api/errors.h"

namespace rxhash::server {

// The same JSON, or the same fault at the same byte, in a form that the library reads safely. It would take NUL for the
// end of the text. And after a fault it spells out each line break and tab since the last value, which for a body of
// nothing else takes seconds and 30 times the body's size.
inline std::string TamedJson(std::string_view text) {
  std::string tamed(text);
  bool in_string = false, escaped = false;
  for (char& byte : tamed) {
    if (byte == '\0') byte = '\1';
    if (!in_string && (byte == '\n' || byte == '\r' || byte == '\t')) byte = ' ';
    if (byte == '"' && !escaped) in_string = !in_string;
    escaped = byte == '\\' && !escaped;
  }
  return tamed;
}

// A subclass gets each value as the parser meets it.
class JsonReader : public nlohmann::json::json_sax_t {
 public:
  // Call it once. Fails with MALFORMED_REQUEST unless all of `text` is one value, with OUT_OF_MEMORY, or with the
  // subclass's own fault.
  absl::Status Read(std::string_view text) {
    try {
      nlohmann::json::sax_parse(TamedJson(text), this);
    } catch (const std::bad_alloc&) {
      return Refuse(v1::ERROR_REASON_OUT_OF_MEMORY, "there is no memory to read the request");
    }
    return fault_;
  }

  bool binary(binary_t& /*value*/) final { return Malformed("the request is not JSON"); }

  bool parse_error(size_t position, const std::string& /*token*/, const nlohmann::json::exception& /*error*/) final {
    return Malformed(absl::StrCat("the request is not JSON in UTF-8, at byte ", position));
  }

 protected:
  // Each gives false, which stops the parser.
  bool Stop(absl::Status fault) {
    fault_ = std::move(fault);
    return false;
  }
  bool Malformed(absl::string_view cause) { return Stop(Refuse(v1::ERROR_REASON_MALFORMED_REQUEST, cause)); }

 private:
  absl::Status fault_;
};

}  // namespace rxhash::server
