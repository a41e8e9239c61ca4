#include "server/grpc/library_log.h"

#include <google/protobuf/stubs/common.h>
#include <grpc/support/log.h>
#include <grpcpp/version_info.h>

#include "absl/strings/str_cat.h"
#include "server/base/log.h"

// Each had a hook of its own until it moved to Abseil's log.
#define RXHASH_GRPC_HAS_LOG_HOOK (GRPC_CPP_VERSION_MAJOR == 1 && GRPC_CPP_VERSION_MINOR < 65)
#define RXHASH_PROTOBUF_HAS_LOG_HOOK (GOOGLE_PROTOBUF_VERSION < 4022000)
#define RXHASH_ABSEIL_LOG_IS_USED (!RXHASH_GRPC_HAS_LOG_HOOK || !RXHASH_PROTOBUF_HAS_LOG_HOOK)

#if RXHASH_ABSEIL_LOG_IS_USED
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_sink_registry.h"
#endif

namespace rxhash::server {
namespace {

void LogLibraryLine(bool is_error, absl::string_view file, int line, const std::string& text) {
  if (!is_error) return Log(LogLevel::kDebug, "grpc", {{"text", text}});
  LogSometimes(LogLevel::kWarning, "grpc", {{"source", absl::StrCat(file, ":", line)}, {"text", text}});
}

#if RXHASH_ABSEIL_LOG_IS_USED
class AbseilSink : public absl::LogSink {
  void Send(const absl::LogEntry& entry) override {
    LogLibraryLine(entry.log_severity() >= absl::LogSeverity::kError, entry.source_basename(), entry.source_line(),
                   std::string(entry.text_message()));
  }
};
#endif

}  // namespace

void CaptureLibraryLogs() {
#if RXHASH_GRPC_HAS_LOG_HOOK
  gpr_set_log_function([](gpr_log_func_args* entry) {
    LogLibraryLine(entry->severity == GPR_LOG_SEVERITY_ERROR, entry->file, entry->line, entry->message);
  });
#endif
#if RXHASH_PROTOBUF_HAS_LOG_HOOK
  google::protobuf::SetLogHandler([](google::protobuf::LogLevel, const char*, int, const std::string& text) {
    Log(LogLevel::kDebug, "protobuf", {{"text", text}});
  });
#endif
#if RXHASH_ABSEIL_LOG_IS_USED
  absl::InitializeLog();
  // A fatal line must be out before the process ends, which our log does not wait for.
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  absl::AddLogSink(new AbseilSink);
#endif
}

}  // namespace rxhash::server
