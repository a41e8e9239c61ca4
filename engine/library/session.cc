#include "engine/library/session.h"

#include <unistd.h>

#include <csignal>
#include <future>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "engine/keys/host_memory.h"
#include "engine/library/cache_room.h"
#include "engine/system/status.h"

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

absl::Status CheckUsable(const rxhash_engine* engine) {
  RXHASH_TRY(CheckNotLogging());
  if (engine == nullptr) return absl::InvalidArgumentError("the engine is NULL");
  if (engine->process != getpid()) {
    return absl::InvalidArgumentError("the engine was opened before a fork; open it in the process that uses it");
  }
  return absl::OkStatus();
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

absl::Status Named(const char* field, const absl::Status& status) {
  return status.ok() ? status : absl::InvalidArgumentError(absl::StrCat(field, ": ", status.message()));
}

absl::Status ReadGpuSettings(const rxhash_options& given, cuda::Options& gpu) {
  gpu.memory_bytes = given.gpu_memory_bytes;
  if (given.gpus != nullptr) {
    const auto gpus = cuda::ParseGpus(given.gpus);
    RXHASH_TRY(Named("rxhash_options.gpus", gpus.status()));
    gpu.gpus = *gpus;
  }
  if (given.gpu_placement != nullptr) {
    const auto placement = cuda::ParsePlacement(given.gpu_placement);
    RXHASH_TRY(Named("rxhash_options.gpu_placement", placement.status()));
    gpu.placement = *placement;
  }
  return absl::OkStatus();
}

absl::StatusOr<service::EngineSettings> ReadSettings(const rxhash_options& given) {
  using scheduler::ModePolicy;
  using service::BackendChoice;
  constexpr uint32_t kMostThreads = 4096;
  const auto backend =
      Choose("rxhash_options.device", given.device, {BackendChoice::kAuto, BackendChoice::kCpu, BackendChoice::kCuda});
  RXHASH_TRY(backend);
  const auto mode =
      Choose("rxhash_options.mode", given.mode, {ModePolicy::kAuto, ModePolicy::kLight, ModePolicy::kFast});
  RXHASH_TRY(mode);
  RXHASH_TRY(CheckFlags("rxhash_options.flags", given.flags,
                        RXHASH_NO_SELF_TEST | RXHASH_NO_RECHECK_REJECTED | RXHASH_NO_RECHECK_BLOCKS | RXHASH_NO_AUDITS |
                            RXHASH_NO_HUGE_PAGES | RXHASH_NO_GPU_ASSEMBLER));
  if (given.cpu_threads > kMostThreads) {
    return absl::InvalidArgumentError(absl::StrCat("rxhash_options.cpu_threads is more than ", kMostThreads));
  }
  const auto has = [&given](uint32_t flag) { return (given.flags & flag) != 0; };

  service::EngineSettings settings{.backend = *backend};
  settings.cpu.threads = given.cpu_threads;
  settings.cpu.huge_pages = !has(RXHASH_NO_HUGE_PAGES);
  settings.gpu.assemble_keys = !has(RXHASH_NO_GPU_ASSEMBLER);
  RXHASH_TRY(ReadGpuSettings(given, settings.gpu));
  scheduler::Options& engine = settings.engine;
  engine.mode = *mode;
  engine.host_memory_bytes = given.host_memory_bytes;
  engine.recheck_rejected = !has(RXHASH_NO_RECHECK_REJECTED);
  engine.recheck_blocks = !has(RXHASH_NO_RECHECK_BLOCKS);
  if (given.audit_fraction != 0) engine.spot_check_fraction = given.audit_fraction;
  if (has(RXHASH_NO_AUDITS)) engine.spot_check_fraction = 0;
  if (has(RXHASH_NO_SELF_TEST)) engine.known_answers.clear();
  return settings;
}

service::ItemLimits ReadLimits(const rxhash_options& given) {
  service::ItemLimits limits;
  if (given.max_key_size != 0) limits.key_bytes = given.max_key_size;
  if (given.max_input_size != 0) limits.input_bytes = given.max_input_size;
  if (given.max_block_size != 0) limits.block_bytes = given.max_block_size;
  return limits;
}

absl::StatusOr<std::unique_ptr<rxhash_engine>> Start(const rxhash_options& given, const DeviceOpener& open_devices) {
  absl::StatusOr<service::EngineSettings> settings = ReadSettings(given);
  RXHASH_TRY(settings);
  const service::EventLog::Sink log = LogSink(given);
  settings->gpu.on_warning = service::LogGpuWarnings(log);
  absl::StatusOr<service::Devices> devices =
      open_devices(*settings, given.device == RXHASH_DEVICE_CPU ? "RXHASH_DEVICE_CPU" : "RXHASH_DEVICE_GPU");
  RXHASH_TRY(devices);
  log(service::LogLevel::kInfo, "starting", {{"version", rxhash_version()}, {"backend", devices->reason}});

  auto engine = std::make_unique<rxhash_engine>();
  engine->process = getpid();
  engine->limits = ReadLimits(given);
  engine->device_reason = devices->reason;
  engine->log = std::make_unique<service::EventLog>(log);
  auto started = scheduler::Engine::Start({std::move(devices->backends), devices->build_cache, engine->log.get()},
                                          settings->SchedulerOptions());
  RXHASH_TRY(started);
  engine->scheduler = *std::move(started);
  engine->at_start = engine->scheduler->GetSnapshot();
  engine->log->DescribeDevices(engine->at_start);
  RXHASH_TRY(engine->scheduler->WaitUntilReady());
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
  RXHASH_TRY(CheckNotLogging());
  const absl::StatusOr<rxhash_options> given = ReadOptional(options);
  RXHASH_TRY(given);
  return RunApart([&] {
    absl::StatusOr<std::unique_ptr<rxhash_engine>> started = Start(*given, open_devices);
    if (started.ok()) *engine = started->release();
    return started.status();
  });
}

absl::Status Close(rxhash_engine* engine) {
  if (engine == nullptr) return absl::OkStatus();
  RXHASH_TRY(CheckUsable(engine));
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

void Mailbox::Change(absl::FunctionRef<void()> change) {
  const MutexLock lock(mutex_);
  change();
  changed_.notify_all();
}

void Mailbox::Await(absl::FunctionRef<bool()> done, Time time) {
  MutexLock lock(mutex_);
  while (!done() && Clock::Steady().Now() < time) lock.Wait(changed_, time);
}

absl::Status Call::Run(rxhash_engine* engine, const rxhash_call* options, absl::FunctionRef<absl::Status(Call&)> work) {
  RXHASH_TRY(CheckUsable(engine));
  Call call(*engine);
  const absl::StatusOr<rxhash_call> given = ReadOptional(options);
  RXHASH_TRY(given);
  RXHASH_TRY(call.Configure(*given));
  RXHASH_TRY(call.Interruption());
  const auto wake = [&call] { call.mailbox_->Change([] {}); };
  const std::stop_callback on_cancel(call.cancelled_, wake);
  const std::stop_callback on_close(engine->closing.get_token(), wake);
  return work(call);
}

Call::Call(rxhash_engine& engine) : engine_(engine) {
  const MutexLock lock(engine_.mutex);
  ++engine_.call_count;
}

Call::~Call() {
  const MutexLock lock(engine_.mutex);
  if (--engine_.call_count == 0) engine_.idle.notify_all();
}

absl::Status Call::Configure(const rxhash_call& given) {
  using scheduler::Priority;
  const auto device = Choose<std::optional<DeviceKind>>("rxhash_call.device", given.device,
                                                        {std::nullopt, DeviceKind::kCpu, DeviceKind::kGpu});
  RXHASH_TRY(device);
  const auto mode =
      Choose<std::optional<Mode>>("rxhash_call.mode", given.mode, {std::nullopt, Mode::kLight, Mode::kFast});
  RXHASH_TRY(mode);
  const auto priority = Choose<std::optional<Priority>>("rxhash_call.priority", given.priority,
                                                        {std::nullopt, Priority::kInteractive, Priority::kBulk});
  RXHASH_TRY(priority);
  options_ = {.mode = *mode, .device = *device, .priority = *priority};
  if (given.client != nullptr) options_.client = given.client;
  if (given.timeout_ms != 0) options_.deadline = Clock::Steady().Now() + std::chrono::milliseconds(given.timeout_ms);
  if (given.canceller != nullptr) cancelled_ = given.canceller->source.get_token();
  return absl::OkStatus();
}

absl::Status Call::Interruption() const {
  if (cancelled_.stop_requested()) return absl::CancelledError("the call was cancelled");
  if (engine_.closing.stop_requested())
    return scheduler::Error(scheduler::Reason::kShuttingDown, "the engine was closed");
  return absl::OkStatus();
}

bool Call::HasArrived(const bool& filled) const {
  bool arrived = false;
  mailbox_->Await([&] { return arrived = filled; }, Time());
  return arrived;
}

absl::Status Call::AwaitUntil(const bool& filled, Time time) const {
  bool arrived = false;
  mailbox_->Await(
      [&] {
        arrived = filled;
        return arrived || cancelled_.stop_requested() || engine_.closing.stop_requested();
      },
      time);
  return arrived ? absl::OkStatus() : Interruption();
}

}  // namespace rxhash::library
