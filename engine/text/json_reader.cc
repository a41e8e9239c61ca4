#include "engine/text/json_reader.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "engine/text/text.h"

namespace rxhash {
namespace {

// Keeps the rules, and hands the parser's events to a reader. A result of false stops the parser.
class JsonEvents final : public nlohmann::json::json_sax_t {
  using enum JsonValue::Type;

 public:
  JsonEvents(std::string_view text, const JsonRules& rules, JsonReader& reader)
      : text_(text), rules_(rules), reader_(reader) {}

  const absl::Status& status() const { return status_; }

  bool null() override { return Give({kNull}); }
  bool boolean(bool value) override { return Give({kBoolean, value ? "true" : "false"}); }
  bool number_unsigned(uint64_t value) override { return Give({kNumber, std::to_string(value), value}); }
  bool number_integer(int64_t value) override { return Give({kNumber, std::to_string(value)}); }
  bool number_float(double /*value*/, const std::string& digits) override { return Give({kNumber, digits}); }
  bool string(std::string& text) override { return Give({kString, std::move(text)}); }
  bool binary(binary_t& /*value*/) override { return Refuse("is not JSON"); }
  bool key(std::string& name) override { return Keep(reader_.OnName(std::move(name))); }
  bool start_object(size_t /*size*/) override { return Open(kObject); }
  bool start_array(size_t /*size*/) override { return Open(kArray); }
  bool end_object() override { return Close(); }
  bool end_array() override { return Close(); }

  bool parse_error(size_t byte, const std::string& /*token*/, const nlohmann::json::exception& /*error*/) override {
    if (!rules_.is_edited) return Refuse(absl::StrCat("is not JSON in UTF-8, at byte ", byte));
    return Refuse(absl::StrCat("is not JSON in UTF-8, at line ", 1 + std::ranges::count(text_.substr(0, byte), '\n')));
  }

 private:
  bool Give(JsonValue value) {
    if (++value_count_ > rules_.max_value_count) return Refuse("has too many parts");
    return Keep(reader_.OnValue(std::move(value)));
  }

  bool Open(JsonValue::Type type) {
    return ++depth_ > rules_.max_depth ? Refuse("is nested too deeply") : Give({type});
  }

  bool Close() {
    --depth_;
    return Keep(reader_.OnEnd());
  }

  bool Refuse(absl::string_view fault) {
    return Keep(absl::InvalidArgumentError(absl::StrCat(ToAbsl(rules_.subject), " ", fault)));
  }

  bool Keep(absl::Status status) {
    status_ = std::move(status);
    return status_.ok();
  }

  const std::string_view text_;
  const JsonRules& rules_;
  JsonReader& reader_;
  absl::Status status_;
  size_t depth_ = 0;
  size_t value_count_ = 0;
};

}  // namespace

absl::Status JsonReader::Read(std::string_view text, const JsonRules& rules) {
  JsonEvents events(text, rules, *this);
  try {
    // A comment ends at a line break, so an edited file keeps those.
    const std::string tamed =
        rules.is_edited ? absl::StrReplaceAll(ToAbsl(text), {{absl::string_view("\0", 1), "\1"}}) : TamedJson(text);
    nlohmann::json::sax_parse(tamed, &events, nlohmann::json::input_format_t::json, /*strict=*/true,
                              /*ignore_comments=*/rules.is_edited);
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError(absl::StrCat("there is no memory to read ", ToAbsl(rules.subject)));
  }
  return events.status();
}

std::string TamedJson(std::string_view text) {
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

}  // namespace rxhash
