#include "client/cli/row_printer.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace rxhash::cli {
namespace {

// A million rows with the same slip get a few lines and a count.
constexpr int64_t kNoticesShown = 5;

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

Record TallyRecord(const tables::Tally& tally) {
  return Record()
      .Count("rows", tally.rows)
      .Count("valid", tally.valid)
      .Count("low_difficulty", tally.low_difficulty)
      .Count("hash_mismatch", tally.hash_mismatch)
      .Count("errors", tally.errors)
      .Count("repeated", tally.repeated)
      .Text("work", tally.WorkInDecimal());
}

}  // namespace

RowPrinter::RowPrinter(const Common& common, RowOutput output, const std::vector<std::string>& result_names)
    : common_(common), output_(std::move(output)), result_width_(result_names.size()), progress_(common.quiet, "rows") {
  if (common.json || output_.kept_names.empty() || output_.summary_column) return;
  Record header;
  for (const std::string& name : output_.kept_names) header.Text(name, AsSpreadsheetText(name));
  for (const std::string& name : result_names) header.Text(name, name);
  if (names_places()) header.Text("place", "place");
  PrintLine(header.TabSeparated());
}

void RowPrinter::PrintHash(const RowTag& row, const v1::HashResult& result) {
  if (result.has_error()) return PrintError(row, result.error().message(), result.error().reason());
  Record record;
  record.Text("hash", ToHex(result.hash()));
  if (!result.commitment().empty()) record.Text("commitment", ToHex(result.commitment()));
  if (common_.json) record.Append(WhatRan(result.execution()));
  Print(row, record, "hashed", Exit::kOk);
}

void RowPrinter::PrintVerdict(const RowTag& row, const tables::Judgement& judgement, bool asks_for_block) {
  const v1::VerifyResult& result = judgement.result;
  if (result.has_error()) return PrintError(row, result.error().message(), result.error().reason());
  if (output_.summary_column) summary_.Add(row.kept.back(), judgement);
  const bool lists_a_repeat = output_.only_bad && !output_.summary_column && summary_.Add("", judgement);
  const std::string verdict = lists_a_repeat ? "repeated" : Word(result.verdict());
  if (output_.summary_column && judgement.may_be_worth_more) {
    const std::string notice = "the difficulty has two readings, and the lesser is credited; --form settles it";
    Notice(row, notice, notice);
  }
  Record record;
  record.Text("verdict", verdict)
      .Text("hash", ToHex(result.hash()))
      .Text("reached_difficulty", result.reached_difficulty())
      .Append(WhatRan(result.execution()));
  if (common_.json) {
    record.Text("commitment", ToHex(result.commitment())).Flag("rechecked", result.rechecked());
    if (asks_for_block) record.Flag("meets_block_difficulty", result.meets_block_difficulty());
    if (result.has_block())
      record.Count("height", result.block().height()).Text("block_id", ToHex(result.block().id()));
  } else if (asks_for_block) {
    record.Text("kind", result.meets_block_difficulty() ? "block" : "");
  }
  Print(row, record, verdict, result.verdict() == v1::VERDICT_VALID ? Exit::kOk : Exit::kInvalid);
}

void RowPrinter::PrintError(const RowTag& row, const std::string& cause, v1::ErrorReason reason) {
  if (output_.summary_column) {
    summary_.Add(row.kept.back(), {});
    Notice(row, "errors, which --only-bad lists when there is no --summary-by", cause);
  }
  Print(row,
        common_.json ? Record().Text("error", cause).Text("reason", Word(reason))
                     : Record().Text("verdict", "error").Text("cause", AsSpreadsheetText(PlaceOf(row) + cause)),
        "error", Exit::kFailed);
}

void RowPrinter::Print(const RowTag& row, const Record& result, const std::string& kind, Exit exit) {
  const bool has_line = !output_.summary_column && !(output_.only_bad && kind == "valid");
  if (!OutputStatus().ok() || (has_line && !common_.Print(LineOf(row, result)))) return;
  for (const std::string& notice : row.notices) Notice(row, notice, notice);
  exit_ = std::max(exit_, exit);
  ++counts_[{exit, kind}];
  last_row_ = {row.file, row.line_number};
  progress_.Update(++row_count_, row.fraction);
}

Record RowPrinter::LineOf(const RowTag& row, const Record& result) const {
  Record kept;
  for (size_t i = 0; i < output_.kept_names.size(); ++i) {
    kept.Text(output_.kept_names[i], common_.json ? row.kept[i] : AsSpreadsheetText(row.kept[i]));
  }
  const std::string file(names_places() ? row.file : "");
  Record line;
  if (common_.json) {
    line.Text("file", file);
    if (row.line_number != 0) line.Count("line", row.line_number);
    line.Append(result);
    return output_.kept_names.empty() ? line : line.Raw("kept", kept.Json());
  }
  line.Append(kept).Append(result);
  if (output_.kept_names.empty() && !names_places()) return line;
  for (size_t width = result.Names().size(); width < result_width_; ++width) line.Text("", "");
  if (!names_places()) return line;
  return line.Text("place", row.line_number == 0 ? "" : AsSpreadsheetText(absl::StrCat(file, ":", row.line_number)));
}

void RowPrinter::Notice(const RowTag& row, const std::string& kind, const std::string& text) {
  if (++notice_counts_[kind] <= kNoticesShown) Warn(PlaceOf(row) + text);
}

std::string RowPrinter::PlaceOf(const RowTag& row) const {
  if (row.line_number == 0) return "";
  return absl::StrCat(output_.has_several_files ? std::string(row.file) + ", " : "", "line ", row.line_number, ": ");
}

void RowPrinter::PrintSummary() const {
  if (!output_.summary_column) return;
  if (!common_.json) {
    PrintLine(Printable(AsSpreadsheetText(*output_.summary_column)) + "\t" +
              absl::StrJoin(TallyRecord({}).Names(), "\t"));
  }
  for (const auto& [group, tally] : summary_.WorstFirst()) {
    if (output_.only_bad && tally.offences() + tally.errors == 0) break;
    Record line =
        common_.json ? Record().Raw("group", JsonString(group)) : Record().Text("group", AsSpreadsheetText(group));
    common_.Print(line.Append(TallyRecord(tally)));
  }
}

absl::Status RowPrinter::StoppedBy(const absl::Status& cause) const {
  if (row_count_ == 0) return cause;
  const std::string file = output_.has_several_files ? " of " + std::string(last_row_.file) : "";
  return {cause.code(), absl::StrCat("stopped after row ", row_count_, ": ", cause.message(), " (that row is on line ",
                                     last_row_.line_number, file, ")")};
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
