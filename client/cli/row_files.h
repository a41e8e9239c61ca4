// The files that --file names, as one run of rows.
#pragma once

#include <fstream>

#include "client/cli/row_printer.h"
#include "client/tables/rows.h"

namespace rxhash::cli {

class RowFiles {
 public:
  // `paths` must outlive this and its tags.
  RowFiles(const std::vector<std::string>& paths, tables::TableNeeds needs);

  // Fails if any file cannot be opened, or if the first does not meet the needs.
  absl::Status Open();

  // Until `take` returns false. Fails at a file that cannot be read on.
  absl::Status EachRow(const std::function<bool(const tables::Row&, RowTag)>& take);

  tables::Rows& rows() { return rows_; }

 private:
  absl::Status Begin();
  std::string_view name() const;
  absl::Status Fault(absl::string_view cause) const;

  const std::vector<std::string>& paths_;
  std::vector<uintmax_t> sizes_;  // Zero for a pipe.
  size_t current_ = 0;
  std::ifstream file_;
  tables::Rows rows_;
};

}  // namespace rxhash::cli
