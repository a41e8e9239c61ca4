#include "engine/scheduler/scheduler.h"

#include "engine/scheduler/batching/cpu_batcher.h"

namespace rxhash::scheduler {
namespace {

// How often to look at what only the passing of time changes: stalls, keys' turns and pins, and whether datasets pay.
constexpr Duration kRoundTime = std::chrono::milliseconds(100);

}  // namespace

Scheduler::Scheduler(std::span<const DeviceInfo* const> devices, Options options)
    : options_(std::move(options)), table_(devices, options_.host_memory_bytes) {
  for (const Device& gpu : devices_) {
    if (!gpu.is_cpu) gpu_batchers_.try_emplace(gpu.index, gpu, devices_, table_, queue_);
  }
}

absl::Status Scheduler::Start(std::span<const absl::Status> worker_errors, Time now) {
  phase_ = Phase::kChecking;
  for (Device& device : devices_) {
    const absl::Status& error = worker_errors[device.index];
    error.ok() ? checker_.StartSelfTest(device, now) : checker_.TakeOut(device, Fault::kError, error, now);
  }
  return CheckServing();
}

void Scheduler::Close() {
  phase_ = Phase::kClosed;
  jobs_.EndIf([](const Job&) { return true; }, ShuttingDown());
  for (const std::shared_ptr<keys::Build>& build : table_.builds()) build->stop = true;
}

bool Scheduler::has_callers() const {
  return std::ranges::any_of(jobs_.all(), [](const auto& entry) { return entry.second->kind != Job::Kind::kOwn; });
}

absl::Status Scheduler::Readiness() const {
  absl::Status status = phase_ >= Phase::kDraining ? ShuttingDown() : CheckServing();
  status.Update(checker_.CheckRechecks());
  if (!status.ok()) return status;
  if (phase_ < Phase::kOpen) return absl::UnavailableError("the devices are being checked");
  if (preparations_.is_warming()) return absl::UnavailableError("the keys to warm are being built");
  return preparations_.warming_error();
}

// A range that has been accepted may go on during a drain.
absl::Status Scheduler::FindRoom(Job& job, Time now) {
  if (job.range != nullptr && job.range->ended) return job.range->status;
  if (job.range == nullptr && phase_ >= Phase::kDraining) return ShuttingDown();
  if (job.options.deadline <= now) return absl::DeadlineExceededError("the deadline passed before the work was queued");
  job.route = devices_.RouteFor(job.options.mode, job.options.device);
  const absl::Status serving = devices_.CheckRoute(job.route);
  return serving.ok() ? jobs_.Admit(job) : serving;
}

absl::Status Scheduler::Admit(Job& job, Time now) {
  absl::Status status = FindRoom(job, now);
  if (const std::optional<Reason> reason = ReasonOf(status); reason && job.range == nullptr) {
    outbox_.events.emplace_back(
        [priority = job.priority, reason](EngineObserver& observer) { observer.OnRefusal(priority, *reason); });
  }
  return status;
}

absl::Status Scheduler::Submit(const std::shared_ptr<Job>& job, Time now) {
  RXHASH_RETURN_IF_ERROR(Admit(*job, now));
  jobs_.Add(job, now);
  for (auto& [index, batcher] : gpu_batchers_) batcher.NoteArrival(*job, now);
  return absl::OkStatus();
}

void Scheduler::Cancel(uint64_t id) {
  if (jobs_.all().contains(id)) jobs_.End(*jobs_.all().at(id), absl::CancelledError("the caller cancelled"));
}

void Scheduler::Await(Job& job, std::function<void(const absl::Status&)> done) {
  job.done = std::move(done);
  if (job.ended) jobs_.Answer(job);
}

absl::Status Scheduler::PrepareKey(const KeyRequest& request, const std::shared_ptr<Job>& wait, Time now) {
  return phase_ >= Phase::kDraining ? ShuttingDown() : preparations_.Add(request, wait, now);
}

EngineSnapshot Scheduler::GetSnapshot(Time now) const {
  const auto may_serve = [](const Device& device) { return device.takes_requests && device.health != Health::kLost; };
  EngineSnapshot snapshot = {.queues = {jobs_.use(Priority::kInteractive), jobs_.use(Priority::kBulk)},
                             .host_memory = table_.MemoryOf(devices_.cpu().index),
                             .can_serve = std::ranges::any_of(devices_, may_serve) && checker_.CheckRechecks().ok()};
  for (const keys::KeyInfo& key : table_.List(now)) ++snapshot.key_counts.at(static_cast<size_t>(key.state));
  for (const Device& device : devices_) {
    snapshot.devices.emplace_back(device.TakeSnapshot(options_.mode, now)).memory = table_.MemoryOf(device.index);
  }
  for (const std::shared_ptr<ActiveBatch>& batch : batches_.all()) {
    if (!batch->abandoned) snapshot.devices[batch->device->index].running_hash_count += batch->hash_count;
  }
  return snapshot;
}

std::pair<std::shared_ptr<ActiveBatch>, Time> Scheduler::NextBatch(size_t index, Priority priority, Time now) {
  Device& device = devices_[index];
  if (now < device.paused_until) return {nullptr, device.paused_until};
  const BatchPlan plan = device.is_cpu ? ChooseForCpu(device, priority, table_, queue_, now)
                                       : gpu_batchers_.at(index).Choose(key_manager_.IsLoading(device), now);
  if (plan.chosen.empty()) return {nullptr, plan.retry};
  // A worker that finds a batch wakes the next, and what one GPU leaves may now be another's.
  (device.is_cpu ? outbox_.wakes_cpu[Index(priority)] : outbox_.wakes_gpus) = true;
  return {batches_.Form(device, priority, plan, now), kNever};
}

void Scheduler::EndRun(ActiveBatch& batch, Time now) {
  batches_.EndRun(batch, now);
  if (batch.device->is_cpu) {
    // The batch may have been the last to use memory that other work waits for.
    const keys::Copy& copy = *batch.parts.front().copy;
    outbox_.needs_plan |= copy.user_count == 0 && !(copy.ready() && queue_.clients().empty());
    outbox_.wakes_cpu[Index(Priority::kBulk)] |= batch.priority == Priority::kInteractive;
  } else {
    gpu_batchers_.at(batch.device->index).NoteEnd(batch, now);
    outbox_.needs_plan = true;
  }
}

void Scheduler::Settle(const std::shared_ptr<ActiveBatch>& batch, Time now) {
  Blame(batch->device->index, batch->status, now);
  batches_.Remove(batch);
  if (batch->abandoned || phase_ == Phase::kClosed) return;
  if (batch->status.ok()) return checker_.Settle(*batch, now);
  batches_.Requeue(*batch, absl::IsResourceExhausted(batch->status), now);
}

void Scheduler::EndBuild(keys::Build& build, Time now) {
  if (build.status.ok()) devices_[build.type->device].ObserveBuild(build, now);
  key_manager_.EndBuild(build, now);
  Blame(build.type->device, build.status, now);
}

void Scheduler::EndFree(keys::Copy& copy) {
  copy.phase = keys::Copy::Phase::kAbsent;
  outbox_.needs_plan = true;
}

void Scheduler::Blame(size_t device, const absl::Status& status, Time now) {
  if (status.ok() || absl::IsCancelled(status) || absl::IsResourceExhausted(status)) return;
  checker_.TakeOut(devices_[device], absl::IsDataLoss(status) ? Fault::kBadDataset : Fault::kError, status, now);
}

Outbox Scheduler::Collect(Time now) {
  if (now >= std::min(next_round_, key_manager_.next_plan())) {
    next_round_ = now + kRoundTime;
    outbox_.needs_plan = true;
    if (phase_ != Phase::kClosed) checker_.WatchForStalls(now);
  }
  jobs_.Review(now);
  while (phase_ != Phase::kClosed) {
    checker_.ReviewSelfTests(now);
    // Warming comes after the self-tests, since pinned keys might leave those no room.
    if (phase_ == Phase::kChecking && std::ranges::count(devices_, Health::kChecking, &Device::health) == 0) {
      phase_ = Phase::kOpen;
      preparations_.StartWarming(now);
    }
    if (!std::exchange(outbox_.needs_plan, false)) break;
    table_.Sweep(now);
    key_manager_.Plan(preparations_.Review(now), batches_, now);
    jobs_.Review(now);
  }
  for (size_t i = 0; i < kPriorities.size(); ++i) outbox_.wakes_cpu[i] &= queue_.sizes()[i] > 0;
  outbox_.wakes_gpus &= !queue_.clients().empty();
  for (const std::shared_ptr<ActiveBatch>& batch : batches_.all()) {
    if (!outbox_.wakes_gpus || !batch->running || batch->device->is_cpu) continue;
    gpu_batchers_.at(batch->device->index).MakeWayForDeadlines(*batch, now);
  }
  return std::exchange(outbox_, {});
}

}  // namespace rxhash::scheduler
