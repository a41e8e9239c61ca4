// The rows of a table of delimited text.
#include <algorithm>
#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/tables/cells.h"
#include "client/tables/row_reader.h"
#include "engine/system/status.h"
#include "engine/text/text.h"

namespace rxhash::tables {
namespace {

// A spreadsheet's error begins with the same mark, and its row must not be lost.
bool BeginsLikeAComment(std::string_view line) {
  constexpr std::string_view kErrors[] = {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#NUM!", "#DIV/0!", "#NULL!"};
  line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
  return line.starts_with('#') && std::ranges::none_of(kErrors, [&](auto error) { return line.starts_with(error); });
}

std::vector<std::string> SplitLine(std::string_view line, char delimiter) {
  FieldSplitter splitter(delimiter);
  splitter.Feed(line);
  return std::move(splitter).Finish();
}

bool AllEmpty(std::span<const std::string> fields) { return std::ranges::all_of(fields, &std::string::empty); }

// psql draws rules, and ends with "(2 rows)" and perhaps "Time: 0.4 ms".
bool IsPsqlsOwn(std::string_view line) {
  line = Trimmed(line);
  if (line.find_first_not_of("-+|: ") == std::string_view::npos) return line.find("---") != std::string_view::npos;
  const auto is_number_between = [line](std::string_view start, std::string_view end) {
    return line.starts_with(start) &&
           line.substr(std::min(line.find_first_not_of("0123456789.,", start.size()), line.size())) == end;
  };
  return is_number_between("(", " rows)") || is_number_between("(", " row)") || is_number_between("Time: ", " ms");
}

class TableReader final : public RowReader {
 public:
  TableReader(LineReader& lines, const TableNeeds& needs) : lines_(lines), needs_(needs) {}

  absl::Status AdoptHeader(Header header) {
    header_ = header.names;
    delimiter_ = header.delimiter;
    is_dump_ = header.is_dump;
    header_line_number_ = lines_.line_number();
    while (header.names.back().empty()) header.names.pop_back();  // After a trailing delimiter.
    RXHASH_ASSIGN_OR_RETURN(layout_, Layout::Of(std::move(header.names), needs_));
    layout_.Describe("columns", needs_);
    return layout_.CheckKept(needs_);
  }

  absl::StatusOr<std::optional<Row>> Next() override {
    while (true) {
      RXHASH_ASSIGN_OR_RETURN(const std::optional<std::string> line, lines_.Next());
      if (!line && is_dump_ && !is_between_tables_) return absl::InvalidArgumentError("the dump is cut short");
      if (!line) return std::nullopt;
      // A line of tabs may be a row of empty fields.
      if (Trimmed(*line).empty() && line->find(delimiter_) == std::string::npos) continue;
      const int64_t line_number = lines_.line_number();
      if (is_dump_) {
        // PostgreSQL quotes nothing here, and ends each table with a mark.
        is_between_tables_ |= *line == "\\.";
        if (!is_between_tables_)
          return Assemble(line_number, absl::StrSplit(*line, absl::MaxSplits('\t', kMaxFieldCount)));
        if (Header next = AsHeader(*line, needs_); next.is_dump && Layout::NamesAProof(next.names, needs_)) {
          is_between_tables_ = false;
          RXHASH_RETURN_IF_ERROR(AdoptHeader(std::move(next)));
        }
      } else if (!IsCommentedOut(*line) && !IsPsqlsOwn(*line)) {
        RXHASH_ASSIGN_OR_RETURN(std::vector<std::string> fields, ReadRecord(*line));
        // Files that were joined need not have their columns in one order.
        if (fields != header_ && !HoldsData(*line) && Layout::NamesAProof(fields, needs_) &&
            Layout::Of(fields, needs_).ok()) {
          needs_.tell(absl::StrCat("line ", line_number, " is a new header"));
          RXHASH_RETURN_IF_ERROR(AdoptHeader({fields, delimiter_}));
        }
        if (!IsFiller(fields)) return Assemble(line_number, std::move(fields));
      }
      ++passed_over_count;
    }
  }

 private:
  // Whether a line, split with no regard for quotes or with it, has a value of ours in its place.
  bool HoldsData(const std::string& line) const {
    const std::vector<std::string> plain = absl::StrSplit(line, absl::MaxSplits(delimiter_, kMaxFieldCount));
    for (const auto& fields : {plain, SplitLine(line, delimiter_)}) {
      for (const Column column : {kKey, kInput, kBlob, kBlock, kDifficulty, kTarget}) {
        const size_t position = layout_.PositionOf(column).value_or(fields.size());
        if (position >= fields.size() || Trimmed(fields[position]).empty()) continue;
        if (column == kDifficulty ? ReadDifficulty(fields[position], 10).ok() : ReadHex("", fields[position]).ok())
          return true;
      }
    }
    return false;
  }

  // No value of ours begins with "#". The user's own may, such as a miner's name, and then the rest of the line tells.
  bool IsCommentedOut(const std::string& line) const {
    return BeginsLikeAComment(line) && (layout_.Reads(0) || !HoldsData(line));
  }

  // A quoted field may hold line ends, but a stray quote must not swallow the rows that follow it.
  absl::StatusOr<std::vector<std::string>> ReadRecord(const std::string& first_line) {
    const int64_t line_number = lines_.line_number();
    const int64_t start = lines_.bytes_read();
    FieldSplitter splitter(delimiter_);
    bool complete = splitter.Feed(first_line);
    int data_line_count = !complete && HoldsData(first_line) ? 1 : 0;
    while (!complete) {
      RXHASH_ASSIGN_OR_RETURN(const std::optional<std::string> line, lines_.Next());
      if (!line || lines_.bytes_read() - start > static_cast<int64_t>(kMaxRecordBytes)) {
        return absl::InvalidArgumentError(absl::StrCat("line ", line_number, ": a quote is never closed"));
      }
      if (HoldsData(*line) && ++data_line_count > 1) {
        return absl::InvalidArgumentError(
            absl::StrCat("line ", line_number, ": a quote is never closed in this row, and would join line ",
                         lines_.line_number(), " to it; remove the quote or double it within quotes"));
      }
      complete = splitter.Feed(*line);
    }
    return std::move(splitter).Finish();
  }

  // Spreadsheets save an empty row as delimiters and may quote a comment, and joining files repeats their header.
  bool IsFiller(const std::vector<std::string>& fields) const {
    if (fields == header_) return true;
    if (!AllEmpty(std::span(fields).subspan(1))) return false;
    if (!fields[0].empty()) return BeginsLikeAComment(fields[0]);
    const bool only_key_and_input =
        header_.size() == 2 && fields.size() == 2 && layout_.PositionOf(kKey) && layout_.PositionOf(kInput);
    return !only_key_and_input;  // There it is the empty key and input.
  }

  // Which field a short row has lost cannot be known, so none of its values can be trusted to be in its column.
  Row Assemble(int64_t line_number, std::vector<std::string> fields) const {
    const size_t count = fields.size();
    const size_t width = layout_.names().size();
    const bool fits = count >= width && AllEmpty(std::span(fields).subspan(std::min(count, header_.size())));
    std::vector<Cell> cells;
    cells.reserve(count);
    for (std::string& field : fields) {
      cells.push_back(field == "\\N" ? Cell{"", Cell::Type::kNull} : Cell{std::move(field)});  // PostgreSQL's null.
    }
    Row row = layout_.Pick(line_number, std::move(cells));
    row.header_line_number = header_line_number_;
    if (!fits)
      row.fault =
          absl::InvalidArgumentError(absl::StrCat("the header has ", width, " fields, but this row has ", count));
    return row;
  }

  LineReader& lines_;
  const TableNeeds& needs_;
  char delimiter_ = '\t';
  std::vector<std::string> header_;
  int64_t header_line_number_ = 0;
  Layout layout_;
  bool is_dump_ = false;
  bool is_between_tables_ = false;  // Of a dump.
};

}  // namespace

Header AsHeader(const std::string& line, const TableNeeds& needs) {
  if (absl::string_view copy = line; absl::StartsWith(copy, "COPY ") && absl::ConsumeSuffix(&copy, ") FROM stdin;")) {
    return {SplitLine(ToStd(copy.substr(copy.find('(') + 1)), ','), '\t', /*is_dump=*/true};
  }
  Header best;
  for (const char delimiter : {'\t', ',', ';', '|'}) {
    Header header{SplitLine(line, delimiter), delimiter};
    // A spreadsheet's column of row numbers is often named "#".
    if (IsComment(line) && header.names.front() != "#") continue;
    if (Layout::NamesAProof(header.names, needs)) return header;
    if (header.names.size() > best.names.size()) best = std::move(header);
  }
  return best;
}

absl::StatusOr<std::unique_ptr<RowReader>> OpenTable(LineReader& text, Header header, const TableNeeds& needs) {
  auto table = std::make_unique<TableReader>(text, needs);
  RXHASH_RETURN_IF_ERROR(table->AdoptHeader(std::move(header)));
  return table;
}

}  // namespace rxhash::tables
