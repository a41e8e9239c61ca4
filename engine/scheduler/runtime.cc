#include "engine/scheduler/runtime.h"

#include "absl/strings/str_cat.h"
#include "engine/scheduler/key_planner.h"

namespace rxhash::scheduler {
namespace {

// Enough that the answers to a card's batch are encoded side by side, and one slow callback holds up no others.
constexpr size_t kAnswerThreadCount = 4;

std::vector<const DeviceInfo*> InfosOf(std::span<const std::unique_ptr<Backend>> backends) {
  std::vector<const DeviceInfo*> infos;
  infos.reserve(backends.size());
  for (const auto& backend : backends) infos.push_back(&backend->info());
  return infos;
}

}  // namespace

Runtime::Runtime(Engine::Parts parts, const Options& options)
    : backends_(std::move(parts.backends)),
      build_cache_(std::move(parts.build_cache)),
      observer_(parts.observer != nullptr ? *parts.observer : silent_observer_),
      clock_(*parts.clock),
      options_(options),
      scheduler_(InfosOf(backends_), options) {
  for (size_t device = 0; device < backends_.size(); ++device) {
    const bool is_host = backends_[device]->info().kind == DeviceKind::kCpu;
    if (is_host) crews_.emplace_back(device, is_host, Priority::kInteractive);
    crews_.emplace_back(device, is_host, Priority::kBulk);
  }
}

absl::Status Runtime::Start() {
  std::vector<absl::Status> errors(backends_.size());
  std::vector<std::pair<Crew*, std::unique_ptr<Worker>>> workers;
  for (Crew& crew : crews_) {
    Backend& backend = *backends_[crew.device];
    for (size_t i = 0; i < backend.info().worker_count && errors[crew.device].ok(); ++i) {
      absl::StatusOr<std::unique_ptr<Worker>> worker = backend.NewWorker();
      errors[crew.device] = worker.status();
      if (worker.ok()) workers.emplace_back(&crew, *std::move(worker));
    }
  }
  absl::Status status;
  try {
    answerers_.Start("rx-answer", kAnswerThreadCount);
    // A thread for every build that may run at once, and one for each device's disposals.
    builders_.Start("rx-build",
                    options_.max_build_count + 2 * kMostCardBuilds * (backends_.size() - 1) + backends_.size());
    dataset_builder_.Start("rx-dataset", 1, options_.bulk_niceness);
    for (auto& [crew, worker] : workers) {
      threads_.emplace_back([this, crew = crew, owned = std::move(worker)] { Work(*crew, *owned); });
    }
    threads_.emplace_back([this] { KeepTime(); });
  } catch (const std::system_error& error) {
    return absl::ResourceExhaustedError(absl::StrCat("cannot start a thread: ", error.what()));
  }
  Change([&](Scheduler& scheduler, Time now) { status = scheduler.Start(errors, now); });
  return status;
}

void Runtime::CloseAndWait() {
  Change([](Scheduler& scheduler, Time now) { scheduler.Close(now); });
  MutexLock lock(mutex_);
  while (scheduler_.has_callers() || answer_count_ > 0) lock.Wait(changed_);
}

// Handles and ranges may keep the runtime for a moment after this, but it holds no key by then.
void Runtime::Stop() {
  CloseAndWait();
  {
    const MutexLock lock(mutex_);
    stopping_ = true;
    for (Crew& crew : crews_) crew.wake.notify_all();
    timer_wake_.notify_all();
  }
  threads_.clear();
  for (Executor* executor : {&dataset_builder_, &builders_, &answerers_}) executor->Stop();
  const MutexLock lock(mutex_);
  scheduler_.DropKeys();
}

void Runtime::Change(absl::FunctionRef<void(Scheduler&, Time)> change, bool answers_here) {
  Outbox outbox;
  {
    const MutexLock lock(mutex_);
    const Time now = clock_.Now();
    change(scheduler_, now);
    outbox = Collect(now);
  }
  Deliver(std::move(outbox), answers_here);
}

Outbox Runtime::Collect(Time now) {
  Outbox outbox = scheduler_.Collect(now);
  answer_count_ += outbox.answers.size();
  for (Crew& crew : crews_) {
    const bool has_work =
        scheduler_.HasQueued(crew.priority) || (!crew.is_host && scheduler_.HasQueued(Priority::kInteractive));
    if (has_work && (crew.is_host ? outbox.wakes_host : outbox.wakes_cards)) crew.wake.notify_one();
  }
  if (scheduler_.next_due() < timer_time_) timer_wake_.notify_one();
  changed_.notify_all();
  return outbox;
}

void Runtime::Deliver(Outbox outbox, bool answers_here) {
  for (const auto& event : outbox.events) event(observer_);
  for (const std::shared_ptr<keys::Build>& build : outbox.builds) {
    Backend& backend = *backends_[build->form.device];
    const bool uses_all_cores = backend.info().kind == DeviceKind::kCpu && build->form.mode == Mode::kFast;
    (uses_all_cores ? dataset_builder_ : builders_).Post([this, build, &backend] {
      build->Run(backend, build_cache_, clock_, observer_);
      Change([&](Scheduler& scheduler, Time now) { scheduler.EndBuild(*build, now); });
    });
  }
  for (const std::shared_ptr<keys::Disposal>& disposal : outbox.disposals) {
    builders_.Post([this, disposal] {
      disposal->Run(observer_);
      Change([&](Scheduler& scheduler, Time) { scheduler.EndDisposal(*disposal); });
    });
  }
  for (auto& answer : outbox.answers) {
    auto run = [this, answer = std::move(answer)]() mutable {
      std::exchange(answer, nullptr)(observer_);
      const MutexLock lock(mutex_);
      --answer_count_;
      changed_.notify_all();
    };
    answers_here ? run() : answerers_.Post(std::move(run));
  }
}

absl::StatusOr<uint64_t> Runtime::Submit(std::span<const Item> items, const JobOptions& options, Terms terms,
                                         bool gives_verdicts, std::function<void(JobResult)> done) {
  const Ticket ticket = {options.client, PriorityOf(items.size(), options.priority), terms, items.size(),
                         Job::BytesOf(items)};
  absl::StatusOr<Route> route;
  Change([&](Scheduler& scheduler, Time now) { route = scheduler.Admit(ticket, options, now); });
  if (!route.ok()) return route.status();
  const auto job = std::make_shared<Job>(items, *route, ticket, options.deadline);
  job->gives_verdicts = gives_verdicts;
  job->done = std::move(done);
  Change([&](Scheduler& scheduler, Time now) { scheduler.Add(job, now); });
  return job->id;
}

void Runtime::Work(Crew& crew, Worker& worker) {
  const bool is_background = crew.is_host && crew.priority == Priority::kBulk;
  SetUpThread(is_background  ? "rx-bulk"
              : crew.is_host ? "rx-interactive"
                             : "rx-gpu",
              is_background ? options_.bulk_niceness : 0);
  while (const std::shared_ptr<ActiveBatch> batch = NextBatch(crew)) {
    batch->Run(worker, clock_);
    if (crew.is_host || !batch->status.ok()) {
      batch->Judge(observer_);
      Change(
          [&](Scheduler& scheduler, Time now) {
            scheduler.EndRun(*batch, now);
            scheduler.Settle(*batch, now);
          },
          crew.is_host);
      continue;
    }
    // A card's thread goes straight back to feeding it.
    Change([&](Scheduler& scheduler, Time now) { scheduler.EndRun(*batch, now); });
    answerers_.Post([this, batch] {
      batch->Judge(observer_);
      Change([&](Scheduler& scheduler, Time now) { scheduler.Settle(*batch, now); });
    });
  }
}

std::shared_ptr<ActiveBatch> Runtime::NextBatch(Crew& crew) {
  std::shared_ptr<ActiveBatch> batch;
  Outbox outbox;
  {
    MutexLock lock(mutex_);
    while (!stopping_ && batch == nullptr) {
      Time retry;
      std::tie(batch, retry) = scheduler_.NextBatch(crew.device, crew.priority, clock_.Now());
      if (batch == nullptr) lock.Wait(crew.wake, retry, clock_);
    }
    outbox = Collect(clock_.Now());
  }
  Deliver(std::move(outbox), false);
  return batch;
}

void Runtime::KeepTime() {
  SetUpThread("rx-timer");
  while (true) {
    {
      MutexLock lock(mutex_);
      timer_time_ = scheduler_.next_due();
      if (!stopping_) lock.Wait(timer_wake_, timer_time_, clock_);
      if (stopping_) return;
    }
    Change([](Scheduler&, Time) {});
  }
}

absl::Status Runtime::WaitUntilReady() {
  MutexLock lock(mutex_);
  while (scheduler_.is_starting()) lock.Wait(changed_);
  return scheduler_.Readiness();
}

bool Runtime::Drain(Time deadline) {
  Change([](Scheduler& scheduler, Time) { scheduler.BeginDrain(); });
  bool finished = false;
  {
    MutexLock lock(mutex_);
    while (true) {
      finished = !scheduler_.has_callers() && scheduler_.range_count() == 0 && answer_count_ == 0;
      if (finished || clock_.Now() >= deadline) break;
      lock.Wait(changed_, deadline, clock_);
    }
  }
  CloseAndWait();
  return finished;
}

}  // namespace rxhash::scheduler
