#include "engine/scheduler/runtime.h"

#include <cstdio>

#include "absl/strings/str_cat.h"

namespace rxhash::scheduler {
namespace {

// Enough that the answers to a GPU's batch are encoded side by side, and one slow callback holds up no others.
constexpr size_t kAnswerThreadCount = 4;

std::vector<const DeviceInfo*> InfosOf(std::span<const std::unique_ptr<Backend>> backends) {
  std::vector<const DeviceInfo*> infos;
  infos.reserve(backends.size());
  for (const auto& backend : backends) infos.push_back(&backend->info());
  return infos;
}

void AbortUnlessOk(const absl::Status& status) {
  if (status.ok()) return;
  std::fprintf(stderr, "rxhash: %s\n", status.ToString().c_str());
  std::abort();
}

}  // namespace

Runtime::Runtime(Engine::Parts parts, const Options& options)
    : backends_(std::move(parts.backends)),
      build_cache_(std::move(parts.build_cache)),
      observer_(parts.observer != nullptr ? *parts.observer : silent_observer_),
      clock_(*parts.clock),
      checks_invariants_(options.checks_invariants),
      scheduler_(InfosOf(backends_), options) {}

absl::Status Runtime::Start(const Options& options) try {
  answerers_.Start("rx-answer", kAnswerThreadCount);
  // A thread for every build that may run at once, and one for each device to free its keys.
  builders_.Start("rx-build", options.max_build_count + 2 * kMostGpuBuilds * (backends_.size() - 1) + backends_.size());
  dataset_builder_.Start("rx-dataset", 1, options.bulk_niceness);
  std::vector<absl::Status> errors(backends_.size());
  for (size_t device = 0; device < backends_.size(); ++device) {
    // The CPU has a set of workers for each priority, and a GPU one for both.
    const DeviceInfo& info = backends_[device]->info();
    const bool is_cpu = info.kind == DeviceKind::kCpu;
    for (size_t i = 0; i < info.worker_count * (is_cpu ? kPriorities.size() : 1) && errors[device].ok(); ++i) {
      absl::StatusOr<std::unique_ptr<Worker>> worker = backends_[device]->NewWorker();
      errors[device] = worker.status();
      if (!worker.ok()) continue;
      const bool is_bulk = i < info.worker_count;
      threads_.emplace_back([=, this, niceness = options.bulk_niceness, owned = *std::move(worker)] {
        SetUpThread(!is_cpu ? "rx-gpu" : is_bulk ? "rx-bulk" : "rx-interactive", is_cpu && is_bulk ? niceness : 0);
        Work(device, is_bulk ? Priority::kBulk : Priority::kInteractive, *owned);
      });
    }
  }
  threads_.emplace_back([this] { KeepTime(); });
  absl::Status status;
  Change([&](Scheduler& scheduler, Time now) { status = scheduler.Start(errors, now); });
  return status;
} catch (const std::system_error& error) {
  return absl::ResourceExhaustedError(absl::StrCat("cannot start a thread: ", error.what()));
}

// Handles and ranges may keep the runtime for a moment after this, but it holds no key by then.
void Runtime::Stop() {
  Change([](Scheduler& scheduler, Time) { scheduler.Close(); });
  {
    MutexLock lock(mutex_);
    stopping_ = true;
    while (answer_count_ > 0) lock.Wait(changed_);
  }
  for (auto* wake : {&cpu_wakes_[0], &cpu_wakes_[1], &gpu_wake_, &timer_wake_}) wake->notify_all();
  threads_.clear();
  for (Executor* executor : {&dataset_builder_, &builders_, &answerers_}) executor->Stop();
  const MutexLock lock(mutex_);
  scheduler_.keys().keys().clear();
}

void Runtime::Change(absl::FunctionRef<void(Scheduler&, Time)> change, bool answers_here) {
  Outbox outbox;
  {
    const MutexLock lock(mutex_);
    const Time now = clock_.Now();
    change(scheduler_, now);
    outbox = scheduler_.Collect(now);
    if (checks_invariants_) AbortUnlessOk(scheduler_.CheckInvariants());
    answer_count_ += outbox.answers.size();
    answers_here |= stopping_;
    if (scheduler_.next_due() < timer_time_) timer_wake_.notify_one();
  }
  Deliver(std::move(outbox), answers_here);
}

// Workers are woken only now, or they would wake just to wait for the lock. An exception would drop other callers'
// answers and leave them waiting for ever.
void Runtime::Deliver(Outbox outbox, bool answers_here) noexcept {
  for (const Priority priority : kPriorities) {
    if (outbox.wakes_cpu[Index(priority)]) cpu_wakes_[Index(priority)].notify_one();
  }
  if (outbox.wakes_gpus) gpu_wake_.notify_all();
  changed_.notify_all();
  for (const auto& event : outbox.events) event(observer_);
  for (const std::shared_ptr<keys::Build>& build : outbox.builds) {
    const bool uses_all_cores = build->type->info->kind == DeviceKind::kCpu && build->type->mode == Mode::kFast;
    (uses_all_cores ? dataset_builder_ : builders_).Post([this, build] {
      build->Run(*backends_[build->type->device], build_cache_, clock_, observer_);
      Change([&](Scheduler& scheduler, Time now) { scheduler.EndBuild(*build, now); });
    });
  }
  for (keys::Copy* copy : outbox.copies_to_free) {
    builders_.Post([this, copy] {
      copy->Free(observer_);
      Change([&](Scheduler& scheduler, Time) { scheduler.EndFree(*copy); });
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

absl::Status Runtime::Submit(const std::shared_ptr<Job>& job, std::span<const Item> items) {
  absl::Status status;
  // Many items are copied only if there is room for them, so that a refusal is quick and takes no memory.
  if (items.size() > kInteractiveItemCount)
    Change([&](Scheduler& scheduler, Time now) { status = scheduler.Admit(*job, now); });
  RXHASH_RETURN_IF_ERROR(status);
  job->CopyItems(items);
  Change([&](Scheduler& scheduler, Time now) { status = scheduler.Submit(job, now); });
  return status;
}

void Runtime::Work(size_t device, Priority priority, Worker& worker) {
  const bool is_cpu = backends_[device]->info().kind == DeviceKind::kCpu;
  while (const auto batch = NextBatch(device, priority, is_cpu ? cpu_wakes_[Index(priority)] : gpu_wake_)) {
    batch->Run(worker, clock_);
    // A GPU's thread goes straight back to feeding it, and another judges the hashes.
    const bool hands_over = !is_cpu && batch->status.ok();
    const auto settle = [=, this] {
      batch->Judge(observer_);
      const auto change = [&](Scheduler& scheduler, Time now) {
        if (!hands_over) scheduler.EndRun(*batch, now);
        scheduler.Settle(batch, now);
      };
      Change(change, is_cpu);
    };
    if (hands_over) Change([&](Scheduler& scheduler, Time now) { scheduler.EndRun(*batch, now); });
    hands_over ? answerers_.Post(settle) : settle();
  }
}

std::shared_ptr<ActiveBatch> Runtime::NextBatch(size_t device, Priority priority, std::condition_variable& wake) {
  std::shared_ptr<ActiveBatch> batch;
  {
    MutexLock lock(mutex_);
    for (Time retry; !stopping_ && batch == nullptr;) {
      std::tie(batch, retry) = scheduler_.NextBatch(device, priority, clock_.Now());
      if (batch == nullptr) lock.Wait(wake, retry, clock_);
    }
  }
  Change([](Scheduler&, Time) {});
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
    Change([this](Scheduler& scheduler, Time now) {
      for (size_t i = 0; i < backends_.size(); ++i) scheduler.Blame(i, backends_[i]->fault(), now);
    });
  }
}

absl::Status Runtime::WaitUntilReady() {
  MutexLock lock(mutex_);
  while (scheduler_.is_starting()) lock.Wait(changed_);
  return scheduler_.Readiness();
}

// Gives whether all had been answered by the deadline.
bool Runtime::WaitForCallers(Time deadline) {
  MutexLock lock(mutex_);
  while (scheduler_.has_callers() || answer_count_ > 0) {
    if (clock_.Now() >= deadline) return false;
    lock.Wait(changed_, deadline, clock_);
  }
  return true;
}

bool Runtime::Drain(Time deadline) {
  Change([](Scheduler& scheduler, Time) { scheduler.BeginDrain(); });
  const bool finished = WaitForCallers(deadline);
  Change([](Scheduler& scheduler, Time) { scheduler.Close(); });
  WaitForCallers(kNever);
  return finished;
}

}  // namespace rxhash::scheduler
