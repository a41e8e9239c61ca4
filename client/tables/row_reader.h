// The kinds of file: tables of delimited text (table.cc), and JSON, alone or in a log (json_rows.cc).
#pragma once

#include <memory>

#include "client/tables/columns.h"
#include "client/tables/csv.h"
#include "client/tables/stratum.h"

namespace rxhash::tables {

// Gives the rows of a file, as they arrive. What it is opened with must outlive it.
class RowReader {
 public:
  virtual ~RowReader() = default;

  // Nothing at the end. Fails if the rest of the file cannot be told apart into rows.
  virtual absl::StatusOr<std::optional<Row>> Next() = 0;

  int64_t passed_over_count = 0;  // The lines that were no rows, blank ones aside.
};

struct Header {
  std::vector<std::string> names;
  char delimiter = '\t';
  bool is_dump = false;  // It is pg_dump's "COPY shares (id, blob) FROM stdin;".
};

// The line's fields by the delimiter that makes one of them a proof's name, or else by the one that gives the most.
Header AsHeader(const std::string& line, const TableNeeds& needs);

// For the lines after `header`. Fails if that does not meet the needs.
absl::StatusOr<std::unique_ptr<RowReader>> OpenTable(LineReader& text, Header header, const TableNeeds& needs);

// Whether it begins with #, // or --.
bool IsComment(std::string_view line);

// Whether the next line begins with a JSON object or array. Consumes nothing.
bool BeginsLikeJson(LineReader& text);

// Whether it has a quoted name and a colon, as a share, a job or a request does. It need not be sound JSON.
bool NamesOurFields(std::string_view text, const TableNeeds& needs);

// A log is known by a line that has been read. A file of JSON has no `first_log_line`.
std::unique_ptr<RowReader> OpenJson(LineReader& text, const TableNeeds& needs, Sessions& sessions,
                                    const std::optional<std::string>& first_log_line);

}  // namespace rxhash::tables
