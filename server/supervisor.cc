#include "server/supervisor.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <latch>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "engine/text/text.h"
#include "server/base/line_writer.h"
#include "server/base/process.h"
#include "server/server.h"

namespace rxhash::server {
namespace {

constexpr int kCannotServe = 1;

// Freeing a device waits for its workers, and a call into a stalled GPU may never return.
constexpr auto kExitLimit = std::chrono::seconds(10);
constexpr auto kTick = std::chrono::milliseconds(100);
constexpr auto kStoppingTick = std::chrono::milliseconds(5);
constexpr auto kHeartbeatInterval = std::chrono::seconds(1);

sigset_t HandledSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, signal);
  return signals;
}

// Zero if none comes in time.
int AwaitSignal(Duration time) {
  const sigset_t signals = HandledSignals();
  const timespec timeout = absl::ToTimespec(absl::FromChrono(time));
  return std::max(0, sigtimedwait(&signals, nullptr, &timeout));
}

// Linux sends the signal of PR_SET_PDEATHSIG again as each further thread of the parent ends. That would count as a
// second signal to stop, which skips the drain and leaves the sockets' files behind.
void IgnoreFurtherDeathsOfParent() {
  prctl(PR_SET_PDEATHSIG, 0);
  AwaitSignal(Duration());
}

int CannotServe(absl::string_view cause) {
  Log(LogLevel::kError, "cannot serve", {{"cause", ToStd(cause)}});
  NotifySystemd("STATUS=cannot serve: " + Printable(ToStd(cause)));
  return kCannotServe;
}

[[noreturn]] void ExitNow(int status) {
  LineWriter::StandardError().Flush();
  _exit(status);
}

// Where memory or a thread cannot be had and no request can take the blame. Nothing is unwound, since a library that
// is short of its own threads may wait for them for ever.
[[noreturn]] void ExitOnException() {
  static std::atomic_flag entered;
  if (entered.test_and_set()) ExitNow(kCannotServe);  // There may be no memory even for the log's line.
  try {
    if (const std::exception_ptr error = std::current_exception()) std::rethrow_exception(error);
  } catch (const std::bad_alloc&) {
    ExitNow(CannotServe("out of memory; see the limits on it (ulimit -v)"));
  } catch (const std::system_error& error) {
    const bool thread = error.code() == std::errc::resource_unavailable_try_again;
    ExitNow(CannotServe(thread ? "cannot start a thread; see the limits on memory and on processes (ulimit -v and -u)"
                               : error.what()));
  } catch (const std::exception& error) {
    ExitNow(CannotServe(error.what()));
  }
  std::abort();
}

// gRPC aborts if one of its first threads cannot start. This runs on the thread that aborts, and ends the process in
// ExitOnException if that was the cause. Otherwise the abort goes on.
void ExplainAbort(int /*signal*/) noexcept {
  std::thread([] {}).join();
}

// Threads inherit the mask of signals.
void PrepareProcess() {
  std::signal(SIGPIPE, SIG_IGN);
  const sigset_t signals = HandledSignals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::set_terminate(ExitOnException);
  ConfigureProcess();
  // Debian's Abseil checks every lock of gRPC's for deadlocks, under a global lock of its own.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  // Their threads start now, while threads can.
  LineWriter::StandardError();
  LineWriter::StandardOutput();
}

void ReloadTokens(Server& server) {
  if (const absl::Status status = server.ReloadTokens(); status.ok()) {
    Log(LogLevel::kInfo, "tokens reloaded");
  } else {
    Log(LogLevel::kError, "keeping the earlier tokens", {{"cause", ToStd(status.message())}});
  }
}

void ReloadCertificate(Server& server) {
  if (const absl::StatusOr<bool> changed = server.ReloadTls(); changed.ok()) {
    Log(LogLevel::kInfo, *changed ? "certificate reloaded" : "certificate unchanged");
  } else {
    Log(LogLevel::kError, "keeping the earlier certificate", {{"cause", ToStd(changed.status().message())}});
  }
}

void Reload(Server& server, const AccessOptions& access) {
  const bool has_tokens = !access.token_file.empty(), has_tls = !access.tls_certificate_file.empty();
  if (has_tokens) ReloadTokens(server);
  if (has_tls) ReloadCertificate(server);
  if (!has_tokens && !has_tls) Log(LogLevel::kWarning, "nothing to reload: the server has neither tokens nor TLS");
}

// The main thread only watches and takes signals, so that it can end the process whatever else is stuck. The two
// threads that do the waiting start at once, since none might start when it is needed.
class Supervisor {
 public:
  Supervisor(const Options& options, std::unique_ptr<Server> server) : options_(options), server_(std::move(server)) {}

  int Run() {
    std::thread starter;
    std::thread stopper([&] {
      stop_.wait();
      server_->Drain();
      starter.join();
      drained_ = true;
      server_.reset();
      stopped_ = true;
    });
    starter = std::thread([this] { AnnounceReadiness(); });
    const absl::Status cause = AwaitReasonToStop();
    const int status = cause.ok() ? 0 : CannotServe(cause.message());
    NotifySystemd("STOPPING=1");
    stop_.count_down();
    AwaitStop(status);
    stopper.join();
    Log(LogLevel::kInfo, "stopped");
    return status;
  }

 private:
  void AnnounceReadiness() {
    if (const absl::Status status = server_->WaitUntilReady(); !status.ok()) return start_failure_.Set(status);
    Log(LogLevel::kInfo, "ready");
    LineWriter::StandardError().Flush();
    LineWriter::StandardOutput().Write("ready\n");
    NotifySystemd("READY=1");
  }

  // OK for a signal.
  absl::Status AwaitReasonToStop() {
    const Duration patience = kExitLimit + FromSeconds(options_.engine.stall_seconds);
    uint64_t round_count = 0;
    for (Duration waited{}, stuck_for{};; waited += kTick) {
      if (const int signal = AwaitSignal(kTick); signal == SIGHUP) {
        Reload(*server_, options_.access);
      } else if (signal != 0) {
        IgnoreFurtherDeathsOfParent();
        return absl::OkStatus();
      }
      absl::Status cause = start_failure_.Get();
      cause.Update(server_->watchdog().fatal_fault());
      if (!cause.ok()) return cause;
      const uint64_t earlier_count = std::exchange(round_count, server_->watchdog().round_count());
      stuck_for = round_count != earlier_count ? Duration() : stuck_for + kTick;
      if (stuck_for > patience) return absl::UnavailableError("the server's threads are stuck");
      if (waited % kHeartbeatInterval == Duration()) NotifySystemd("WATCHDOG=1");
    }
  }

  void AwaitStop(int status) {
    Time deadline = Clock::Steady().Now() + options_.drain_delay + options_.drain_timeout + kExitLimit;
    // The first signal is no second one if the server was stopping by itself.
    for (int stop_signal_count = status == 0 ? 1 : 0; !stopped_;) {
      const int signal = AwaitSignal(kStoppingTick);
      if (signal != 0 && signal != SIGHUP && ++stop_signal_count == 2) _exit(128 + signal);
      const Time now = Clock::Steady().Now();
      if (drained_) deadline = std::min(deadline, now + kExitLimit);
      if (now < deadline) continue;
      Log(LogLevel::kWarning, "exiting without waiting for the devices");
      ExitNow(status);
    }
  }

  const Options& options_;
  std::unique_ptr<Server> server_;
  SharedValue<absl::Status> start_failure_;
  std::latch stop_{1};
  std::atomic<bool> drained_ = false;
  std::atomic<bool> stopped_ = false;
};

int StartAndSupervise(const Options& options) {
  if (const auto room = CachesBesidePins(options.engine); !room.ok()) return CannotServe(room.status().message());
  service::EngineSettings settings = options;
  settings.gpu.on_warning = service::LogGpuWarnings(Log);
  constexpr std::array kChoices = {"--gpus", "--backend cpu", "--backend cuda", "--backend both"};
  absl::StatusOr<service::Devices> devices = OpenDevices(settings, kChoices[static_cast<size_t>(options.backend)]);
  if (!devices.ok()) return CannotServe(devices.status().message());
  const auto on_abort = std::signal(SIGABRT, ExplainAbort);
  auto server = Server::Start(options, *std::move(devices));
  std::signal(SIGABRT, on_abort);
  if (!server.ok()) return CannotServe(server.status().message());
  for (const auto& port : (*server)->ports().all()) {
    LineWriter::StandardOutput().Write(absl::StrCat(port->name(), " ", port->endpoint().ToString(), "\n"));
  }
  return Supervisor(options, *std::move(server)).Run();
}

}  // namespace

void LogSettingsWarnings(const Invocation& invocation) {
  if (!invocation.unknown_variables.empty()) {
    Log(LogLevel::kWarning, "ignoring variables that are no settings",
        {{"names", absl::StrJoin(invocation.unknown_variables, " ")}});
  }
  if (CachesBesidePins(invocation.options.engine).value_or(1) == 0) {
    Log(LogLevel::kWarning, "the pinned keys fill --host-memory, so no other key can be served");
  }
}

int Supervise(const Invocation& invocation) {
  PrepareProcess();
  LogSettingsWarnings(invocation);
  const int status = StartAndSupervise(invocation.options);
  LineWriter::StandardOutput().Flush();
  LineWriter::StandardError().Flush();
  return status;
}

}  // namespace rxhash::server
