#include "engine/scheduler/scheduler.h"

#include "absl/strings/str_cat.h"

namespace rxhash::scheduler {
namespace {

// How often to look at what only the passing of time changes: stalls, keys' turns and pins, and whether datasets pay.
constexpr Duration kRoundTime = std::chrono::milliseconds(100);

// A range's chunk is about this much work in light mode, so that its reader sees progress, within these bounds.
constexpr double kChunkSeconds = 0.25;
constexpr size_t kMinChunkSize = 16;
constexpr size_t kMaxChunkSize = 4096;
constexpr size_t kMaxChunkBytes = size_t{1} << 20;
constexpr size_t kMinChunkCount = 4;
constexpr size_t kMaxChunkCount = 1024;

// A range runs this far ahead of its reader. One of a card's batches runs, one waits whole, and one is being read.
constexpr double kHostSecondsAhead = 2.0;
constexpr double kCardBatchesAhead = 3.0;

absl::Status ShuttingDown() { return Error(Reason::kShuttingDown, "the server is shutting down"); }

}  // namespace

Scheduler::Scheduler(const std::vector<const DeviceInfo*>& devices, Options options)
    : options_(std::move(options)), devices_(devices, options_), table_(devices, options_.host_memory_bytes) {
  for (const Device& card : devices_) {
    if (!card.is_host) card_batchers_.try_emplace(card.index, card, devices_, table_, queue_);
  }
}

absl::Status Scheduler::Start(std::span<const absl::Status> worker_errors, Time now) {
  phase_ = Phase::kChecking;
  for (Device& device : devices_) {
    const absl::Status& error = worker_errors[device.index];
    error.ok() ? trust_.StartSelfTest(device, now) : trust_.TakeOut(device, Fault::kError, error, now);
  }
  return CheckOpen({}, true, now).status();
}

void Scheduler::BeginDrain() { phase_ = std::max(phase_, Phase::kDraining); }

void Scheduler::Close(Time now) {
  phase_ = Phase::kClosed;
  while (!jobs_.all().empty()) jobs_.End(jobs_.all().begin()->first, ShuttingDown(), now);
  preparations_.EndAllWaits(ShuttingDown(), now);
  for (const std::shared_ptr<keys::Build>& build : table_.builds()) build->stop = true;
}

bool Scheduler::has_callers() const {
  return jobs_.use(Priority::kInteractive).job_count + jobs_.use(Priority::kBulk).job_count > 0 ||
         preparations_.has_waiters();
}

absl::Status Scheduler::Readiness() const {
  if (phase_ >= Phase::kDraining) return ShuttingDown();
  if (absl::Status serving = CheckOpen({}, true, {}).status(); !serving.ok()) return serving;
  if (absl::Status rechecks = trust_.CheckRechecks(); !rechecks.ok()) return rechecks;
  if (phase_ < Phase::kOpen) return absl::UnavailableError("the devices are being checked");
  if (preparations_.is_warming()) return absl::UnavailableError("the keys to warm are being built");
  return preparations_.warming_error();
}

bool Scheduler::CanServe() const {
  const auto may_serve = [](const Device& device) { return device.takes_requests && device.health != Health::kLost; };
  return std::ranges::any_of(devices_, may_serve) && trust_.CheckRechecks().ok();
}

absl::StatusOr<Route> Scheduler::CheckOpen(const JobOptions& options, bool is_new, Time now) const {
  if (phase_ >= (is_new ? Phase::kDraining : Phase::kClosed)) return ShuttingDown();
  if (options.deadline <= now) return absl::DeadlineExceededError("the deadline passed before the work was queued");
  absl::StatusOr<Route> route = devices_.RouteFor(options.mode, options.device);
  if (absl::Status serving = route.ok() ? devices_.CheckInService(*route) : route.status(); !serving.ok())
    return serving;
  return route;
}

void Scheduler::NoteRefusal(Priority priority, const absl::Status& status) {
  if (const std::optional<Reason> reason = ReasonOf(status)) {
    outbox_.events.emplace_back([priority, reason](Observer& observer) { observer.OnRefusal(priority, *reason); });
  }
}

absl::StatusOr<Route> Scheduler::Admit(const Ticket& ticket, const JobOptions& options, Time now) {
  const bool is_new = ticket.terms < Terms::kRangeAhead;
  absl::StatusOr<Route> route = CheckOpen(options, is_new, now);
  if (absl::Status admitted = route.ok() ? jobs_.Admit(ticket) : route.status(); !admitted.ok()) {
    if (is_new) NoteRefusal(ticket.priority, admitted);
    return admitted;
  }
  return route;
}

void Scheduler::Add(const std::shared_ptr<Job>& job, Time now) {
  jobs_.Add(job, now);
  if (phase_ == Phase::kClosed) return jobs_.End(job->id, ShuttingDown(), now);
  for (auto& [index, batcher] : card_batchers_) batcher.NoteArrival(*job, now);
}

void Scheduler::Cancel(uint64_t id, Time now) {
  const absl::Status cancelled = absl::CancelledError("the caller cancelled");
  jobs_.End(id, cancelled, now);
  preparations_.EndWait(id, cancelled, now);
}

absl::StatusOr<RangeShape> Scheduler::OpenRange(const void* range, const randomx::Algorithm& algorithm,
                                                size_t blob_size, const JobOptions& options, Slots::Close displace,
                                                Time now) {
  const absl::StatusOr<Route> route = CheckOpen(options, true, now);
  const size_t limit = options_.max_nonce_range_count;
  const absl::Status full =
      Error(Reason::kQueueFull, absl::StrCat(limit, " nonce ranges are running, which is the limit"));
  const std::optional<Slots::Close> displaced =
      route.ok() ? range_slots_.Take(range, options.client, limit, std::move(displace)) : std::nullopt;
  if (!displaced) {
    NoteRefusal(*options.priority, route.ok() ? full : route.status());
    return route.ok() ? full : route.status();
  }
  if (*displaced) outbox_.answers.emplace_back([close = *displaced, full](Observer&) { close(full); });
  ++range_count_;

  double light_rate = 0.0;
  double window = 0.0;
  for (const Device& device : devices_) {
    if (!device.Takes(*route)) continue;
    const Mode best = options.mode.value_or(device.best_mode());
    light_rate += device.Rate(algorithm, options.mode.value_or(Mode::kLight));
    window += device.is_host ? kHostSecondsAhead * device.Rate(algorithm, best)
                             : kCardBatchesAhead * device.info.in(best).full_batch_size;
  }
  const size_t chunk_size = std::min(std::clamp<size_t>(light_rate * kChunkSeconds, kMinChunkSize, kMaxChunkSize),
                                     1 + kMaxChunkBytes / blob_size);
  return RangeShape{chunk_size, std::clamp<size_t>(1 + window / chunk_size, kMinChunkCount, kMaxChunkCount)};
}

void Scheduler::CloseRange(const void* range) {
  range_slots_.Return(range);
  --range_count_;
}

absl::StatusOr<uint64_t> Scheduler::PrepareKey(const KeyRequest& request, Time deadline, KeyCallback& done, Time now) {
  if (phase_ >= Phase::kDraining) return ShuttingDown();
  const uint64_t id = jobs_.NewId();
  if (absl::Status added = preparations_.Add(request, id, deadline, done, now); !added.ok()) return added;
  return id;
}

Snapshot Scheduler::GetSnapshot(Time now) const {
  Snapshot snapshot = {.queues = {jobs_.use(Priority::kInteractive), jobs_.use(Priority::kBulk)},
                       .host_memory = table_.MemoryOf(devices_.host().index),
                       .can_serve = CanServe()};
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
  const Choice choice = device.is_host ? host_batcher_.Choose(priority, now)
                                       : card_batchers_.at(index).Choose(keeper_.IsLoading(device), now);
  if (choice.picks.empty()) return {nullptr, choice.retry};
  // A worker that finds a batch wakes the next, and what one card leaves may now be another's.
  (device.is_host ? outbox_.wakes_host : outbox_.wakes_cards) = true;
  return {batches_.Form(device, priority, choice, now), kNever};
}

void Scheduler::EndRun(ActiveBatch& batch, Time now) {
  const Device& device = *batch.device;
  const auto frees_key = [&](const ActiveBatch::Piece& piece) {
    return (*piece.key)[device.form(batch.mode)].user_count == 0 &&
           queue_.Find(piece.job->line, piece.key->id, piece.route) == nullptr;
  };
  batches_.EndRun(batch, now);
  outbox_.needs_plan |= !device.is_host || (keeper_.is_contended() && std::ranges::any_of(batch.pieces, frees_key));
  outbox_.wakes_host |= device.is_host && batch.priority == Priority::kInteractive;
  if (!device.is_host) card_batchers_.at(device.index).NoteEnd(batch, now);
}

void Scheduler::Settle(const ActiveBatch& batch, Time now) {
  const absl::Status& status = batch.status;
  if (!status.ok() && !absl::IsCancelled(status) && !absl::IsResourceExhausted(status)) {
    trust_.TakeOut(*batch.device, Fault::kError, status, now);
  }
  batches_.Remove(batch);
  if (batch.abandoned || phase_ == Phase::kClosed) return;
  if (status.ok()) trust_.Settle(batch, now);
  if (absl::IsCancelled(status)) batches_.Requeue(batch, now);
  if (absl::IsResourceExhausted(status)) batches_.RetryAfterShortage(batch, now);
}

void Scheduler::EndBuild(keys::Build& build, Time now) {
  keeper_.EndBuild(build, now);
  const absl::Status& status = build.status;
  if (status.ok() || absl::IsCancelled(status) || absl::IsResourceExhausted(status)) return;
  trust_.TakeOut(devices_[build.form.device], absl::IsDataLoss(status) ? Fault::kBadDataset : Fault::kError, status,
                 now);
}

void Scheduler::EndDisposal(const keys::Disposal& disposal) {
  table_.EndDisposal(disposal);
  outbox_.needs_plan = true;
}

Outbox Scheduler::Collect(Time now) {
  jobs_.EndExpired(now);
  if (now >= std::min(next_round_, keeper_.next_plan())) {
    next_round_ = now + kRoundTime;
    outbox_.needs_plan = true;
    if (phase_ != Phase::kClosed) trust_.WatchForStalls(now);
  }
  while (phase_ != Phase::kClosed) {
    trust_.ReviewSelfTests(now);
    // Warming comes after the self-tests, since pinned keys might leave those no room.
    if (phase_ == Phase::kChecking && std::ranges::count(devices_, Health::kChecking, &Device::health) == 0) {
      phase_ = Phase::kOpen;
      preparations_.StartWarming(now);
    }
    if (!std::exchange(outbox_.needs_plan, false)) break;
    const std::vector<FailedWant> failures = keeper_.Plan(batches_, preparations_, now);
    for (const FailedWant& failed : failures) jobs_.FailFlow(failed.line, failed.key, failed.route, failed.error, now);
    preparations_.Review(failures, now);
    for (const std::shared_ptr<ActiveBatch>& batch : batches_.all()) {
      if (batch->running && !batch->device->is_host)
        card_batchers_.at(batch->device->index).MakeWayForDeadlines(*batch, now);
    }
  }

  outbox_.disposals = table_.TakeDisposals();
  return std::exchange(outbox_, {});
}

}  // namespace rxhash::scheduler
