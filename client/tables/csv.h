// Lines and fields of delimited text, read as they arrive. Debian's CSV libraries (libcsv, fast-cpp-csv-parser) need
// the delimiter before the first byte and hide a record's lines. table.cc needs those lines, to find the header under a
// title and to notice a stray quote that would swallow a row.
#pragma once

#include <deque>
#include <istream>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace rxhash::tables {

// The most that a record may hold: a block of 16 MiB in hex, with room to spare.
inline constexpr size_t kMaxRecordBytes = size_t{40} << 20;
inline constexpr size_t kMaxFieldCount = 16384;

// Splits one record into trimmed fields. As in RFC 4180, a field in double quotes may hold the delimiter, line ends and
// doubled quotes.
class FieldSplitter {
 public:
  explicit FieldSplitter(char delimiter) : delimiter_(delimiter) {}

  // Takes a line without its end. Returns false if it ends within quotes, so that the record needs another.
  bool Feed(std::string_view line);

  // Past kMaxFieldCount, the last field holds all the rest.
  std::vector<std::string> Finish() &&;

 private:
  enum class State { kStart, kPlain, kQuoted, kAfterQuote };

  const char delimiter_;
  State state_ = State::kStart;
  std::vector<std::string> fields_{1};
};

// Lines end with LF, CRLF or CR. `stream` must outlive this.
class LineReader {
 public:
  explicit LineReader(std::istream& stream) : buffer_(*stream.rdbuf()) {}

  // The next line without its end or a byte-order mark, or nothing at the end. Fails if it is too long or is not text.
  absl::StatusOr<std::optional<std::string>> Next();

  // For text that is not read by lines. Each gives a byte or EOF, and Peek leaves it to be read.
  int Get();
  int Peek(size_t distance = 0);
  void SkipByteOrderMark();
  void SkipToLineStart();  // Past such a mark, and what is left of the last line's end.

  int64_t line_number() const { return line_number_; }  // Of the line that Next last gave.
  int64_t line_number_ahead() const { return line_end_count_ + 1; }
  int64_t bytes_read() const { return bytes_read_; }

 private:
  std::streambuf& buffer_;
  std::deque<int> ahead_;
  int64_t line_number_ = 0;
  int64_t line_end_count_ = 0;
  int64_t bytes_read_ = 0;
  bool after_carriage_return_ = false;
};

}  // namespace rxhash::tables
