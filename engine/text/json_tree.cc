#include "engine/text/json_tree.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/system/status.h"
#include "engine/text/text.h"

namespace rxhash {
namespace {

// Takes the text of a string.
nlohmann::json NodeOf(JsonValue& value) {
  switch (value.type) {
    case JsonValue::Type::kBoolean:
      return value.text == "true";
    case JsonValue::Type::kNumber:
      return value.whole ? nlohmann::json(*value.whole) : nlohmann::json::parse(value.text);
    case JsonValue::Type::kString:
      return std::move(value.text);
    case JsonValue::Type::kObject:
      return nlohmann::json::object();
    case JsonValue::Type::kArray:
      return nlohmann::json::array();
    case JsonValue::Type::kNull:
      break;
  }
  return nullptr;
}

class TreeBuilder final : public JsonReader {
 public:
  TreeBuilder(nlohmann::json& root, std::string_view subject) : subject_(subject), named_(&root) {}

  absl::Status OnValue(JsonValue value) override {
    nlohmann::json& place = !open_.empty() && open_.back()->is_array() ? open_.back()->emplace_back() : *named_;
    place = NodeOf(value);
    if (place.is_structured()) open_.push_back(&place);
    return absl::OkStatus();
  }

  absl::Status OnName(std::string name) override {
    if (open_.back()->contains(name)) {
      return absl::InvalidArgumentError(absl::StrCat(ToAbsl(subject_), " has the field ", Excerpt(name), " twice"));
    }
    named_ = &(*open_.back())[name];
    return absl::OkStatus();
  }

  absl::Status OnEnd() override {
    open_.pop_back();
    return absl::OkStatus();
  }

 private:
  const std::string_view subject_;
  nlohmann::json* named_;              // Where the next value goes, unless it is in an array.
  std::vector<nlohmann::json*> open_;  // The objects and arrays that have begun and not ended.
};

}  // namespace

absl::StatusOr<nlohmann::json> ReadJsonTree(std::string_view text, const JsonRules& rules) {
  nlohmann::json root;
  RXHASH_RETURN_IF_ERROR(TreeBuilder(root, rules.subject).Read(text, rules));
  return absl::StatusOr<nlohmann::json>(absl::in_place, std::move(root));
}

}  // namespace rxhash
