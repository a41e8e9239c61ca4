// The output of hash and verify: a line for each row, and a count of them at the end.
#pragma once

#include <map>

#include "client/cli/commands.h"
#include "client/cli/progress.h"

namespace rxhash::cli {

// Which row a line is about.
struct RowTag {
  int64_t line_number = 0;           // Zero for the command line's.
  std::vector<std::string> kept;     // The values of --keep.
  std::optional<double> fraction;    // How much of the file ends with this row.
  std::vector<std::string> notices;  // Each is one of a few fixed sentences.
};

// One thread at a time may use it.
class RowPrinter {
 public:
  // With columns to keep, text output begins with a header: their names, and then `result_names`.
  RowPrinter(const Common& common, std::vector<std::string> kept_names, const std::vector<std::string>& result_names);

  void PrintHash(const RowTag& row, const v1::HashResult& result);
  void PrintVerdict(const RowTag& row, const v1::VerifyResult& result, bool asks_for_block);
  void PrintError(const RowTag& row, const std::string& cause, v1::ErrorReason reason = {});

  Exit exit() const { return exit_; }
  int64_t row_count() const { return row_count_; }  // Of those whose line was written whole.
  int64_t last_line_number() const { return last_line_number_; }

  // Counts the notices that were not shown. Gives the count of rows, such as "3 rows: 2 valid, 1 low_difficulty".
  std::string Finish() const;

 private:
  void Print(const RowTag& row, const Record& result, const std::string& kind, Exit exit);

  const bool json_;
  const std::vector<std::string> kept_names_;
  const size_t result_width_;
  Progress progress_;
  Exit exit_ = Exit::kOk;
  int64_t row_count_ = 0;
  int64_t last_line_number_ = 0;
  std::map<std::pair<Exit, std::string>, int64_t> counts_;
  std::map<std::string, int64_t> notice_counts_;
};

}  // namespace rxhash::cli
