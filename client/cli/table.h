// The rows of a table of delimited text.
#pragma once

#include <memory>

#include "client/cli/columns.h"
#include "client/cli/csv.h"

namespace rxhash::cli {

// Finds the header, and with it the delimiter. Fails if there is none, or if it does not meet the needs. Both must
// outlive the result.
absl::StatusOr<std::unique_ptr<RowReader>> OpenTable(LineReader& lines, const TableNeeds& needs);

}  // namespace rxhash::cli
