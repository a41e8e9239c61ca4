#include "server/json/message.h"

#include <set>

#include "absl/strings/str_cat.h"
#include "server/base/text.h"
#include "server/json/reader.h"

namespace rxhash::server {
namespace {

using google::protobuf::Message;
using Field = google::protobuf::FieldDescriptor;

// A descriptor's names are strings in some releases of Protobuf, and views in others.
template <typename Descriptor>
std::string NameOf(const Descriptor* descriptor) {
  return std::string(descriptor->name());
}

bool IsDifficulty(const Field* field) { return NameOf(field).ends_with("difficulty"); }

// Protobuf cannot tell these fields from empty ones when they are left out, as JavaScript leaves out what is undefined.
// Elsewhere the message itself shows what is missing.
bool IsRequired(const Field* field) {
  return NameOf(field) == "items" ||
         (field->containing_type() == v1::HashItem::descriptor() && field->number() == v1::HashItem::kInputFieldNumber);
}

// What a value of the field must be, for an error message. Requests have no fields of other types.
std::string ExpectedValue(const Field* field) {
  if (field->is_repeated()) return "an array of objects";
  if (field->type() == Field::TYPE_MESSAGE) return "an object";
  if (field->type() == Field::TYPE_BOOL) return "true or false";
  if (field->type() == Field::TYPE_BYTES) return "a string with an even number of hex digits";
  if (IsDifficulty(field)) return "a string, or a whole number below 2^64";
  if (field->type() != Field::TYPE_ENUM) return "a string";
  std::string names = "one of";
  for (int i = 0; i < field->enum_type()->value_count(); ++i) names += " " + NameOf(field->enum_type()->value(i));
  return names;
}

// Writes each value into its field as the parser meets it.
class MessageReader final : public JsonReader {
 public:
  MessageReader(const Limits& limits, Message& root) : limits_(limits), root_(root) {}

  bool start_object(size_t /*size*/) override {
    if (levels_.empty()) return Enter(&root_);
    const Level& level = levels_.back();
    if (!level.in_array) {
      return Wants(Field::TYPE_MESSAGE) ? Enter(reflection().MutableMessage(level.message, level.field)) : WrongValue();
    }
    absl::Status room = CheckItemCount(size_t{1} + reflection().FieldSize(*level.message, level.field), limits_);
    return room.ok() ? Enter(reflection().AddMessage(level.message, level.field)) : Stop(std::move(room));
  }

  bool key(std::string& name) override {
    Level& level = levels_.back();
    const auto* type = level.message->GetDescriptor();
    const Field* field = type->FindFieldByName(name);
    level.field = nullptr;
    if (field == nullptr) {
      std::string known;
      for (int i = 0; i < type->field_count(); ++i) known += " " + NameOf(type->field(i));
      return Fail(absl::StrCat("has the unknown field ", Excerpt(name), "; its fields are", known));
    }
    if (!level.seen.insert(field).second) return Fail(absl::StrCat("has the field ", name, " twice"));
    if (const auto* choice = field->containing_oneof()) {
      const Field* other = reflection().GetOneofFieldDescriptor(*level.message, choice);
      if (other != nullptr) return Fail(absl::StrCat("has both ", NameOf(other), " and ", name));
    }
    level.field = field;
    return true;
  }

  bool end_object() override {
    Level& level = levels_.back();
    level.field = nullptr;
    const auto* type = level.message->GetDescriptor();
    for (int i = 0; i < type->field_count(); ++i) {
      if (!IsRequired(type->field(i)) || level.seen.contains(type->field(i))) continue;
      return Stop(Refuse(v1::ERROR_REASON_INPUT_MISSING, absl::StrCat(Path(), " has no ", NameOf(type->field(i)))));
    }
    levels_.pop_back();
    return true;
  }

  bool start_array(size_t /*size*/) override {
    if (levels_.empty() || levels_.back().in_array || !levels_.back().field->is_repeated()) return WrongValue();
    levels_.back().in_array = true;
    return true;
  }

  bool end_array() override {
    levels_.back().in_array = false;
    return true;
  }

  bool string(std::string& text) override {
    if (Wants(Field::TYPE_STRING)) return SetString(std::move(text));
    if (Wants(Field::TYPE_BYTES)) {
      std::optional<std::string> bytes = FromHex(text);
      return bytes ? SetString(*std::move(bytes)) : WrongValue();
    }
    const auto* value = Wants(Field::TYPE_ENUM) ? levels_.back().field->enum_type()->FindValueByName(text) : nullptr;
    if (value == nullptr) return WrongValue();
    reflection().SetEnum(levels_.back().message, levels_.back().field, value);
    return true;
  }

  bool boolean(bool value) override {
    if (!Wants(Field::TYPE_BOOL)) return WrongValue();
    reflection().SetBool(levels_.back().message, levels_.back().field, value);
    return true;
  }

  bool number_unsigned(uint64_t value) override {
    if (!Wants(Field::TYPE_STRING) || !IsDifficulty(levels_.back().field)) return WrongValue();
    return SetString(std::to_string(value));
  }

  // Null is refused because JavaScript writes it for NaN, and a check that was asked for would be left out.
  bool null() override { return WrongValue(); }
  bool number_integer(int64_t /*negative*/) override { return WrongValue(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return WrongValue(); }

 private:
  // An object that has begun and not ended.
  struct Level {
    Message* message;
    const Field* field = nullptr;  // The one whose value comes next.
    bool in_array = false;
    std::set<const Field*> seen;
  };

  const google::protobuf::Reflection& reflection() const { return *levels_.back().message->GetReflection(); }

  bool Wants(Field::Type type) const {
    return !levels_.empty() && !levels_.back().field->is_repeated() && levels_.back().field->type() == type;
  }

  bool Enter(Message* message) {
    levels_.push_back({message});
    return true;
  }

  bool SetString(std::string value) {
    reflection().SetString(levels_.back().message, levels_.back().field, std::move(value));
    return true;
  }

  bool WrongValue() { return Fail("must be " + (levels_.empty() ? "an object" : ExpectedValue(levels_.back().field))); }

  bool Fail(const std::string& fault) { return Malformed(absl::StrCat(Path(), " ", fault)); }

  // Where the parser is, such as "items[2].input".
  std::string Path() const {
    std::string path;
    for (const Level& level : levels_) {
      if (level.field == nullptr) break;
      absl::StrAppend(&path, path.empty() ? "" : ".", NameOf(level.field));
      if (!level.in_array || &level == &levels_.back()) continue;
      absl::StrAppend(&path, "[", level.message->GetReflection()->FieldSize(*level.message, level.field) - 1, "]");
    }
    return path.empty() ? "the request" : path;
  }

  const Limits& limits_;
  Message& root_;
  std::vector<Level> levels_;
};

// Empty if the field is to be left out. Messages that are written have no fields of other types.
std::string ValueToJson(const Message& message, const Field* field) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  if (field->is_repeated()) {
    std::string array = "[";
    for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
      absl::StrAppend(&array, i == 0 ? "" : ",", MessageToJson(reflection.GetRepeatedMessage(message, field, i)));
    }
    return array + "]";
  }
  if (field->type() == Field::TYPE_BOOL) return reflection.GetBool(message, field) ? "true" : "false";
  if (field->type() == Field::TYPE_INT32) return std::to_string(reflection.GetInt32(message, field));
  if (field->type() == Field::TYPE_INT64) return std::to_string(reflection.GetInt64(message, field));
  if (!reflection.HasField(message, field) && !IsRequired(field)) return "";
  if (field->type() == Field::TYPE_MESSAGE) return MessageToJson(reflection.GetMessage(message, field));
  if (field->type() == Field::TYPE_ENUM) return JsonString(NameOf(reflection.GetEnum(message, field)));
  const std::string text = reflection.GetString(message, field);
  return field->type() == Field::TYPE_BYTES ? absl::StrCat("\"", ToHex(text), "\"") : JsonString(text);
}

}  // namespace

absl::Status MessageFromJson(std::string_view text, const Limits& limits, Message& message) {
  return MessageReader(limits, message).Read(text);
}

std::string MessageToJson(const Message& message) {
  std::string object = "{";
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const Field* field = message.GetDescriptor()->field(i);
    const std::string value = ValueToJson(message, field);
    if (!value.empty()) absl::StrAppend(&object, object.size() > 1 ? ",\"" : "\"", NameOf(field), "\":", value);
  }
  return object + "}";
}

}  // namespace rxhash::server
