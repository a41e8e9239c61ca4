// The output of hash and verify: a line for each row or for each group of rows, and a count of the rows at the end.
#pragma once

#include <map>

#include "client/cli/commands.h"
#include "client/cli/progress.h"
#include "client/tables/summary.h"

namespace rxhash::cli {

// Which row a line is about.
struct RowTag {
  std::string_view file;
  int64_t line_number = 0;           // Zero for the command line's.
  std::vector<std::string> kept;     // The values of --keep, and last that of --summary-by.
  std::optional<double> fraction;    // How much of the files ends with this row.
  std::vector<std::string> notices;  // Each is one of a few fixed sentences.
};

struct RowOutput {
  std::vector<std::string> kept_names;
  std::optional<std::string> summary_column;
  bool only_bad = false;
  bool has_several_files = false;
};

// One thread at a time may use it.
class RowPrinter {
 public:
  // With columns to keep, text output begins with a header: their names, and then `result_names`.
  RowPrinter(const Common& common, RowOutput output, const std::vector<std::string>& result_names);

  void PrintHash(const RowTag& row, const v1::HashResult& result);
  void PrintVerdict(const RowTag& row, const tables::Judgement& judgement, bool asks_for_block);
  void PrintError(const RowTag& row, const std::string& cause, v1::ErrorReason reason = {});

  // For a run that has read every row, since the sums of a part would mislead.
  void PrintSummary() const;

  // Counts the notices that were not shown. Gives the count of rows, such as "3 rows: 2 valid, 1 low_difficulty".
  std::string Finish() const;

  // `cause`, and after which row the output stops.
  absl::Status StoppedBy(const absl::Status& cause) const;

  Exit exit() const { return exit_; }

 private:
  void Print(const RowTag& row, const Record& result, const std::string& kind, Exit exit);
  Record LineOf(const RowTag& row, const Record& result) const;
  void Notice(const RowTag& row, const std::string& kind, const std::string& text);
  std::string PlaceOf(const RowTag& row) const;
  bool names_places() const { return output_.only_bad || output_.has_several_files; }

  const Common& common_;
  const RowOutput output_;
  const size_t result_width_;
  Progress progress_;
  tables::Summary summary_;
  Exit exit_ = Exit::kOk;
  int64_t row_count_ = 0;  // Of those whose line was written whole.
  RowTag last_row_;
  std::map<std::pair<Exit, std::string>, int64_t> counts_;
  std::map<std::string, int64_t> notice_counts_;
};

}  // namespace rxhash::cli
