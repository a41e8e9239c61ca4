#include "client/tables/json_object.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/system/status.h"

namespace rxhash::tables {
namespace {

class FieldCollector final : public JsonReader {
 public:
  JsonObject object;

  absl::Status OnName(std::string name) override {
    name_ = std::move(name);
    return absl::OkStatus();
  }

  absl::Status OnValue(JsonValue value) override {
    constexpr size_t kMostFields = 1000;
    const bool is_object = value.type == Cell::Type::kObject;
    const bool is_array = value.type == Cell::Type::kArray;
    if (skipped_depth_ > 0) {
      skipped_depth_ += is_object || is_array ? 1 : 0;
    } else if ((is_object && IsWrapper()) || (is_array && name_ == "params" && parents_.size() == 1)) {
      parents_.push_back(parents_.empty() ? "" : absl::StrCat(parents_.back(), name_, "."));
    } else {
      skipped_depth_ = is_object || is_array ? 1 : 0;
      if (skipped_depth_ > 0) value.text = is_object ? "{...}" : "[...]";
      object.fields.push_back({parents_.empty() ? "" : parents_.back(), name_, {std::move(value.text), value.type}});
    }
    name_.clear();
    if (object.fields.size() <= kMostFields) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat("it has more than ", kMostFields, " fields"));
  }

  absl::Status OnEnd() override {
    if (skipped_depth_ == 0) parents_.pop_back();
    if (skipped_depth_ > 0) --skipped_depth_;
    return absl::OkStatus();
  }

 private:
  bool IsWrapper() const {
    constexpr size_t kDeepest = 8;
    constexpr std::string_view kWrappers[] = {"result", "params", "job", "block_header", "error"};
    return parents_.empty() || (parents_.size() < kDeepest && std::ranges::count(kWrappers, name_) > 0);
  }

  std::string name_;
  std::vector<std::string> parents_;  // For each wrapper that is open, JsonField::parents within it.
  size_t skipped_depth_ = 0;
};

}  // namespace

absl::StatusOr<JsonObject> JsonObject::Parse(std::string_view text) {
  FieldCollector collector;
  RXHASH_RETURN_IF_ERROR(collector.Read(text));
  return std::move(collector.object);
}

std::optional<std::string> JsonObject::Find(std::string_view path) const {
  const size_t name_start = path.rfind('.') + 1;
  std::optional<std::string> text;
  for (const JsonField& field : fields) {
    if (field.name != path.substr(name_start) || field.parents != path.substr(0, name_start)) continue;
    (text ? text->append(" and ") : text.emplace()).append(field.value.text);
  }
  return text;
}

std::vector<std::string> JsonObject::Names() const {
  std::vector<std::string> names(fields.size());
  std::ranges::transform(fields, names.begin(), &JsonField::name);
  return names;
}

bool JsonCutter::Feed(char c) {
  if (std::exchange(escaped, false)) return false;
  if (c == '"') in_string = !in_string;
  escaped = in_string && c == '\\';
  if (in_string) return false;
  if (c == '{' || c == '[') ++depth;
  return (c == '}' || c == ']') && --depth <= 0;
}

}  // namespace rxhash::tables
