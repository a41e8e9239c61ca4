#include "server/json/message.h"

#include <nlohmann/json.hpp>
#include <set>

#include "absl/strings/str_cat.h"
#include "engine/system/status.h"
#include "engine/text/json_reader.h"
#include "engine/text/text.h"
#include "rxhash/v1/rxhash.pb.h"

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

  absl::Status OnValue(JsonValue value) override {
    using enum JsonValue::Type;
    if (levels_.empty()) return value.type == kObject ? Enter(&root_) : Fail("must be an object");
    Level& level = levels_.back();
    if (!level.field->is_repeated()) return SetField(*level.message, level.field, std::move(value));
    if (value.type != (level.in_array ? kObject : kArray)) return WrongValue();
    if (!std::exchange(level.in_array, true)) return absl::OkStatus();
    RXHASH_RETURN_IF_ERROR(limits_.CheckItemCount(size_t{1} + reflection().FieldSize(*level.message, level.field)));
    return Enter(reflection().AddMessage(level.message, level.field));
  }

  absl::Status OnName(std::string name) override {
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
    return absl::OkStatus();
  }

  absl::Status OnEnd() override {
    Level& level = levels_.back();
    if (std::exchange(level.in_array, false)) return absl::OkStatus();
    level.field = nullptr;
    const auto* type = level.message->GetDescriptor();
    for (int i = 0; i < type->field_count(); ++i) {
      if (!IsRequired(type->field(i)) || level.seen.contains(type->field(i))) continue;
      return Error(Reason::kInputMissing, absl::StrCat(Path(), " has no ", NameOf(type->field(i))));
    }
    levels_.pop_back();
    return absl::OkStatus();
  }

 private:
  // An object that has begun and not ended.
  struct Level {
    Message* message;
    const Field* field = nullptr;  // The one whose value comes next.
    bool in_array = false;
    std::set<const Field*> seen;
  };

  const google::protobuf::Reflection& reflection() const { return *levels_.back().message->GetReflection(); }

  // Null is refused because JavaScript writes it for NaN, and a check that was asked for would be left out.
  absl::Status SetField(Message& message, const Field* field, JsonValue value) {
    using enum JsonValue::Type;
    const auto is = [&](Field::Type wanted, JsonValue::Type given) {
      return field->type() == wanted && value.type == given;
    };
    if (is(Field::TYPE_MESSAGE, kObject)) return Enter(reflection().MutableMessage(&message, field));
    if (is(Field::TYPE_BOOL, kBoolean)) {
      reflection().SetBool(&message, field, value.text == "true");
    } else if (is(Field::TYPE_STRING, kString) || (value.whole && IsDifficulty(field))) {
      reflection().SetString(&message, field, std::move(value.text));
    } else if (auto bytes = is(Field::TYPE_BYTES, kString) ? FromHex(value.text) : std::nullopt) {
      reflection().SetString(&message, field, *std::move(bytes));
    } else if (is(Field::TYPE_ENUM, kString) && field->enum_type()->FindValueByName(value.text) != nullptr) {
      reflection().SetEnum(&message, field, field->enum_type()->FindValueByName(value.text));
    } else {
      return WrongValue();
    }
    return absl::OkStatus();
  }

  absl::Status Enter(Message* message) {
    levels_.push_back({message});
    return absl::OkStatus();
  }

  absl::Status WrongValue() const { return Fail("must be " + ExpectedValue(levels_.back().field)); }
  absl::Status Fail(const std::string& fault) const { return absl::InvalidArgumentError(Path() + " " + fault); }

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
  if (field->type() == Field::TYPE_DOUBLE) return nlohmann::json(reflection.GetDouble(message, field)).dump();
  if (!reflection.HasField(message, field) && !IsRequired(field)) return "";
  if (field->type() == Field::TYPE_MESSAGE) return MessageToJson(reflection.GetMessage(message, field));
  if (field->type() == Field::TYPE_ENUM) return JsonString(NameOf(reflection.GetEnum(message, field)));
  const std::string text = reflection.GetString(message, field);
  return field->type() == Field::TYPE_BYTES ? absl::StrCat("\"", ToHex(text), "\"") : JsonString(text);
}

}  // namespace

absl::Status MessageFromJson(std::string_view text, const Limits& limits, Message& message) {
  return MessageReader(limits, message).Read(text, {.subject = "the request"});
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
