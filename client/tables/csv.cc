#include "client/tables/csv.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "client/tables/cells.h"

namespace rxhash::tables {

bool FieldSplitter::Feed(std::string_view line) {
  if (state_ == State::kQuoted) fields_.back() += '\n';
  for (const char c : line) {
    if (state_ == State::kQuoted) {
      if (c == '"') state_ = State::kAfterQuote;
      if (c != '"') fields_.back() += c;
    } else if (c == delimiter_ && fields_.size() < kMaxFieldCount) {
      fields_.emplace_back();
      state_ = State::kStart;
    } else if (c == '"' && state_ != State::kPlain) {
      if (state_ == State::kAfterQuote) fields_.back() += c;
      state_ = State::kQuoted;
    } else if (c != ' ' || state_ != State::kStart) {
      fields_.back() += c;
      state_ = State::kPlain;
    }
  }
  return state_ != State::kQuoted;
}

std::vector<std::string> FieldSplitter::Finish() && {
  for (std::string& field : fields_) {
    if (const std::string_view trimmed = Trimmed(field); trimmed.size() != field.size()) field = std::string(trimmed);
  }
  return std::move(fields_);
}

int LineReader::Peek(size_t distance) {
  if (distance == 0 && ahead_.empty()) return buffer_.sgetc();
  while (ahead_.size() <= distance) ahead_.push_back(buffer_.sbumpc());
  return ahead_[distance];
}

int LineReader::Get() {
  const int c = ahead_.empty() ? buffer_.sbumpc() : ahead_.front();
  if (!ahead_.empty()) ahead_.pop_front();
  if (c != EOF) ++bytes_read_;
  if (c == '\r' || (c == '\n' && !after_carriage_return_)) ++line_end_count_;
  after_carriage_return_ = c == '\r';
  return c;
}

void LineReader::SkipByteOrderMark() {
  if (Peek() != 0xef || Peek(1) != 0xbb || Peek(2) != 0xbf) return;
  for (int i = 0; i < 3; ++i) Get();
}

// The LF of a CRLF is dropped only here, so that a line that ends in CR need not wait for the next byte.
void LineReader::SkipToLineStart() {
  if (after_carriage_return_ && Peek() == '\n') Get();
  SkipByteOrderMark();
}

absl::StatusOr<std::optional<std::string>> LineReader::Next() {
  SkipToLineStart();
  line_number_ = line_number_ahead();
  std::string line;
  for (int c = Get(); c != '\n' && c != '\r'; c = Get()) {
    if (c == EOF && line.empty()) return std::nullopt;
    if (c == EOF) break;
    if (c == '\0') {
      return absl::InvalidArgumentError(
          absl::StrCat("line ", line_number_,
                       " has a zero byte, as UTF-16, workbooks and archives do; save the table as UTF-8 text, or for a "
                       "compressed file, run zcat FILE | rxhash verify --file -"));
    }
    if (line.size() == kMaxRecordBytes) {
      return absl::InvalidArgumentError(
          absl::StrCat("line ", line_number_, " is longer than ", kMaxRecordBytes >> 20, " MiB"));
    }
    line += static_cast<char>(c);
  }
  return line;
}

}  // namespace rxhash::tables
