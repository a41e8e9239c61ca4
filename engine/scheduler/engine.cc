#include "engine/scheduler/engine.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "engine/keys/host_memory.h"
#include "engine/scheduler/runtime.h"

namespace rxhash::scheduler {
namespace {

// A queue's default limit is this long in light mode. On a slow machine it still holds a pool's burst of shares, or the
// batches that a client keeps in flight.
constexpr double kInteractiveQueueSeconds = 2.0;
constexpr size_t kMinInteractiveQueue = 1024;
constexpr double kBulkQueueSeconds = 30.0;
constexpr size_t kMinBulkQueue = 4096;

bool IsCpuBackend(const std::unique_ptr<Backend>& backend) { return backend->info().kind == DeviceKind::kCpu; }

absl::Status CheckOptions(const Engine::Parts& parts, const Options& options) {
  const size_t cpu_count = std::ranges::count_if(parts.backends, IsCpuBackend);
  if (cpu_count != 1) return absl::InvalidArgumentError("there must be exactly one CPU back end");
  if (parts.backends.size() > kMostDevices) {
    return absl::InvalidArgumentError(absl::StrCat("there are more than ", kMostDevices, " devices"));
  }
  if (parts.backends.size() == 1 && options.cpu_checks_only) {
    return absl::InvalidArgumentError("there is no device to serve requests");
  }
  if (!(options.spot_check_fraction >= 0.0 && options.spot_check_fraction <= 1.0)) {
    return absl::InvalidArgumentError("the audit fraction must be from 0 to 1");
  }
  if (!(options.stall_seconds > 0.0)) return absl::InvalidArgumentError("the stall limit must be more than 0");
  if (options.host_memory_bytes != 0 && options.host_memory_bytes < randomx::kCacheSize) {
    return absl::InvalidArgumentError(absl::StrCat("a host memory budget of ", options.host_memory_bytes >> 20,
                                                   " MiB is less than one key's cache, which takes 256 MiB"));
  }
  return absl::OkStatus();
}

Options WithDefaults(const Engine::Parts& parts, Options options) {
  double light_rate = 0.0;
  size_t cores = 1;
  for (const auto& backend : parts.backends) {
    const DeviceInfo& info = backend->info();
    if (IsCpuBackend(backend)) cores = info.worker_count;
    if (!IsCpuBackend(backend) || !options.cpu_checks_only)
      light_rate += info.light.hashes_per_second * info.worker_count;
  }
  const auto fill = [](size_t& option, size_t value) { option = option != 0 ? option : value; };
  fill(options.host_memory_bytes, keys::DefaultHostBudget());
  fill(options.max_build_count, std::max<size_t>(2, cores - 1));
  fill(options.interactive.hash_count, std::max<size_t>(kMinInteractiveQueue, light_rate * kInteractiveQueueSeconds));
  fill(options.bulk.hash_count, std::max<size_t>(kMinBulkQueue, light_rate * kBulkQueueSeconds));
  fill(options.interactive.bytes, Options().interactive.bytes);
  fill(options.bulk.bytes, Options().bulk.bytes);
  return options;
}

absl::StatusOr<keys::KeyInfo> DescribeKey(Runtime& runtime, const keys::KeyId& id, const absl::Status& prepared) {
  if (!prepared.ok()) return prepared;
  return runtime.Ask([&](Scheduler& scheduler, Time now) { return scheduler.keys().Describe(id, now); });
}

}  // namespace

void Handle::Cancel() const {
  const std::shared_ptr<Runtime> runtime = runtime_.lock();
  if (runtime != nullptr) runtime->Change([this](Scheduler& scheduler, Time) { scheduler.Cancel(id_); });
}

absl::StatusOr<std::unique_ptr<Engine>> Engine::Start(Parts parts, Options options) {
  RXHASH_RETURN_IF_ERROR(CheckOptions(parts, options));
  options = WithDefaults(parts, std::move(options));
  std::unique_ptr<Engine> engine(new Engine(std::make_shared<Runtime>(std::move(parts), options)));
  RXHASH_RETURN_IF_ERROR(engine->runtime_->Start(options));
  return engine;
}

Engine::~Engine() { runtime_->Stop(); }

absl::StatusOr<Handle> Engine::Submit(std::span<const Item> items, const JobOptions& options,
                                      std::function<void(JobResult)> done) {
  const auto job = std::make_shared<Job>(Job::Kind::kRequest, options, items);
  job->done = [&results = job->results, done = std::move(done)](const absl::Status& status) {
    done(status.ok() ? JobResult(std::move(results)) : JobResult(status));
  };
  RXHASH_RETURN_IF_ERROR(runtime_->Submit(job, items));
  return Handle(runtime_, job->id);
}

absl::StatusOr<keys::KeyInfo> Engine::PrepareKey(const KeyRequest& request) {
  absl::Status status;
  runtime_->Change([&](Scheduler& scheduler, Time now) { status = scheduler.PrepareKey(request, nullptr, now); });
  return DescribeKey(*runtime_, request.id, status);
}

absl::StatusOr<Handle> Engine::PrepareKeyAndWait(const KeyRequest& request, Time deadline,
                                                 std::function<void(absl::StatusOr<keys::KeyInfo>)> done) {
  const auto wait = std::make_shared<Job>(Job::Kind::kKeyWait, JobOptions{.deadline = deadline});
  wait->done = [&runtime = *runtime_, id = request.id, done = std::move(done)](const absl::Status& status) {
    done(DescribeKey(runtime, id, status));
  };
  absl::Status status;
  runtime_->Change([&](Scheduler& scheduler, Time now) { status = scheduler.PrepareKey(request, wait, now); });
  if (!status.ok()) return status;
  return Handle(runtime_, wait->id);
}

bool Engine::ReleaseKey(const keys::KeyId& id) {
  bool found = false;
  runtime_->Change([&](Scheduler& scheduler, Time) { found = scheduler.ReleaseKey(id); });
  return found;
}

std::vector<keys::KeyInfo> Engine::ListKeys() const {
  return runtime_->Ask([](Scheduler& scheduler, Time now) { return scheduler.keys().List(now); });
}

EngineSnapshot Engine::GetSnapshot() const {
  return runtime_->Ask([](const Scheduler& scheduler, Time now) { return scheduler.GetSnapshot(now); });
}

absl::Status Engine::Readiness() const {
  return runtime_->Ask([](const Scheduler& scheduler, Time) { return scheduler.Readiness(); });
}

absl::Status Engine::WaitUntilReady() const { return runtime_->WaitUntilReady(); }

bool Engine::Drain(Time deadline) { return runtime_->Drain(deadline); }

}  // namespace rxhash::scheduler
