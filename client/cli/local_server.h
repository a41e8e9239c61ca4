// The rxhashd that is installed beside this program, run on a Unix socket for one command or measurement.
#pragma once

#include <sys/types.h>

#include <cstdio>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace rxhash::cli {

// The server ends when this is destroyed, or when the thread that started it ends.
class LocalServer {
 public:
  // Waits until it is ready. If it exits instead, the error is its last line.
  static absl::StatusOr<std::unique_ptr<LocalServer>> Start(const std::vector<std::string>& flags);
  LocalServer(const LocalServer&) = delete;
  LocalServer& operator=(const LocalServer&) = delete;
  ~LocalServer();

  // The warnings and errors that it has logged since the last call, such as a GPU that failed to open.
  std::vector<std::string> TakeLogLines();

  std::string address() const { return "unix:" + socket_path_; }

 private:
  LocalServer() = default;
  absl::Status AwaitReady();

  pid_t pid_ = -1;
  FILE* output_ = nullptr;
  FILE* log_ = nullptr;
  off_t log_bytes_taken_ = 0;
  std::string socket_path_;
};

}  // namespace rxhash::cli
