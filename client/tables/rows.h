// This folder reads shares and blocks from the files that pools, nodes and people save. It calls no server and prints
// nothing. A row goes through these steps:
//
//   Rows       (this file)    splits a table, JSON or a log into rows, and names their cells.
//   ReadProof  (proof.h)      works out what a row asks: its key, input and difficulty.
//   Judge      (judgement.h)  turns a server's results for that proof into the row's verdict.
//   Summary    (summary.h)    adds up the verdicts of each miner.
//
// Some rows can be read in several ways: the nonce 12345678 is both hex and a number. One rule deals with them all. A
// reading is settled by the format, by an option, or by the row's own claimed hash. The readings that remain are all
// checked, and if their verdicts differ, or the row contradicts itself, the row is an error that names the cause.
#pragma once

#include <deque>
#include <istream>
#include <map>
#include <memory>
#include <optional>

#include "client/tables/forms.h"
#include "client/tables/row_reader.h"

namespace rxhash::tables {

// The rows of one file after another, as they arrive.
class Rows {
 public:
  explicit Rows(TableNeeds needs) : needs_(std::move(needs)) {}

  // Goes on to a file: finds out its kind, and reads a table's header. `stream` must last until the next file.
  absl::Status Begin(std::istream& stream);

  // Nothing at the end. Fails if the rest of the file cannot be told apart into rows.
  absl::StatusOr<std::optional<Row>> Next();

  // The one form that a column has in the rows around the last one given. Nothing if they show several, or none. While
  // none has been shown this reads ahead, in bounded memory, and so may wait for input.
  std::optional<Form> FormOf(Column column);

  // After the last file: a row that is an error, if there was a stratum session and not one share.
  std::optional<Row> Unfinished() const;

  int64_t passed_over_count() const { return passed_over_count_ + (reader_ ? reader_->passed_over_count : 0); }
  int64_t bytes_read() const { return text_->bytes_read(); }  // Of this file.

 private:
  absl::StatusOr<std::unique_ptr<RowReader>> OpenReader();

  // Adds a row to `ahead_`. False at the end, or after a failure.
  bool ReadOne();

  struct Waiting {
    Row row;
    int64_t end_byte;
  };

  const TableNeeds needs_;
  Sessions sessions_;
  bool has_rows_ = false;
  int64_t passed_over_count_ = 0;  // But for those of `reader_`.

  // Of this file.
  std::optional<LineReader> text_;
  std::unique_ptr<RowReader> reader_;
  std::deque<Waiting> ahead_;
  std::optional<absl::Status> end_;                    // Why there are no rows after those ahead.
  int64_t header_line_number_ = 0;                     // Of the last row given.
  std::map<std::pair<int64_t, Column>, Forms> shown_;  // By header, since joined files need not agree.
};

}  // namespace rxhash::tables
