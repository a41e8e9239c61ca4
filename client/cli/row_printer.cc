#include "client/cli/row_printer.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace rxhash::cli {
namespace {

// A million rows with the same slip get a few lines and a count.
constexpr int64_t kNoticesShown = 5;

std::string PlaceOf(const RowTag& row) {
  return row.line_number == 0 ? "" : absl::StrCat("line ", row.line_number, ": ");
}

// A spreadsheet runs a cell that begins like a formula, and takes a leading quote for the start of a quoted field.
std::string AsSpreadsheetText(const std::string& text) {
  const size_t first = text.find_first_not_of(' ');
  return first != std::string::npos && std::string_view("=+-@\"").find(text[first]) != std::string_view::npos
             ? "'" + text
             : text;
}

Record WhatRan(const v1::Execution& execution) {
  return Record().Text("device", execution.device()).Text("mode", Word(execution.mode()));
}

}  // namespace

RowPrinter::RowPrinter(const Common& common, std::vector<std::string> kept_names,
                       const std::vector<std::string>& result_names)
    : json_(common.json),
      kept_names_(std::move(kept_names)),
      result_width_(result_names.size()),
      progress_(common.quiet, "rows") {
  if (json_ || kept_names_.empty()) return;
  Record header;
  for (const std::string& name : kept_names_) header.Text(name, AsSpreadsheetText(name));
  for (const std::string& name : result_names) header.Text(name, name);
  PrintLine(header.TabSeparated());
}

void RowPrinter::PrintHash(const RowTag& row, const v1::HashResult& result) {
  if (result.has_error()) return PrintError(row, result.error().message(), result.error().reason());
  Record record;
  record.Text("hash", ToHex(result.hash()));
  if (!result.commitment().empty()) record.Text("commitment", ToHex(result.commitment()));
  if (json_) record.Append(WhatRan(result.execution()));
  Print(row, record, "hashed", Exit::kOk);
}

void RowPrinter::PrintVerdict(const RowTag& row, const v1::VerifyResult& result, bool asks_for_block) {
  if (result.has_error()) return PrintError(row, result.error().message(), result.error().reason());
  Record record;
  record.Text("verdict", Word(result.verdict()))
      .Text("hash", ToHex(result.hash()))
      .Text("reached_difficulty", result.reached_difficulty())
      .Append(WhatRan(result.execution()));
  if (json_) {
    record.Text("commitment", ToHex(result.commitment())).Flag("rechecked", result.rechecked());
    if (asks_for_block) record.Flag("meets_block_difficulty", result.meets_block_difficulty());
    if (result.has_block())
      record.Count("height", result.block().height()).Text("block_id", ToHex(result.block().id()));
  } else if (asks_for_block) {
    record.Text("kind", result.meets_block_difficulty() ? "block" : "");
  }
  Print(row, record, Word(result.verdict()), result.verdict() == v1::VERDICT_VALID ? Exit::kOk : Exit::kInvalid);
}

void RowPrinter::PrintError(const RowTag& row, const std::string& cause, v1::ErrorReason reason) {
  Print(row,
        json_ ? Record().Text("error", cause).Text("reason", Word(reason))
              : Record().Text("verdict", "error").Text("cause", PlaceOf(row) + cause),
        "error", Exit::kFailed);
}

void RowPrinter::Print(const RowTag& row, const Record& result, const std::string& kind, Exit exit) {
  Record kept;
  for (size_t i = 0; i < row.kept.size(); ++i)
    kept.Text(kept_names_[i], json_ ? row.kept[i] : AsSpreadsheetText(row.kept[i]));
  Record line;
  if (json_) {
    if (row.line_number != 0) line.Count("line", row.line_number);
    line.Append(result);
    if (!kept_names_.empty()) line.Object("kept", kept);
  } else {
    line.Append(kept).Append(result);
    for (size_t width = kept_names_.empty() ? result_width_ : result.Names().size(); width < result_width_; ++width)
      line.Text("", "");
  }
  if (!OutputStatus().ok() || !PrintLine(json_ ? line.Json() : line.TabSeparated())) return;
  for (const std::string& notice : row.notices) {
    if (++notice_counts_[notice] <= kNoticesShown) Warn(PlaceOf(row) + notice);
  }
  exit_ = std::max(exit_, exit);
  ++counts_[{exit, kind}];
  last_line_number_ = row.line_number;
  progress_.Update(++row_count_, row.fraction);
}

std::string RowPrinter::Finish() const {
  for (const auto& [notice, count] : notice_counts_) {
    if (count > kNoticesShown) Warn(absl::StrCat(count - kNoticesShown, " more rows: ", notice));
  }
  if (row_count_ == 0) return "no rows";
  return absl::StrCat(row_count_, row_count_ == 1 ? " row: " : " rows: ",
                      absl::StrJoin(counts_, ", ", [](std::string* out, const auto& entry) {
                        absl::StrAppend(out, entry.second, " ", entry.first.second);
                      }));
}

}  // namespace rxhash::cli
