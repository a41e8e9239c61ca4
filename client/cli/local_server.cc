#include "client/cli/local_server.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <filesystem>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "engine/system/status.h"

namespace rxhash::cli {

absl::StatusOr<std::unique_ptr<LocalServer>> LocalServer::Start(const std::vector<std::string>& flags) {
  const std::string program = std::filesystem::read_symlink("/proc/self/exe").replace_filename("rxhashd");
  if (access(program.c_str(), X_OK) != 0) return absl::NotFoundError(program + ": " + std::strerror(errno));
  std::unique_ptr<LocalServer> server(new LocalServer);
  // Not in TMPDIR, which may be longer than a socket's path can be.
  server->socket_path_ = absl::StrCat("/tmp/rxhash-", getpid(), "-", absl::Hex(std::random_device()()), ".sock");
  const std::string listen = "--listen=" + server->address();
  std::vector<const char*> arguments = {program.c_str(), listen.c_str(), "--metrics-listen=off", "--log-level=warning"};
  for (const std::string& flag : flags) arguments.push_back(flag.c_str());
  arguments.push_back(nullptr);

  int pipe_ends[2];
  server->log_ = std::tmpfile();
  if (server->log_ == nullptr || pipe2(pipe_ends, O_CLOEXEC) != 0) return absl::InternalError(std::strerror(errno));
  const int log = fileno(server->log_);
  server->output_ = fdopen(pipe_ends[0], "r");
  server->pid_ = fork();
  if (server->pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGTERM);  // It then removes its own socket.
    dup2(log, STDERR_FILENO);
    dup2(pipe_ends[1], STDOUT_FILENO);
    execv(arguments[0], const_cast<char* const*>(arguments.data()));
    _exit(127);
  }
  close(pipe_ends[1]);
  if (server->pid_ < 0) return absl::InternalError("cannot start a process");
  RXHASH_RETURN_IF_ERROR(server->AwaitReady());
  return server;
}

absl::Status LocalServer::AwaitReady() {
  char line[1024];
  while (std::fgets(line, sizeof line, output_) != nullptr) {
    if (std::string_view(line) == "ready\n") return absl::OkStatus();
  }
  const std::vector<std::string> lines = TakeLogLines();
  return absl::FailedPreconditionError("rxhashd did not start: " + (lines.empty() ? "no message" : lines.back()));
}

// The server writes through the same open file, so this must not move its position.
std::vector<std::string> LocalServer::TakeLogLines() {
  std::string text;
  char block[4096];
  for (ssize_t size = 0; (size = pread(fileno(log_), block, sizeof block, log_bytes_taken_)) > 0;) {
    text.append(block, size);
    log_bytes_taken_ += size;
  }
  return absl::StrSplit(text, '\n', absl::SkipWhitespace());
}

LocalServer::~LocalServer() {
  if (pid_ > 0) {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
    unlink(socket_path_.c_str());
  }
  for (FILE* file : {output_, log_}) {
    if (file != nullptr) std::fclose(file);
  }
}

}  // namespace rxhash::cli
