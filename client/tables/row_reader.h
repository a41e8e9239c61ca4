// The two kinds of file: tables of delimited text (table.cc), and JSON (json_rows.cc).
#pragma once

#include <memory>

#include "client/tables/columns.h"
#include "client/tables/csv.h"

namespace rxhash::tables {

// Gives the rows of a file, as they arrive.
class RowReader {
 public:
  virtual ~RowReader() = default;

  // Nothing at the end. Fails if the rest of the file cannot be told apart into rows.
  virtual absl::StatusOr<std::optional<Row>> Next() = 0;

  // The lines that were no rows, blank ones aside.
  virtual int64_t passed_over_count() const { return 0; }
};

// Finds the header, and with it the delimiter. Fails if there is none, or if it does not meet the needs. `text` and
// `needs` must outlive the reader.
absl::StatusOr<std::unique_ptr<RowReader>> OpenTable(LineReader& text, const TableNeeds& needs);

// Objects one after another, or in arrays. Null, having consumed nothing, if the text does not begin as JSON does.
std::unique_ptr<RowReader> OpenJsonRows(LineReader& text, const TableNeeds& needs);

}  // namespace rxhash::tables
