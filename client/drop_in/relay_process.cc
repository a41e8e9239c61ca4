#include "client/drop_in/relay_process.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <filesystem>

#include "engine/system/status.h"

namespace rxhash::compat {
namespace {

std::string ProgramBesideLibrary() {
  Dl_info library{};
  dladdr(reinterpret_cast<const void*>(&ProgramBesideLibrary), &library);
  std::error_code ignored;  // To start the program then fails, and says so.
  return std::filesystem::weakly_canonical(library.dli_fname, ignored).replace_filename("rxhash");
}

// Read while the library loads, since its path may be relative to a folder that the program then leaves.
const std::string& kRelayProgram = *new std::string(ProgramBesideLibrary());

std::vector<char*> NullTerminated(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

// The arguments and the results of posix_spawn.
struct Spawn {
  std::vector<char*> arguments;
  std::vector<char*> variables;
  posix_spawn_file_actions_t files{};
  posix_spawnattr_t attributes{};
  pid_t process = 0;
  int error = ECHILD;
};

// Has a short-lived go-between spawn the process, which is an orphan from then on. The go-between is cloned with no
// exit signal, which hides it from SIGCHLD and from the program's calls of `wait`. The process itself cannot be hidden
// so, since `exec` gives it the signal back. As after `vfork`, the go-between runs in our memory while this thread
// sleeps, so nothing is copied.
void SpawnOrphan(Spawn& spawn) {
  const auto go_between = [](void* argument) {
    Spawn& asked = *static_cast<Spawn*>(argument);
    asked.error = posix_spawn(&asked.process, asked.arguments[0], &asked.files, &asked.attributes,
                              asked.arguments.data(), asked.variables.data());
    return 0;
  };
  std::vector<std::max_align_t> stack((size_t{256} << 10) / sizeof(std::max_align_t));
  // None of the program's handlers may run in the go-between.
  sigset_t all;
  sigset_t earlier;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &earlier);
  const pid_t child = clone(go_between, stack.data() + stack.size(), CLONE_VM | CLONE_VFORK, &spawn);
  if (child < 0) spawn.error = errno;
  if (child > 0) waitpid(child, nullptr, __WCLONE);
  pthread_sigmask(SIG_SETMASK, &earlier, nullptr);
}

// The relay shares nothing with the program but `input`: no file, no signal mask, and no terminal, whose Ctrl-C would
// end it while the program still has hashes to finish.
absl::StatusOr<pid_t> SpawnRelay(std::vector<std::string> arguments, std::vector<std::string> variables, int input) {
  Spawn spawn{.arguments = NullTerminated(arguments), .variables = NullTerminated(variables)};
  posix_spawn_file_actions_init(&spawn.files);
  posix_spawn_file_actions_adddup2(&spawn.files, input, STDIN_FILENO);
  for (const int output : {STDOUT_FILENO, STDERR_FILENO}) {
    posix_spawn_file_actions_addopen(&spawn.files, output, "/dev/null", O_WRONLY, 0);
  }
  posix_spawn_file_actions_addclosefrom_np(&spawn.files, STDERR_FILENO + 1);
  posix_spawnattr_init(&spawn.attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&spawn.attributes, &none);
  posix_spawnattr_setflags(&spawn.attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
  SpawnOrphan(spawn);
  posix_spawnattr_destroy(&spawn.attributes);
  posix_spawn_file_actions_destroy(&spawn.files);
  if (spawn.error != 0) return absl::ErrnoToStatus(spawn.error, "cannot run " + arguments[0]);
  return spawn.process;
}

}  // namespace

const std::string& RelayProcess::Program() { return kRelayProgram; }

absl::StatusOr<std::unique_ptr<RelayProcess>> RelayProcess::Start(std::vector<std::string> flags,
                                                                  std::vector<std::string> variables) {
  RXHASH_ASSIGN_OR_RETURN(auto sockets, RelaySocket::Pair());
  flags.insert(flags.begin(), {kRelayProgram, "relay"});
  RXHASH_ASSIGN_OR_RETURN(const pid_t relay,
                          SpawnRelay(std::move(flags), std::move(variables), sockets.second.descriptor()));
  return std::unique_ptr<RelayProcess>(new RelayProcess(std::move(sockets.first), relay));
}

RelayProcess::RelayProcess(RelaySocket socket, pid_t relay)
    : socket_(std::move(socket)),
      relay_(relay),
      starter_(getpid()),
      is_adopted_(waitpid(relay, nullptr, WNOHANG) == 0) {}

RelayProcess::~RelayProcess() {
  if (getpid() != starter_) return;
  // Once the relay has ended, another process may have its id, and must not be killed.
  const bool is_running = is_adopted_ ? waitpid(relay_, nullptr, WNOHANG) == 0 : socket_.IsConnected();
  if (is_running && kill(relay_, SIGKILL) == 0 && is_adopted_) TEMP_FAILURE_RETRY(waitpid(relay_, nullptr, 0));
}

}  // namespace rxhash::compat
