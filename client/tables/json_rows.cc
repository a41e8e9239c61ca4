// The rows of JSON: objects one after another, as in JSON Lines and saved replies, or in arrays.
#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/tables/row_reader.h"
#include "engine/system/status.h"
#include "engine/text/json_reader.h"

namespace rxhash::tables {
namespace {

// Collects an object's fields as text, with those of the objects that monerod and stratum wrap a proof in. Numbers keep
// their digits, however many.
class FieldCollector final : public JsonReader {
 public:
  std::vector<std::string> names;
  std::vector<Cell> values;

  absl::Status OnName(std::string name) override {
    name_ = std::move(name);
    return absl::OkStatus();
  }

  absl::Status OnValue(JsonValue value) override {
    constexpr size_t kMostFields = 1000;
    const bool is_object = value.type == Cell::Type::kObject;
    const bool is_wrapper =
        name_ == "result" || name_ == "params" || name_ == "job" || name_ == "block_header" || name_ == "error";
    if (skipped_depth_ == 0 && is_object && (std::exchange(at_start_, false) || is_wrapper)) return absl::OkStatus();
    const bool is_skipped = skipped_depth_ > 0;
    if (is_object || value.type == Cell::Type::kArray) {
      ++skipped_depth_;
      value.text = is_object ? "{...}" : "[...]";
    }
    if (is_skipped) return absl::OkStatus();

    // A reply repeats some fields in its header.
    Cell cell{std::move(value.text), value.type};
    const size_t earlier = std::ranges::find(names, name_) - names.begin();
    if (earlier < names.size() && values[earlier] == cell) return absl::OkStatus();
    names.push_back(name_);
    values.push_back(std::move(cell));
    if (names.size() <= kMostFields) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat("it has more than ", kMostFields, " fields"));
  }

  absl::Status OnEnd() override {
    if (skipped_depth_ > 0) --skipped_depth_;
    return absl::OkStatus();
  }

 private:
  std::string name_;
  bool at_start_ = true;
  size_t skipped_depth_ = 0;
};

class JsonRows final : public RowReader {
 public:
  JsonRows(LineReader& text, const TableNeeds& needs) : text_(text), needs_(needs) {}

  absl::StatusOr<std::optional<Row>> Next() override {
    int c = PeekPastMark();
    for (; c == '[' || c == ']' || c == ',' || absl::ascii_isspace(c); c = PeekPastMark()) {
      if (c == '[' || c == ']') open_array_count_ += c == '[' ? 1 : -1;
      text_.Get();
    }
    if (c == EOF && open_array_count_ > 0)
      return absl::InvalidArgumentError("an array is never closed; the file may be cut short");
    if (c == EOF) return std::nullopt;
    const int64_t line_number = text_.line_number_ahead();
    RXHASH_ASSIGN_OR_RETURN(const std::string record, ReadRecord(line_number));
    FieldCollector fields;
    if (c != '{') return Faulty(line_number, "it is not a JSON object");
    if (const absl::Status read = fields.Read(record); !read.ok())
      return Faulty(line_number, std::string(read.message()));
    return RowOf(line_number, fields.names, std::move(fields.values));
  }

 private:
  // Joining files leaves a byte-order mark between two objects.
  int PeekPastMark() {
    text_.SkipByteOrderMark();
    return text_.Peek();
  }

  // An object, up to its closing brace, or anything else up to the next comma or line end. A line that begins as JSON
  // Lines do begins a new object, so one that was cut short costs only its own row. No JSON library can go on after a
  // broken value, so the objects are cut apart here and parsed one by one.
  absl::StatusOr<std::string> ReadRecord(int64_t line_number) {
    std::string record;
    int64_t depth = 0;
    bool in_string = false;
    bool escaped = false;
    for (int c = text_.Peek(); c != EOF; c = text_.Peek()) {
      const bool ends_line = c == '\n' || c == '\r';
      if (ends_line && (in_string || depth == 0)) break;
      if (!in_string && depth == 0 && (c == ',' || c == ']')) break;
      const bool begins_line = !record.empty() && (record.back() == '\n' || record.back() == '\r');
      if (begins_line && c == '{' && text_.Peek(1) == '"') break;
      if (record.size() == kMaxRecordBytes) {
        return absl::InvalidArgumentError(absl::StrCat(
            "line ", line_number, ": an object is never closed, or is longer than ", kMaxRecordBytes >> 20, " MiB"));
      }
      record += static_cast<char>(text_.Get());
      if (std::exchange(escaped, false)) continue;
      if (c == '"') in_string = !in_string;
      escaped = in_string && c == '\\';
      if (in_string) continue;
      if (c == '{' || c == '[') ++depth;
      if ((c == '}' || c == ']') && --depth <= 0) break;
    }
    return record;
  }

  Row RowOf(int64_t line_number, const std::vector<std::string>& names, std::vector<Cell> values) {
    if (!layout_ || layout_->names() != names) {
      auto layout = Layout::Of(names, needs_);
      const size_t message = std::ranges::find(names, "message") - names.begin();  // Of JSON-RPC's error.
      if (!layout.ok() && message < names.size())
        return Faulty(line_number, "it has no proof, but the message: " + values[message].text.substr(0, 200));
      if (!layout.ok()) return Faulty(line_number, absl::StrCat("the object ", layout.status().message()));
      layout_ = *std::move(layout);
      DescribeIfNew();
    }
    return layout_->Pick(line_number, std::move(values));
  }

  // Objects need not all have the same fields, so each new name is reported.
  void DescribeIfNew() {
    constexpr size_t kMostDescriptions = 10;
    const auto is_new = [this](const std::string& name) { return !described_names_.contains(name); };
    if (description_count_ > kMostDescriptions || std::ranges::none_of(layout_->names(), is_new)) return;
    if (++description_count_ > kMostDescriptions)
      return needs_.tell("later objects have yet other fields, which are not listed");
    described_names_.insert(layout_->names().begin(), layout_->names().end());
    layout_->Describe("fields", needs_);
    if (const absl::Status kept = layout_->CheckKept(needs_); !kept.ok())
      needs_.tell("an object " + std::string(kept.message()));
  }

  Row Faulty(int64_t line_number, const std::string& cause) const {
    return {.line_number = line_number,
            .fault = absl::InvalidArgumentError(cause),
            .kept = std::vector<std::string>(needs_.kept_names.size())};
  }

  LineReader& text_;
  const TableNeeds& needs_;
  int64_t open_array_count_ = 0;
  std::optional<Layout> layout_;
  std::set<std::string> described_names_;
  size_t description_count_ = 0;
};

}  // namespace

// A table's title may begin with a bracket too, so the mark after it decides.
std::unique_ptr<RowReader> OpenJsonRows(LineReader& text, const TableNeeds& needs) {
  constexpr size_t kMostBytes = 4096;
  std::string marks;
  for (size_t i = 0; i < kMostBytes && text.Peek(i) != EOF; ++i) {
    if (!absl::ascii_isspace(text.Peek(i))) marks += static_cast<char>(text.Peek(i));
    if (!marks.empty() && marks != "{" && marks != "[") break;
  }
  const bool is_json = marks == "{\"" || marks == "{}" || marks == "[{" || marks == "[]" || marks == "[[";
  return is_json ? std::make_unique<JsonRows>(text, needs) : nullptr;
}

}  // namespace rxhash::tables
