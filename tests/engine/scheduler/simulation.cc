#include "tests/engine/scheduler/simulation.h"

namespace rxhash::scheduler {
namespace {

constexpr double kLaunchSeconds = 0.11;  // A GPU's batch can stop, or let a dataset in, this often.
constexpr double kNetworkSeconds = 0.001;
constexpr double kBackoffSeconds = 0.05;

}  // namespace

bool Request::ok() const {
  return end && result.ok() && std::ranges::equal(*result, work, {}, &ItemResult::hash, &Work::hash);
}

Simulation::Simulation() {
  options.host_memory_bytes = size_t{32} << 30;
  options.max_build_count = 2;
  options.interactive.hash_count = 1024;
  options.bulk.hash_count = 1 << 20;
  options.spot_check_fraction = 0.0;
  options.spot_check_seed = 1;
  options.known_answers.clear();
}

void Simulation::Start(const std::vector<FakeDevice*>& devices) {
  std::vector<const DeviceInfo*> infos;
  for (FakeDevice* device : devices) {
    Backend& backend = *backends.emplace_back(device->Open());
    for (const Priority priority : kPriorities) {
      if (priority == Priority::kInteractive && device->info.kind == DeviceKind::kGpu) continue;
      for (size_t i = 0; i < device->info.worker_count; ++i)
        workers_.push_back({infos.size(), priority, *backend.NewWorker()});
    }
    infos.push_back(&device->info);
  }
  gpu_free_times_.resize(devices.size());
  scheduler.emplace(infos, options);
  ASSERT_EQ(scheduler->Start(std::vector<absl::Status>(devices.size()), clock.Now()), absl::OkStatus());
}

void Simulation::SetUp() {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "a simulation has one thread, so ThreadSanitizer has nothing to find";
#endif
}

void Simulation::TearDown() {
  EXPECT_LE(caches.live.peak * randomx::kCacheSize, options.host_memory_bytes);
  for (const FakeDevice* one : {&gpu, &gpu1}) EXPECT_LE(one->device_bytes.peak, one->info.key_memory_bytes);
}

void Simulation::After(double seconds, std::function<void()> action) {
  agenda_.emplace(clock.Now() + FromSeconds(seconds), std::move(action));
}

// Gives the time until some work is done. A GPU does one thing at a time, and the CPU has a core for each.
double Simulation::Occupy(size_t device, double seconds) {
  if (backends[device]->info().kind == DeviceKind::kCpu) return seconds;
  gpu_free_times_[device] = std::max(gpu_free_times_[device], clock.Now()) + FromSeconds(seconds);
  return ToSeconds(gpu_free_times_[device] - clock.Now());
}

RequestPtr Simulation::Submit(std::vector<Work> work, const JobOptions& job_options,
                              const std::function<void()>& then) {
  auto request = std::make_shared<Request>(std::move(work), clock.Now());
  std::vector<Item> items;
  std::ranges::transform(request->work, std::back_inserter(items), &Work::item);
  const auto done = [this, request, then](JobResult result) {
    EXPECT_FALSE(request->end) << "answered twice";
    After(result.ok() ? kNetworkSeconds : kBackoffSeconds, then);
    request->result = std::move(result);
    request->end = clock.Now();
  };
  const auto job = std::make_shared<Job>(Job::Kind::kRequest, job_options, items);
  job->CopyItems(items);
  job->done = [done, &results = job->results](const absl::Status& status) {
    done(status.ok() ? JobResult(results) : status);
  };
  if (const absl::Status accepted = scheduler->Submit(job, clock.Now()); !accepted.ok()) done(accepted);
  Collect();
  return request;
}

RequestPtr Simulation::Prepare(const KeyRequest& key) {
  auto request = std::make_shared<Request>(std::vector<Work>(), clock.Now());
  const auto wait = std::make_shared<Job>(Job::Kind::kKeyWait, JobOptions());
  wait->done = [this, request](const absl::Status& status) {
    request->result = status.ok() ? JobResult(std::vector<ItemResult>()) : status;
    request->end = clock.Now();
  };
  if (const absl::Status accepted = scheduler->PrepareKey(key, wait, clock.Now()); !accepted.ok()) wait->done(accepted);
  Collect();
  return request;
}

const Simulation::Log& Simulation::Keep(size_t window, const JobOptions& job_options,
                                        std::function<std::vector<Work>(size_t)> next) {
  Client& client = clients_.emplace_back(job_options, std::move(next));
  for (size_t i = 0; i < window; ++i) SendNext(client);
  return client.log;
}

void Simulation::SendNext(Client& client) {
  client.free_time = std::max(client.free_time, clock.Now()) + FromSeconds(client_seconds);
  agenda_.emplace(client.free_time, [this, &client] {
    if (is_draining_) return;
    std::vector<Work> work = client.next(client.log.size());
    if (work.empty()) return;
    client.log.push_back(Submit(std::move(work), client.options, [this, &client] { SendNext(client); }));
  });
}

void Simulation::RunSlice(SimulatedWorker& worker, const std::shared_ptr<ActiveBatch>& batch, double seconds_left,
                          Time start) {
  if (seconds_left > 0 && !batch->interrupted) {
    const double slice = std::min(seconds_left, kLaunchSeconds);
    return After(Occupy(worker.device, slice),
                 [=, this, &worker] { RunSlice(worker, batch, seconds_left - slice, start); });
  }
  batch->status = absl::CancelledError("stopped");
  if (seconds_left <= 0) batch->Run(*worker.worker, clock);
  batch->seconds = ToSeconds(clock.Now() - start);
  batch->Judge(events);
  scheduler->EndRun(*batch, clock.Now());
  scheduler->Settle(batch, clock.Now());
  worker.busy = false;
}

void Simulation::Collect() {
  const Outbox outbox = scheduler->Collect(clock.Now());
  if (const absl::Status held = scheduler->CheckInvariants(); !held.ok()) throw std::logic_error(held.ToString());
  for (const auto& event : outbox.events) event(events);
  for (const auto& answer : outbox.answers) answer(events);
  for (const std::shared_ptr<keys::Build>& build : outbox.builds) {
    Backend& backend = *backends[build->type->device];
    const double seconds =
        build->method == keys::BuildMethod::kCpuCache ? cpu_cache_seconds
        : build->method == keys::BuildMethod::kGpuCaches
            ? backend.info().cache_build.seconds
            : Occupy(build->type->device, backend.info().in(build->type->mode).key_cost.build_seconds);
    After(seconds, [this, build, &backend] {
      build->Run(backend, caches.builder(), clock, events);
      scheduler->EndBuild(*build, clock.Now());
    });
  }
  for (keys::Copy* copy : outbox.copies_to_free) {
    After(kNetworkSeconds, [this, copy] {
      copy->Free(events);
      scheduler->EndFree(*copy);
    });
  }
}

void Simulation::Step(Time limit) {
  Collect();
  Time next = limit;
  for (SimulatedWorker& worker : workers_) {
    if (worker.busy) continue;
    const auto [batch, retry] = scheduler->NextBatch(worker.device, worker.priority, clock.Now());
    next = std::min(next, retry);
    if (batch == nullptr) continue;
    worker.busy = true;
    RunSlice(worker, batch, Speed(batch->device->info.in(batch->mode)).Seconds(batch->hash_count), clock.Now());
  }
  Collect();
  next = std::min({next, scheduler->next_due(), agenda_.empty() ? kNever : agenda_.begin()->first});
  clock.Advance(std::max(next - clock.Now(), Duration(1)));
  if (!agenda_.empty() && agenda_.begin()->first <= clock.Now()) agenda_.extract(agenda_.begin()).mapped()();
  Collect();
}

void Simulation::RunFor(Duration span) {
  for (const Time end = clock.Now() + span; clock.Now() < end;) Step(end);
}

void Simulation::RunUntil(const std::function<bool()>& condition) {
  for (const Time end = clock.Now() + 1h; !condition(); Step(end)) {
    if (clock.Now() >= end) throw std::runtime_error("nothing came of it in an hour");
  }
}

RequestPtr Simulation::Await(RequestPtr request) {
  RunUntil([&] { return request->end.has_value(); });
  return request;
}

void Simulation::Drain() {
  is_draining_ = true;
  RunUntil([&] { return !scheduler->has_callers(); });
}

std::vector<std::string> Simulation::Keys() {
  std::vector<std::string> names;
  for (const keys::KeyInfo& key : scheduler->keys().List(clock.Now())) names.push_back(key.id.bytes);
  return names;
}

bool Simulation::Holds(std::string_view key, size_t device, Mode mode) {
  const keys::Key* record = scheduler->keys().Find(Id(key));
  return record != nullptr && (*record)[scheduler->keys().copy_type(device, mode)].ready();
}

}  // namespace rxhash::scheduler
