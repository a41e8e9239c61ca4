// The rows of a table of delimited text.
#pragma once

#include <memory>

#include "client/tables/columns.h"
#include "client/tables/csv.h"

namespace rxhash::tables {

// Finds the header, and with it the delimiter. Fails if there is none, or if it does not meet the needs. Both must
// outlive the result.
absl::StatusOr<std::unique_ptr<RowReader>> OpenTable(LineReader& lines, const TableNeeds& needs);

}  // namespace rxhash::tables
