#include "client/cli/output.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "engine/system/mutex.h"
#include "rxhash/client.h"

namespace rxhash::cli {
namespace {

constexpr char kEraseLine[] = "\r\x1b[K";

struct {
  Mutex mutex;
  std::string status_line ABSL_GUARDED_BY(mutex);
  int output_error ABSL_GUARDED_BY(mutex) = 0;
  const bool shows_output = isatty(STDOUT_FILENO) != 0;
} terminal;

bool WriteLine(FILE* stream, std::string_view line) {
  const MutexLock lock(terminal.mutex);
  const bool redraw = !terminal.status_line.empty() && (stream == stderr || terminal.shows_output);
  if (redraw) std::fputs(kEraseLine, stderr);
  const bool written = std::fwrite(line.data(), 1, line.size(), stream) == line.size() &&
                       std::fputc('\n', stream) != EOF && std::fflush(stream) == 0;
  if (!written && stream == stdout) terminal.output_error = errno;
  // Like any filter, end in silence once the reader has had enough.
  if (terminal.output_error == EPIPE && std::signal(SIGPIPE, SIG_DFL) != SIG_ERR) std::raise(SIGPIPE);
  if (redraw) std::fputs(terminal.status_line.c_str(), stderr);
  return written;
}

}  // namespace

Record& Record::Text(std::string name, std::string value) {
  fields_.push_back({std::move(name), std::move(value), true});
  return *this;
}

Record& Record::Count(std::string name, int64_t value) {
  fields_.push_back({std::move(name), std::to_string(value), false});
  return *this;
}

Record& Record::Flag(std::string name, bool value) {
  fields_.push_back({std::move(name), value ? "true" : "false", false});
  return *this;
}

Record& Record::Number(std::string name, double value, int decimals) {
  fields_.push_back({std::move(name), std::isfinite(value) ? absl::StrFormat("%.*f", decimals, value) : "", false});
  return *this;
}

Record& Record::Raw(std::string name, std::string json) {
  fields_.push_back({std::move(name), std::move(json), false});
  return *this;
}

Record& Record::Append(const Record& other) {
  fields_.insert(fields_.end(), other.fields_.begin(), other.fields_.end());
  return *this;
}

std::string Record::Json() const {
  std::vector<std::string> members;
  for (const Field& field : fields_) {
    if (field.text.empty()) continue;
    members.push_back(JsonString(field.name) + ":" + (field.quoted ? JsonString(field.text) : field.text));
  }
  return "{" + absl::StrJoin(members, ",") + "}";
}

std::vector<std::string> Record::Names() const {
  std::vector<std::string> names(fields_.size());
  std::ranges::transform(fields_, names.begin(), &Field::name);
  return names;
}

std::vector<std::string> Record::Values() const {
  std::vector<std::string> values(fields_.size());
  std::ranges::transform(fields_, values.begin(),
                         [](const Field& field) { return field.text.empty() ? "-" : Printable(field.text); });
  return values;
}

std::string Record::TabSeparated() const { return absl::StrJoin(Values(), "\t"); }

Record FailureRecord(const absl::Status& status) {
  return Record().Text("error", MessageOf(status)).Text("reason", Word(client::ReasonOf(status)));
}

bool PrintLine(std::string_view line) { return WriteLine(stdout, line); }

absl::Status OutputStatus() {
  const MutexLock lock(terminal.mutex);
  if (terminal.output_error == 0) return absl::OkStatus();
  return absl::DataLossError(std::string("cannot write the output: ") + std::strerror(terminal.output_error));
}

void Warn(std::string_view message) { WriteLine(stderr, "rxhash: " + Printable(message)); }

void WarnOfFailure(const std::string& message) {
  Warn(message);
  // gRPC tells the causes of a failed connection apart only in its text.
  const auto says = [&message](const char* words) { return message.find(words) != std::string::npos; };
  if (!says("cannot reach a ready server")) return;
  if (says("Connection refused") || says("No such file")) {
    Warn("start rxhashd, or add --server local to have one started for this command");
  } else if (says("Permission denied")) {
    Warn("only the socket's owner and its group may call this server");
  } else if (says("not in peer certificate")) {
    Warn("the server's certificate is for another name; give that name with --tls-server-name");
  } else if (says("WRONG_VERSION_NUMBER")) {
    Warn("the TLS handshake failed, since the server does not use TLS; leave out the --tls options");
  } else if (says("andshake")) {
    Warn(
        "the TLS handshake failed; check that --tls-ca has the issuer of the server's certificate, that the "
        "certificate has not expired, and whether the server wants --tls-cert");
  } else if (says("Socket closed") || says("reset by peer") || says("Broken pipe")) {
    Warn("the server closed the connection; it may want TLS (--tls-ca) or a client's certificate (--tls-cert)");
  }
}

void ShowStatusLine(std::string line) {
  const MutexLock lock(terminal.mutex);
  if (line == terminal.status_line) return;
  terminal.status_line = std::move(line);
  std::fputs((kEraseLine + terminal.status_line).c_str(), stderr);
}

std::string Columns(const std::vector<Record>& records) {
  if (records.empty()) return "";
  std::vector<std::vector<std::string>> rows = {records[0].Names()};
  for (std::string& name : rows[0]) absl::AsciiStrToUpper(&name);
  for (const Record& record : records) rows.push_back(record.Values());
  for (size_t column = 0; column + 1 < rows[0].size(); ++column) {
    size_t width = 0;
    for (const auto& row : rows) width = std::max(width, row[column].size());
    for (auto& row : rows) row[column].resize(width, ' ');
  }
  return absl::StrJoin(rows, "\n", [](std::string* out, const auto& row) { *out += absl::StrJoin(row, "  "); });
}

std::string MessageOf(const absl::Status& status) {
  // The server words this for programs, which set the header themselves.
  return absl::StrReplaceAll(status.message(), {{R"(the header "authorization: Bearer TOKEN")",
                                                 "a token; give --token-file, or set RXHASH_CLIENT_TOKEN"}});
}

}  // namespace rxhash::cli
