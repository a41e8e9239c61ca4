#include "server/base/log.h"

#include <map>
#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "engine/system/clock.h"
#include "engine/text/text.h"
#include "server/base/line_writer.h"

namespace rxhash::server {
namespace {

constexpr auto kRepeatInterval = std::chrono::seconds(10);

std::atomic<LogFormat> log_format = LogFormat::kText;
std::atomic<LogLevel> log_level = LogLevel::kInfo;
std::atomic<uint64_t> reported_drop_count = 0;

std::string FormatLine(LogLevel level, std::string_view message, std::span<const LogField> fields) {
  constexpr std::array kLevelNames = {"debug", "info", "warning", "error"};
  const char* level_name = kLevelNames[static_cast<size_t>(level)];
  const std::string time = absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::Now(), absl::UTCTimeZone());
  const bool json = log_format == LogFormat::kJson;
  std::string line =
      json ? absl::StrFormat(R"({"time":"%s","level":"%s","message":%s)", time, level_name, JsonString(message))
           : absl::StrFormat("%s %-7s %s", time, level_name, ToAbsl(message));
  for (const auto& [name, value] : fields) {
    line += json ? "," + JsonString(name) + ":" : " " + std::string(name) + "=";
    line += JsonString(value);
  }
  return line + (json ? "}\n" : "\n");
}

void WriteLine(LogLevel level, std::string_view message, std::span<const LogField> fields) {
  LineWriter& writer = LineWriter::StandardError();
  const uint64_t dropped = writer.dropped_count();
  if (!writer.Write(FormatLine(level, message, fields))) return;
  if (const uint64_t reported = reported_drop_count.exchange(dropped); reported < dropped) {
    const std::string count = absl::StrCat(dropped - reported);
    if (!writer.Write(FormatLine(LogLevel::kWarning, "log lines were dropped", {{{"count", count}}}))) {
      reported_drop_count = reported;
    }
  }
}

// How many lines of this kind were skipped, if it is time for another.
std::optional<uint64_t> TakeTurn(std::string kind) {
  struct Turn {
    Time next{};
    uint64_t skipped_count = 0;
  };
  struct Turns {
    Mutex mutex;
    std::map<std::string, Turn> by_kind ABSL_GUARDED_BY(mutex);
  };
  static auto& turns = *new Turns;  // Never destroyed, since libraries' threads may log while the program exits.
  const Time now = Clock::Steady().Now();
  const MutexLock lock(turns.mutex);
  Turn& turn = turns.by_kind[std::move(kind)];
  if (now >= turn.next) return std::exchange(turn, {now + kRepeatInterval}).skipped_count;
  ++turn.skipped_count;
  return std::nullopt;
}

}  // namespace

void ConfigureLog(LogFormat format, LogLevel level) {
  log_format = format;
  log_level = level;
}

bool LogEnabled(LogLevel level) { return level >= log_level; }

void Log(LogLevel level, std::string_view message, std::initializer_list<LogField> fields) {
  if (LogEnabled(level)) WriteLine(level, message, fields);
}

void LogSometimes(LogLevel level, std::string_view message, std::initializer_list<LogField> fields) {
  if (!LogEnabled(level)) return;
  std::string kind(message);
  for (const LogField& field : fields) {
    if (&field == fields.begin() || field.name == "client") kind.append(" ").append(field.value);
  }
  const std::optional<uint64_t> skipped = TakeTurn(std::move(kind));
  if (!skipped) return;
  const std::string count = absl::StrCat(*skipped);
  std::vector<LogField> all = fields;
  if (*skipped > 0) all.push_back({"skipped", count});
  WriteLine(level, message, all);
}

}  // namespace rxhash::server
