#include "client/tables/rows.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/tables/cells.h"
#include "engine/system/status.h"

namespace rxhash::tables {
namespace {

// `titles` are the file's first lines.
absl::Status NoProof(const std::vector<std::string>& titles, const TableNeeds& needs) {
  const std::string no_header =
      absl::StrCat("no header line has a column named ", needs.verifies ? "input, blob or block" : "input or blob");
  const auto is_bytes = [](const std::string& field) { return ReadHex("", field).value_or("").size() > 32; };
  std::vector<std::string> widest;
  for (const std::string& title : titles) {
    std::vector<std::string> fields = AsHeader(title, needs).names;
    if (fields.size() == 1 && Layout::NamesAProof(absl::StrSplit(title, absl::MaxSplits(' ', kMaxFieldCount)), needs)) {
      return absl::InvalidArgumentError(no_header + "; put tabs, commas, semicolons or | between the columns");
    }
    if (widest.size() < 2 && std::ranges::any_of(fields, is_bytes)) {
      return absl::InvalidArgumentError(no_header +
                                        "; begin with a line of names, as PostgreSQL's COPY does with HEADER");
    }
    if (fields.size() > widest.size()) widest = std::move(fields);
  }
  const std::string advice =
      absl::StrCat(". It has ", Listed(widest), "; if one of them is the hashing blob, give --column blob=NAME");
  return absl::InvalidArgumentError(
      absl::StrCat("the table has no blob, and so no proof to check: ", no_header, widest.size() > 1 ? advice : ""));
}

}  // namespace

absl::Status Rows::Begin(std::istream& stream) {
  passed_over_count_ = passed_over_count();
  reader_.reset();
  text_.emplace(stream);
  ahead_.clear();
  end_.reset();
  shown_.clear();
  sessions_.BeginFile();
  RXHASH_ASSIGN_OR_RETURN(reader_, OpenReader());
  return absl::OkStatus();
}

// The first line that is a header, JSON or a log's message decides. A table or JSON may have a few titles above it, and
// a log or a dump any amount of other text.
absl::StatusOr<std::unique_ptr<RowReader>> Rows::OpenReader() {
  constexpr int kMostTitles = 10;
  constexpr int kMostOtherLines = 100'000;
  std::vector<std::string> titles;
  for (int title_count = 0; title_count < kMostOtherLines;) {
    const bool is_near_top = title_count <= kMostTitles;
    text_->SkipToLineStart();
    if (is_near_top && BeginsLikeJson(*text_)) {
      if (title_count > 0)
        needs_.tell(
            absl::StrCat("the JSON begins on line ", text_->line_number_ahead(), "; the lines above it are ignored"));
      return OpenJson(*text_, needs_, sessions_, std::nullopt);
    }
    RXHASH_ASSIGN_OR_RETURN(const std::optional<std::string> line, text_->Next());
    if (!line) break;
    if (Trimmed(*line).empty()) continue;
    if (line->starts_with("-[ RECORD "))
      return absl::InvalidArgumentError("this is psql's expanded display; turn it off with \\x");
    if (line->starts_with("INSERT INTO "))
      return absl::InvalidArgumentError("this is SQL; run pg_dump without --inserts");
    Header header = AsHeader(*line, needs_);
    if ((is_near_top || header.is_dump) && Layout::NamesAProof(header.names, needs_)) {
      if (title_count > 0)
        needs_.tell(absl::StrCat("the header is on line ", text_->line_number(), "; the lines above it are ignored"));
      return OpenTable(*text_, std::move(header), needs_);
    }
    const bool is_log = NamesOurFields(*line, needs_) || SplitLogLine(*line).kind == LogLine::Kind::kRead;
    if (is_log && !IsComment(*line)) return OpenJson(*text_, needs_, sessions_, line);
    ++passed_over_count_;
    if (IsComment(*line)) continue;
    ++title_count;
    if (is_near_top) titles.push_back(*line);
  }
  return NoProof(titles, needs_);
}

std::optional<Row> Rows::Unfinished() const {
  if (has_rows_ || !sessions_.has_begun()) return std::nullopt;
  return Row{.fault = absl::InvalidArgumentError("there are stratum's jobs or replies here, and no share"),
             .kept = std::vector<std::string>(needs_.kept_names.size())};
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
  has_rows_ = true;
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
