// A real rxhashd as a child process, for tests and benchmarks. Link rxhash_server_process.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace rxhash::test {

// Not thread-safe. The child is killed when this is destroyed, or when the thread that started it ends.
class ServerProcess {
 public:
  // Starts the rxhashd that lies beside the running executable, and waits until it is ready. It listens on free
  // loopback ports unless `flags` has --listen or --metrics-listen; add "--http-listen=127.0.0.1:0" for HTTP.
  // `environment` has NAME=value entries, and the parent's RXHASH_ variables are not passed on.
  // `shell_setup` is a command of sh, such as "ulimit -n 256", that runs in the process before it becomes the server.
  // If the server exits instead, the error holds its exit status and its log.
  static absl::StatusOr<std::unique_ptr<ServerProcess>> Start(const std::vector<std::string>& flags = {},
                                                              const std::vector<std::string>& environment = {},
                                                              const std::string& shell_setup = "");
  ServerProcess(const ServerProcess&) = delete;
  ServerProcess& operator=(const ServerProcess&) = delete;
  ~ServerProcess();

  // Each is HOST:PORT.
  const std::string& address() const { return addresses_.at("grpc"); }
  const std::string& metrics_address() const { return addresses_.at("metrics"); }
  const std::string& http_address() const { return addresses_.at("http"); }

  pid_t pid() const { return pid_; }

  // All that it has written to standard error.
  std::string Log() const;

  void Signal(int signal) const;

  // Each waits for the end and returns the exit status, or 128 plus the signal that ended it.
  int Wait();
  int Stop();  // With SIGTERM, so it drains.
  int Kill();  // With SIGKILL.

 private:
  ServerProcess() = default;
  absl::Status AwaitReady();

  pid_t pid_ = -1;
  int output_ = -1;  // The pipe from its standard output.
  int log_ = -1;     // A nameless file that is its standard error.
  std::optional<int> exit_status_;
  std::map<std::string, std::string> addresses_;
};

// The program `name` in the running executable's folder.
std::filesystem::path ProgramBeside(std::string_view name);

}  // namespace rxhash::test
