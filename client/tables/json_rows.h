// The rows of JSON: objects one after another, as in JSON Lines and saved replies, or in arrays.
#pragma once

#include <memory>

#include "client/tables/columns.h"
#include "client/tables/csv.h"

namespace rxhash::tables {

// Whether the text begins as JSON does. Consumes nothing.
bool BeginsLikeJson(LineReader& text);

// `text` and `needs` must outlive the result.
std::unique_ptr<RowReader> OpenJsonRows(LineReader& text, const TableNeeds& needs);

}  // namespace rxhash::tables
