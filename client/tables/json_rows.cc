#include "client/tables/json_rows.h"

#include <nlohmann/json.hpp>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace rxhash::tables {
namespace {

// Collects an object's fields as text, with those of the objects that monerod and stratum wrap a proof in. Numbers keep
// their digits, however many.
class FieldCollector final : public nlohmann::json::json_sax_t {
 public:
  std::vector<std::string> names;
  std::vector<Cell> values;
  std::string fault;

  bool null() override { return Add({"", Cell::Type::kNull}); }
  bool boolean(bool value) override { return Add({value ? "true" : "false"}); }
  bool number_integer(int64_t value) override { return Add({std::to_string(value), Cell::Type::kNumber}); }
  bool number_unsigned(uint64_t value) override { return Add({std::to_string(value), Cell::Type::kNumber}); }
  bool number_float(double /*value*/, const std::string& text) override { return Add({text, Cell::Type::kNumber}); }
  bool string(std::string& value) override { return Add({std::move(value), Cell::Type::kString}); }
  bool binary(binary_t& /*value*/) override { return false; }

  bool key(std::string& name) override {
    name_ = std::move(name);
    return true;
  }

  bool start_object(size_t /*size*/) override {
    const bool is_wrapper =
        name_ == "result" || name_ == "params" || name_ == "job" || name_ == "block_header" || name_ == "error";
    return (skipped_depth_ == 0 && (std::exchange(at_start_, false) || is_wrapper)) || Skip("{...}");
  }
  bool start_array(size_t /*size*/) override { return Skip("[...]"); }
  bool end_array() override { return end_object(); }
  bool end_object() override {
    if (skipped_depth_ > 0) --skipped_depth_;
    return true;
  }

  bool parse_error(size_t position, const std::string& /*token*/, const nlohmann::json::exception& /*error*/) override {
    fault = absl::StrCat("it is not JSON in UTF-8, at byte ", position, " of the object");
    return false;
  }

 private:
  bool Skip(const char* stand_in) {
    const bool added = Add({stand_in});
    ++skipped_depth_;
    return added;
  }

  bool Add(Cell value) {
    constexpr size_t kMostFields = 1000;
    if (skipped_depth_ > 0) return true;
    // A reply repeats some fields in its header.
    const size_t earlier = std::ranges::find(names, name_) - names.begin();
    if (earlier < names.size() && values[earlier] == value) return true;
    names.push_back(name_);
    values.push_back(std::move(value));
    if (names.size() > kMostFields) fault = absl::StrCat("it has more than ", kMostFields, " fields");
    return fault.empty();
  }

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
    const auto record = ReadRecord(line_number);
    if (!record.ok()) return record.status();
    FieldCollector fields;
    if (c != '{') return Faulty(line_number, "it is not a JSON object");
    if (!nlohmann::json::sax_parse(*record, &fields)) return Faulty(line_number, fields.fault);
    return RowOf(line_number, fields.names, std::move(fields.values));
  }

 private:
  // Joining files leaves a byte-order mark between two objects.
  int PeekPastMark() {
    text_.SkipByteOrderMark();
    return text_.Peek();
  }

  // An object, up to its closing brace, or anything else up to the next comma or line end. A line that begins as JSON
  // Lines do begins a new object, so one that was cut short costs only its own row.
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
bool BeginsLikeJson(LineReader& text) {
  constexpr size_t kMostBytes = 4096;
  std::string marks;
  for (size_t i = 0; i < kMostBytes && text.Peek(i) != EOF; ++i) {
    if (!absl::ascii_isspace(text.Peek(i))) marks += static_cast<char>(text.Peek(i));
    if (!marks.empty() && marks != "{" && marks != "[") break;
  }
  return marks == "{\"" || marks == "{}" || marks == "[{" || marks == "[]" || marks == "[[";
}

std::unique_ptr<RowReader> OpenJsonRows(LineReader& text, const TableNeeds& needs) {
  return std::make_unique<JsonRows>(text, needs);
}

}  // namespace rxhash::tables
