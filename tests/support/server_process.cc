#include "tests/support/server_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

#include "absl/strings/str_cat.h"

namespace rxhash::test {
namespace {

constexpr int kStartLimitMilliseconds = 300'000;

std::vector<char*> PointersTo(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::transform(strings.begin(), strings.end(), pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

std::vector<std::string> ServerArguments(const std::vector<std::string>& flags) {
  std::vector<std::string> arguments = {ProgramBeside("rxhashd")};
  for (const std::string name : {"--listen", "--metrics-listen"}) {
    if (std::none_of(flags.begin(), flags.end(), [&](const std::string& flag) { return flag.starts_with(name); })) {
      arguments.push_back(name + "=127.0.0.1:0");
    }
  }
  arguments.insert(arguments.end(), flags.begin(), flags.end());
  return arguments;
}

}  // namespace

std::filesystem::path ProgramBeside(std::string_view name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / name;
}

absl::StatusOr<std::unique_ptr<ServerProcess>> ServerProcess::Start(const std::vector<std::string>& flags,
                                                                    const std::vector<std::string>& environment,
                                                                    const std::string& shell_setup) {
  std::vector<std::string> arguments = ServerArguments(flags);
  if (access(arguments[0].c_str(), X_OK) != 0) return absl::NotFoundError(arguments[0] + " has not been built");
  if (!shell_setup.empty()) arguments.insert(arguments.begin(), {"/bin/sh", "-c", shell_setup + R"(; exec "$0" "$@")"});
  std::vector<std::string> variables = environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("RXHASH_")) variables.emplace_back(*entry);
  }
  const std::vector<char*> argv = PointersTo(arguments);
  const std::vector<char*> envp = PointersTo(variables);

  std::unique_ptr<ServerProcess> server(new ServerProcess);
  std::array<int, 2> ends{};
  server->log_ = memfd_create("rxhashd.log", MFD_CLOEXEC);
  if (server->log_ < 0 || pipe2(ends.data(), O_CLOEXEC) != 0) return absl::InternalError(std::strerror(errno));
  server->output_ = ends[0];
  server->pid_ = fork();
  if (server->pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(ends[1], STDOUT_FILENO);
    dup2(server->log_, STDERR_FILENO);
    execve(argv[0], argv.data(), envp.data());
    _exit(127);
  }
  close(ends[1]);
  if (server->pid_ < 0) return absl::InternalError("cannot fork");
  if (absl::Status status = server->AwaitReady(); !status.ok()) return status;
  return server;
}

absl::Status ServerProcess::AwaitReady() {
  for (std::string line;;) {
    pollfd watch{.fd = output_, .events = POLLIN};
    if (poll(&watch, 1, kStartLimitMilliseconds) == 0) {
      return absl::DeadlineExceededError("rxhashd did not become ready:\n" + Log());
    }
    char next = 0;
    if (read(output_, &next, 1) != 1) {
      const int exit_status = Wait();
      return absl::FailedPreconditionError(absl::StrCat("rxhashd exited with status ", exit_status, ":\n", Log()));
    }
    if (next != '\n') {
      line += next;
      continue;
    }
    if (line == "ready") return absl::OkStatus();
    const size_t space = line.find(' ');
    addresses_[line.substr(0, space)] = line.substr(space + 1);
    line.clear();
  }
}

ServerProcess::~ServerProcess() {
  if (pid_ > 0) Kill();
  close(output_);
  close(log_);
}

std::string ServerProcess::Log() const {
  std::string text;
  std::array<char, 4096> part{};
  for (ssize_t size = 0; (size = pread(log_, part.data(), part.size(), static_cast<off_t>(text.size()))) > 0;) {
    text.append(part.data(), size);
  }
  return text;
}

void ServerProcess::Signal(int signal) const {
  if (!exit_status_) kill(pid_, signal);
}

int ServerProcess::Wait() {
  if (!exit_status_) {
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0));
    exit_status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return *exit_status_;
}

int ServerProcess::Stop() {
  Signal(SIGTERM);
  return Wait();
}

int ServerProcess::Kill() {
  Signal(SIGKILL);
  return Wait();
}

}  // namespace rxhash::test
