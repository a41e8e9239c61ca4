// What the server's process needs of the operating system, below every other folder. This header is the log on
// standard error: one line for each event, as text or as JSON. It is thread-safe, and never waits for its reader, since
// line_writer.h does the writing. process.h has the limits, the memory and systemd.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "engine/service/event_log.h"

namespace rxhash::server {

using service::LogField;  // It is quoted and escaped, so it cannot forge a line or a field.
using service::LogLevel;
enum class LogFormat { kText, kJson };

// The default is text, from kInfo up.
void ConfigureLog(LogFormat format, LogLevel level);

bool LogEnabled(LogLevel level);

// `message` is a fixed phrase; whatever varies goes in `fields`.
void Log(LogLevel level, std::string_view message, std::initializer_list<LogField> fields = {});

// For what a client can cause at will. Of the lines with one message and one value in their first field and in
// `client`, which must come from small sets, it writes one in 10 s. The field `skipped` counts those left out before
// it.
void LogSometimes(LogLevel level, std::string_view message, std::initializer_list<LogField> fields);

}  // namespace rxhash::server
