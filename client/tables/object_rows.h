// From one file's JSON objects to its rows. Most objects are a row as they stand. A request to monerod is one once its
// parameters have their names, a stratum submit once it is joined to its job, and the rest of stratum is none.
#pragma once

#include <set>

#include "client/tables/stratum.h"

namespace rxhash::tables {

class ObjectRows {
 public:
  // Both must outlive this.
  ObjectRows(const TableNeeds& needs, Sessions& sessions) : needs_(needs), sessions_(sessions) {}

  // Nothing for an object that is no share. A log may hold any object, where in a file of shares each must be one.
  std::optional<Row> RowOf(int64_t line_number, JsonObject object, const Channel& channel, bool is_log);

  // A row that is an error. It keeps what `object` has of the names in --keep.
  Row Faulty(int64_t line_number, absl::string_view cause, const JsonObject& object = {}) const;

 private:
  Row Pick(int64_t line_number, const JsonObject& object);
  void DescribeIfNew();

  const TableNeeds& needs_;
  Sessions& sessions_;
  bool has_requests_ = false;  // To monerod.
  std::optional<Layout> layout_;
  std::set<std::string> described_names_;
  size_t description_count_ = 0;
};

}  // namespace rxhash::tables
