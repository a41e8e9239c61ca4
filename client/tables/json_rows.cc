// Finds the JSON objects of a file. In a file of JSON they follow one another or stand in arrays, and anything else but
// a comment is an error. In a log each is somewhere on a line, and the other lines are passed over.
#include <algorithm>
#include <deque>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/tables/cells.h"
#include "client/tables/object_rows.h"
#include "client/tables/row_reader.h"
#include "engine/system/status.h"
#include "engine/text/text.h"

namespace rxhash::tables {
namespace {

class JsonRows final : public RowReader {
 public:
  JsonRows(LineReader& text, const TableNeeds& needs, Sessions& sessions)
      : text_(text), needs_(needs), sessions_(sessions), objects_(needs, sessions) {}

  absl::StatusOr<std::optional<Row>> Next() override {
    while (ready_.empty() && !has_ended_) RXHASH_RETURN_IF_ERROR(is_log_ ? ReadLogLine() : ReadValue());
    if (ready_.empty()) return std::nullopt;
    Row row = std::move(ready_.front());
    ready_.pop_front();
    return row;
  }

  // From here on the file is a log.
  void TakeLogLine(const std::string& text) {
    is_log_ = true;
    const size_t row_count = row_count_;
    LogLine line = SplitLogLine(text);
    // A read may hold several messages, and those after the first stand on lines of their own.
    if (text.starts_with('{') && last_read_) line = {last_read_->kind, last_read_->channel, text};
    last_read_ = line.kind == LogLine::Kind::kMessages ? std::nullopt : std::optional(line);
    has_reads_ |= line.kind == LogLine::Kind::kRead;

    if (line.kind == LogLine::Kind::kRead) {
      TakeRead(line);
    } else if (!IsComment(text) && !(line.kind == LogLine::Kind::kReread && has_reads_)) {
      const std::string_view rest = TakeObjects(line.content, line.channel);
      if (!rest.empty() || line.content.empty()) NoteBroken(text_.line_number(), rest.empty() ? text : rest);
    }
    if (row_count_ == row_count && !Trimmed(text).empty()) ++passed_over_count;
  }

 private:
  absl::Status ReadValue() {
    text_.SkipByteOrderMark();  // Joining files leaves one between two objects.
    const int c = text_.Peek();
    if (c == EOF) {
      has_ended_ = true;
      if (open_array_count_ <= 0) return absl::OkStatus();
      return absl::InvalidArgumentError("an array is never closed; the file may be cut short");
    }
    // A session's messages may have a program's other output between them.
    is_log_ = sessions_.has_begun() && open_array_count_ == 0 && c != '{' && c != ',' && !absl::ascii_isspace(c) &&
              !BeginsLikeJson(text_);
    if (is_log_) return absl::OkStatus();
    if (c == '[' || c == ']' || c == ',' || absl::ascii_isspace(c)) {
      if (c == '[' || c == ']') open_array_count_ += c == '[' ? 1 : -1;
      text_.Get();
      return absl::OkStatus();
    }
    if (IsComment(std::string{static_cast<char>(c), static_cast<char>(c == '{' ? c : text_.Peek(1))})) {
      ++passed_over_count;
      return text_.Next().status();
    }
    const int64_t line_number = text_.line_number_ahead();
    RXHASH_ASSIGN_OR_RETURN(const std::string record, ReadRecord(line_number));
    auto object = c == '{' ? JsonObject::Parse(record) : absl::InvalidArgumentError("it is not a JSON object");
    if (!Add(object.ok() ? objects_.RowOf(line_number, *std::move(object), {}, /*is_log=*/false)
                         : objects_.Faulty(line_number, object.status().message()))) {
      ++passed_over_count;
    }
    return absl::OkStatus();
  }

  // An object, up to its closing brace, or anything else up to the next comma or line end. A line that begins as JSON
  // Lines do begins a new object, so one that was cut short costs only its own row.
  absl::StatusOr<std::string> ReadRecord(int64_t line_number) {
    std::string record;
    JsonCutter cutter;
    for (int c = text_.Peek(); c != EOF; c = text_.Peek()) {
      const bool ends_line = c == '\n' || c == '\r';
      if (ends_line && (cutter.in_string || cutter.depth == 0)) break;
      if (!cutter.in_string && cutter.depth == 0 && (c == ',' || c == ']')) break;
      const bool begins_line = !record.empty() && (record.back() == '\n' || record.back() == '\r');
      if (begins_line && c == '{' && text_.Peek(1) == '"') break;
      if (record.size() == kMaxRecordBytes) {
        return absl::InvalidArgumentError(absl::StrCat(
            "line ", line_number, ": an object is never closed, or is longer than ", kMaxRecordBytes >> 20, " MiB"));
      }
      record += static_cast<char>(text_.Get());
      if (cutter.Feed(record.back())) break;
    }
    return record;
  }

  absl::Status ReadLogLine() {
    RXHASH_ASSIGN_OR_RETURN(const std::optional<std::string> line, text_.Next());
    has_ended_ = !line;
    line ? TakeLogLine(*line) : GiveUpOnReads();
    if (!has_ended_ || row_count_ > 0 || sessions_.has_begun()) return absl::OkStatus();
    return absl::InvalidArgumentError("it is no table, and none of its JSON is a share or a stratum job");
  }

  // Gives what is left: nothing, or the start of an object that is not closed.
  std::string_view TakeObjects(std::string_view text, const Channel& channel) {
    constexpr size_t kMostRows = 10'000;  // They all wait in memory.
    while (true) {
      text.remove_prefix(FindObject(text));
      if (ready_.size() >= kMostRows && !text.empty()) {
        Add(objects_.Faulty(text_.line_number(),
                            absl::StrCat("a log's line is read only to its ", kMostRows, "th share")));
        return "";
      }
      JsonCutter cutter;
      const size_t last = std::ranges::find_if(text, [&cutter](char c) { return cutter.Feed(c); }) - text.begin();
      if (last == text.size()) return text;
      if (auto object = JsonObject::Parse(text.substr(0, last + 1)); object.ok()) {
        Add(objects_.RowOf(text_.line_number(), *std::move(object), channel, /*is_log=*/true));
      } else {
        NoteBroken(text_.line_number(), text.substr(0, last + 1));
      }
      text.remove_prefix(last + 1);
    }
  }

  // The unfinished end of a read waits for its connection's next one.
  void TakeRead(const LogLine& read) {
    constexpr size_t kLongestMessage = 16 << 10;
    constexpr size_t kMostUnfinished = 1000;
    const auto earlier = unfinished_.extract(read.channel.connection);
    const std::string text = (earlier ? earlier.mapped().text : "") + read.content;
    const std::string_view rest = TakeObjects(text, read.channel);
    if (rest.size() > kLongestMessage) return NoteBroken(text_.line_number(), rest);
    if (FindObject(text) == text.size()) NoteBroken(text_.line_number(), text);
    if (!rest.empty()) unfinished_[read.channel.connection] = {text_.line_number(), std::string(rest)};
    if (unfinished_.size() > kMostUnfinished) GiveUpOnReads();
  }

  void GiveUpOnReads() {
    for (const auto& [connection, read] : std::exchange(unfinished_, {})) NoteBroken(read.line_number, read.text);
  }

  // What may have been a share or a job must not be lost in silence.
  void NoteBroken(int64_t line_number, std::string_view text) {
    if (NamesOurFields(text, needs_)) Add(objects_.Faulty(line_number, "its JSON is broken, escaped or cut short"));
  }

  bool Add(std::optional<Row> row) {
    if (!row) return false;
    ready_.push_back(*std::move(row));
    ++row_count_;
    return true;
  }

  struct UnfinishedRead {
    int64_t line_number;
    std::string text;
  };

  LineReader& text_;
  const TableNeeds& needs_;
  const Sessions& sessions_;
  ObjectRows objects_;
  std::deque<Row> ready_;
  size_t row_count_ = 0;
  bool is_log_ = false;
  bool has_ended_ = false;
  int64_t open_array_count_ = 0;
  bool has_reads_ = false;
  std::optional<LogLine> last_read_;                  // The line before, if it was one.
  std::map<std::string, UnfinishedRead> unfinished_;  // By connection.
};

}  // namespace

bool IsComment(std::string_view line) {
  line = Trimmed(line);
  return line.starts_with('#') || line.starts_with("//") || line.starts_with("--");
}

// A table's title may begin with a bracket too, so the mark after it decides.
bool BeginsLikeJson(LineReader& text) {
  constexpr size_t kMostBytes = 4096;
  std::string marks;
  for (size_t i = 0; i < kMostBytes && text.Peek(i) != EOF; ++i) {
    const int c = text.Peek(i);
    if (!absl::ascii_isspace(c)) marks += static_cast<char>(c);
    if (marks.empty() ? c == '\n' || c == '\r' : marks != "{" && marks != "[") break;
  }
  return marks == "{\"" || marks == "{}" || marks == "[{" || marks == "[]" || marks == "[[";
}

bool NamesOurFields(std::string_view text, const TableNeeds& needs) {
  absl::string_view before;
  for (const absl::string_view piece : absl::StrSplit(ToAbsl(text), absl::ByAnyChar("\"'"))) {
    const std::string name(before.substr(0, before.find('\\')));
    before = piece;
    if (!absl::StartsWith(piece, ":")) continue;
    if (name == "method" || name == "job_id" || name == "nonce" || name == "jsonrpc") return true;
    if (Layout::NamesAProof({name}, needs)) return true;
  }
  return false;
}

std::unique_ptr<RowReader> OpenJson(LineReader& text, const TableNeeds& needs, Sessions& sessions,
                                    const std::optional<std::string>& first_log_line) {
  auto rows = std::make_unique<JsonRows>(text, needs, sessions);
  if (first_log_line) rows->TakeLogLine(*first_log_line);
  return rows;
}

}  // namespace rxhash::tables
