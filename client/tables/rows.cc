#include "client/tables/rows.h"

#include "engine/system/status.h"

namespace rxhash::tables {

absl::StatusOr<std::unique_ptr<Rows>> Rows::Open(std::istream& stream, TableNeeds needs) {
  std::unique_ptr<Rows> rows(new Rows(stream, std::move(needs)));
  rows->text_.SkipByteOrderMark();
  rows->reader_ = OpenJsonRows(rows->text_, rows->needs_);
  if (rows->reader_) return rows;
  RXHASH_ASSIGN_OR_RETURN(rows->reader_, OpenTable(rows->text_, rows->needs_));
  return rows;
}

absl::StatusOr<std::optional<Row>> Rows::Next() {
  if (ahead_.empty() && !ReadOne()) {
    RXHASH_RETURN_IF_ERROR(*end_);
    return std::nullopt;
  }
  Row row = std::move(ahead_.front().row);
  ahead_.pop_front();
  header_line_number_ = row.header_line_number;
  shown_.erase(shown_.begin(), shown_.lower_bound({header_line_number_, Column{}}));
  return row;
}

std::optional<Form> Rows::FormOf(Column column) {
  constexpr size_t kMostRowsAhead = 1000;
  constexpr int64_t kMostBytesAhead = 4 << 20;
  const auto has_room = [this] {
    return ahead_.empty() ||
           (ahead_.size() < kMostRowsAhead && bytes_read() - ahead_.front().end_byte < kMostBytesAhead &&
            ahead_.back().row.header_line_number == header_line_number_);
  };
  const Forms& shown = shown_[{header_line_number_, column}];
  while (shown.empty() && has_room() && ReadOne()) {
  }
  return shown.size() == 1 ? std::optional(*shown.begin()) : std::nullopt;
}

bool Rows::ReadOne() {
  if (end_) return false;
  absl::StatusOr<std::optional<Row>> next = reader_->Next();
  if (!next.ok() || !*next) {
    end_ = next.status();
    return false;
  }
  Row& row = **next;
  for (const Column column : {kNonce, kTarget, kDifficulty, kBlockDifficulty}) {
    // A JSON number says nothing of how the strings in its place are meant.
    if (!row.fault.ok() || !row.HasValue(column) || row.cells[column]->type == Cell::Type::kNumber) continue;
    const Forms forms = FormsOf(column, *row.cells[column]);
    // Nor does a plain difficulty say how a zero-padded one is meant.
    if (column != kNonce && forms.contains(Form::kNumber)) continue;
    if (forms.size() == 1) shown_[{row.header_line_number, column}].insert(*forms.begin());
  }
  ahead_.push_back({std::move(row), bytes_read()});
  return true;
}

}  // namespace rxhash::tables
