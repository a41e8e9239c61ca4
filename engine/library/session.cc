#include "engine/library/session.h"

#include <unistd.h>

#include <csignal>
#include <future>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "engine/keys/host_memory.h"
#include "engine/library/cache_room.h"
#include "engine/library/convert.h"

namespace rxhash::library {
namespace {

// A call from the log's callback could wait for the very thread that it runs on.
thread_local bool is_logging = false;

// Runs `work` on a new thread, so that the caller's keeps its current CUDA device. That thread blocks signals, and the
// engine's threads inherit this from it: so the program's signals go to the program's threads. Faults stay open for
// its crash handler.
absl::Status RunApart(const std::function<absl::Status()>& work) {
  sigset_t blocked;
  sigset_t earlier;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) sigdelset(&blocked, fault);
  std::future<absl::Status> outcome;
  {
    pthread_sigmask(SIG_BLOCK, &blocked, &earlier);
    const absl::Cleanup restore = [&earlier] { pthread_sigmask(SIG_SETMASK, &earlier, nullptr); };
    outcome = std::async(std::launch::async, work);
  }
  return outcome.get();
}

absl::Status CheckNotLogging() {
  return is_logging ? absl::InvalidArgumentError("the log's callback may not call an engine") : absl::OkStatus();
}

// Its copies share one lock.
service::EventLog::Sink LogSink(const rxhash_options& given) {
  return [log = given.log, context = given.log_context, lowest = given.log_level, mutex = std::make_shared<Mutex>()](
             service::LogLevel level, std::string_view message, std::initializer_list<service::LogField> fields) {
    const int32_t number = RXHASH_LOG_DEBUG + static_cast<int32_t>(level);
    if (log == nullptr || number < lowest) return;
    // A line that cannot be written is lost, and the engine's thread goes on.
    Guard(nullptr, [&] {
      std::string line(message);
      for (const auto& [name, value] : fields) {
        absl::StrAppend(&line, " ", std::string(name), "=\"", absl::CHexEscape(std::string(value)), "\"");
      }
      const MutexLock lock(*mutex);
      is_logging = true;
      const absl::Cleanup end = [] { is_logging = false; };
      log(context, number, line.c_str());
      return absl::OkStatus();
    });
  };
}

absl::StatusOr<std::unique_ptr<rxhash_engine>> Start(const rxhash_options& given, const DeviceOpener& open_devices) {
  auto engine = std::make_unique<rxhash_engine>();
  engine->process = getpid();
  const service::EventLog::Sink log = LogSink(given);
  RXHASH_ASSIGN_OR_RETURN(service::EngineSettings settings, SettingsOf(given));
  settings.gpu.on_warning = service::LogGpuWarnings(log);
  settings.defined_algorithms = *engine->algorithms;
  constexpr std::array kChoices = {"rxhash_options.gpus", "RXHASH_DEVICE_CPU", "RXHASH_DEVICE_GPU"};
  RXHASH_ASSIGN_OR_RETURN(service::Devices devices, open_devices(settings, kChoices.at(given.device)));
  if ((given.flags & RXHASH_NO_CPU_SELF_TEST) != 0 && devices.backends.size() == 1)
    settings.engine.known_answers.clear();
  RXHASH_ASSIGN_OR_RETURN(engine->service, service::Service::Start(std::move(devices), settings, log));
  engine->at_start = engine->service->engine().GetSnapshot();
  RXHASH_RETURN_IF_ERROR(engine->service->WaitUntilReady());
  return engine;
}

}  // namespace

absl::StatusOr<service::Devices> OpenRealDevices(const service::EngineSettings& settings, absl::string_view choice) {
  RXHASH_ASSIGN_OR_RETURN(service::Devices devices, service::OpenDevices(settings, choice));
  if (AddressLimit() == SIZE_MAX) return devices;
  size_t budget = keys::DefaultHostBudget();
  if (settings.engine.host_memory_bytes != 0) budget = std::min(budget, settings.engine.host_memory_bytes);
  RXHASH_ASSIGN_OR_RETURN(devices.build_cache, ReserveCacheRoom(budget));
  return devices;
}

absl::Status Open(const rxhash_options* options, rxhash_engine** engine, const DeviceOpener& open_devices) {
  if (engine == nullptr) return absl::InvalidArgumentError("the place for the engine is NULL");
  *engine = nullptr;
  RXHASH_RETURN_IF_ERROR(CheckNotLogging());
  RXHASH_ASSIGN_OR_RETURN(const rxhash_options given, ReadOptional(options));
  return RunApart([&] {
    absl::StatusOr<std::unique_ptr<rxhash_engine>> started = Start(given, open_devices);
    if (started.ok()) *engine = started->release();
    return started.status();
  });
}

absl::Status Close(rxhash_engine* engine) {
  if (engine == nullptr) return absl::OkStatus();
  RXHASH_RETURN_IF_ERROR(CheckUsable(engine));
  engine->closing.request_stop();
  {
    MutexLock lock(engine->mutex);
    while (engine->call_count > 0) lock.Wait(engine->idle);
  }
  // Closing must work even where no further thread can start.
  std::unique_ptr<rxhash_engine> owned(engine);
  Guard(nullptr, [&owned] {
    return RunApart([&owned] {
      owned.reset();
      return absl::OkStatus();
    });
  });
  return absl::OkStatus();
}

absl::Status CheckUsable(const rxhash_engine* engine) {
  RXHASH_RETURN_IF_ERROR(CheckNotLogging());
  if (engine == nullptr) return absl::InvalidArgumentError("the engine is NULL");
  if (engine->process != getpid()) {
    return absl::InvalidArgumentError("the engine was opened before a fork; open it in the process that uses it");
  }
  return absl::OkStatus();
}

}  // namespace rxhash::library
