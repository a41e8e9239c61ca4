#include "engine/scheduler/core.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace rxhash::scheduler {
namespace {

constexpr Duration kHousekeepingInterval = std::chrono::milliseconds(250);

// A range's chunk is about this much work in light mode, so that its reader sees progress.
constexpr double kChunkSeconds = 0.25;
constexpr size_t kMinChunkSize = 16;
constexpr size_t kMaxChunkSize = 4096;
constexpr size_t kMaxChunkBytes = size_t{1} << 20;

absl::Status ShuttingDown() { return Error(Reason::kShuttingDown, "the server is shutting down"); }

Route RouteFor(const JobOptions& options) { return {.mode = options.mode, .kind = options.device}; }

}  // namespace

Core::Section::~Section() {
  if (!core_.stopping_) {
    core_.PlanChangedKeys();
    core_.WakeWorkers();
  }
  const std::vector<std::function<void()>> events = std::exchange(core_.events_, {});
  std::vector<std::function<void()>> answers = std::exchange(core_.answers_, {});
  lock.unlock();
  for (const auto& event : events) event();
  for (auto& answer : answers) answers_here ? answer() : core_.executor_.Post(std::move(answer));
}

Core::Core(Engine::Parts parts, Options options)
    : backends_(std::move(parts.backends)),
      build_cache_(std::move(parts.build_cache)),
      observer_(parts.observer != nullptr ? *parts.observer : silent_observer_),
      clock_(*parts.clock),
      options_(std::move(options)),
      queue_(backends_.size()),
      planner_(devices_, queue_, options_.mode),
      batcher_(devices_, queue_),
      admissions_{Admission(options_.interactive), Admission(options_.bulk)} {
  for (const auto& backend : backends_) devices_.emplace_back(devices_.size(), backend->info(), options_);
}

absl::Status Core::Start() {
  const Section section(*this);
  keys::KeyStore::Config config = {.build_cache = build_cache_,
                                   .host_bytes = options_.host_memory_bytes,
                                   .max_build_count = options_.max_build_count,
                                   .dataset_niceness = options_.bulk_niceness,
                                   .stall_seconds = options_.stall_seconds,
                                   .observer = &observer_,
                                   .clock = &clock_,
                                   .on_change = [this](const keys::KeyId& id) { OnKeyChange(id); },
                                   .on_fault =
                                       [this](size_t device, const absl::Status& cause) {
                                         const Section fault_section(*this);
                                         const Fault fault = absl::IsDataLoss(cause)           ? Fault::kBadDataset
                                                             : absl::IsDeadlineExceeded(cause) ? Fault::kStall
                                                                                               : Fault::kError;
                                         TakeOut(devices_[device], fault, cause);
                                       }};
  for (const auto& backend : backends_) config.backends.push_back(backend.get());
  store_ = std::make_unique<keys::KeyStore>(std::move(config));

  for (Device& device : devices_) {
    for (size_t i = 0; i < device.info.worker_count * (device.is_cpu() ? 2 : 1); ++i) {
      absl::StatusOr<std::unique_ptr<Worker>> worker = backends_[device.index]->NewWorker();
      if (!worker.ok()) {
        TakeOut(device, Fault::kError, worker.status());
        break;
      }
      const Priority lane = i < device.info.worker_count ? Priority::kInteractive : Priority::kBulk;
      threads_.emplace_back([this, &device, lane, owned = *std::move(worker)] { Work(device, lane, *owned); });
    }
  }
  if (absl::Status usable = CheckRoute(devices_, {}); !usable.ok()) return usable;
  for (Device& device : devices_) {
    if (device.state == DeviceState::kChecking) StartSelfTest(device);
  }
  if (self_test_count_ == 0) WarmKeys();
  threads_.emplace_back([this] { KeepHouse(); });
  return absl::OkStatus();
}

void Core::Shutdown() {
  {
    const Section section(*this);
    EndAll();
    stopping_ = true;
    for (Device& device : devices_) {
      for (Lane& lane : device.lanes) lane.wake.notify_all();
    }
    housekeeper_wake_.notify_all();
  }
  threads_.clear();
  {
    // Another thread may be between ending a job and posting its answer.
    std::unique_lock lock(mutex_);
    state_changed_.wait(lock, [this] { return obligation_count_ == range_count_; });
  }
  executor_.Stop();
  store_.reset();
  backends_.clear();
}

absl::Status Core::CheckOpen(const Route& route, Time deadline, bool is_new) const {
  if (closed_ || (draining_ && is_new)) return ShuttingDown();
  if (deadline <= clock_.Now()) return absl::DeadlineExceededError("the deadline passed before the work was queued");
  return CheckRoute(devices_, route);
}

absl::StatusOr<uint64_t> Core::Submit(std::span<const Item> items, const JobOptions& options, Terms terms,
                                      std::function<void(JobResult)> done) {
  const Priority priority = PriorityOf(items.size(), options.priority);
  const bool is_new = terms == Terms::kRequest || terms == Terms::kPaced;
  const size_t bytes = JobState::BytesOf(items);
  absl::Status status;
  {
    const std::lock_guard lock(mutex_);
    status = CheckOpen(RouteFor(options), options.deadline, is_new);
    if (status.ok())
      status = admissions_[static_cast<size_t>(priority)].Reserve(options.client, items.size(), bytes, terms);
    if (status.ok()) ++obligation_count_;
  }
  if (!status.ok()) {
    if (const std::optional<Reason> reason = ReasonOf(status); reason && is_new) observer_.OnRefusal(priority, *reason);
    return status;
  }

  // The copy is made once there is room for it, and without the lock.
  const auto job = std::make_shared<JobState>(items, options, priority);
  job->is_search = !is_new;
  job->terms = terms;
  job->reserved_bytes = bytes;
  job->done = std::move(done);
  const Section section(*this);
  Enqueue(job);
  for (Device& device : devices_) {
    if (priority != Priority::kBulk || device.is_cpu() || options.device == DeviceKind::kCpu) continue;
    device.last_arrival = job->submit_time;
    if (device.awaited_jobs > 0) device.all_jobs_returned = --device.awaited_jobs == 0;
  }
  return job->id;
}

void Core::Enqueue(const std::shared_ptr<JobState>& job) {
  job->id = next_id_++;
  job->submit_time = clock_.Now();
  jobs_.emplace(job->id, job);
  if (closed_ || job->open_count == 0) {
    EndJob(*job, closed_ ? ShuttingDown() : absl::OkStatus());
    return;
  }
  WatchDeadline(job->options.deadline, job->id);
  std::vector<uint32_t> open;
  open.reserve(job->open_count);
  for (uint32_t i = 0; i < job->items.size(); ++i) {
    if (job->is_open[i]) open.push_back(i);
  }
  PushItems(*job, open, job->purpose);
}

void Core::PushItems(JobState& job, std::span<const uint32_t> items, Purpose purpose) {
  if (job.ended) return;
  std::map<uint32_t, std::vector<uint32_t>> by_group;
  for (const uint32_t item : items) by_group[job.group_of[item]].push_back(item);
  for (auto& [group, members] : by_group) queue_.Push(job, group, std::move(members), purpose, clock_.Now());
  has_new_work_ |= !items.empty();
}

void Core::CloseItem(JobState& job, uint32_t item) {
  job.is_open[item] = false;
  if (--job.open_count == 0) EndJob(job, absl::OkStatus());
}

void Core::FailItems(JobState& job, std::span<const uint32_t> items, const absl::Status& error) {
  if (job.ended) return;
  const std::shared_ptr<JobState> keep = job.shared_from_this();
  for (const uint32_t item : items) {
    job.results[item] = {.status = error};
    CloseItem(job, item);
  }
}

void Core::EndJob(JobState& job, const absl::Status& status) {
  const std::shared_ptr<JobState> keep = job.shared_from_this();
  job.ended = true;
  queue_.Drop(job);
  jobs_.erase(job.id);
  deadlines_.erase({job.options.deadline, job.id});
  if (job.purpose == Purpose::kAudit) {
    audit_backlog_ -= job.items.size();
    return;
  }
  const bool is_request = job.purpose == Purpose::kRequest;
  if (is_request) {
    admissions_[static_cast<size_t>(job.priority)].Release(job.options.client, job.items.size(), job.reserved_bytes,
                                                           job.terms);
  }
  const Time now = clock_.Now();
  JobEvent event = {job.priority, status.code(), ToSeconds(job.start_time.value_or(now) - job.submit_time),
                    ToSeconds(now - job.submit_time)};
  Answer([this, keep, status, event, is_request]() mutable {
    if (status.ok()) event.results = keep->results;
    if (is_request) observer_.OnJob(event);
    std::exchange(keep->done, nullptr)(status.ok() ? JobResult(std::move(keep->results)) : JobResult(status));
  });
}

// Has a callback run after the section, and ends its obligation.
void Core::Answer(std::function<void()> callback) {
  answers_.emplace_back([this, callback = std::move(callback)]() mutable {
    std::exchange(callback, nullptr)();
    EndObligation();
  });
}

void Core::EndObligation() {
  const std::lock_guard lock(mutex_);
  --obligation_count_;
  if (draining_) state_changed_.notify_all();
}

void Core::End(uint64_t id, const absl::Status& status) {
  if (const auto job = jobs_.find(id); job != jobs_.end()) EndJob(*job->second, status);
  if (key_waiters_.contains(id)) EndWait(id, status);
}

void Core::EndAll() {
  draining_ = closed_ = true;
  while (!jobs_.empty()) End(jobs_.rbegin()->first, ShuttingDown());
  while (!key_waiters_.empty()) End(key_waiters_.begin()->first, ShuttingDown());
  state_changed_.notify_all();
}

void Core::Cancel(uint64_t id) {
  const Section section(*this);
  End(id, absl::CancelledError("the caller cancelled"));
}

void Core::WatchDeadline(Time deadline, uint64_t id) {
  if (deadline == kNever) return;
  deadlines_.emplace(deadline, id);
  if (deadline < housekeeper_time_) housekeeper_wake_.notify_one();
}

// Ends what has expired, takes out GPUs that have stalled, and looks again at whether datasets pay.
void Core::KeepHouse() {
  SetUpThread("rx-house");
  for (Time round = clock_.Now() + kHousekeepingInterval;;) {
    Section section(*this);
    housekeeper_time_ = std::min(round, deadlines_.empty() ? kNever : deadlines_.begin()->first);
    if (!stopping_) clock_.WaitUntil(housekeeper_wake_, section.lock, housekeeper_time_);
    if (stopping_) return;
    const Time now = clock_.Now();
    while (!deadlines_.empty() && deadlines_.begin()->first <= now) {
      End(deadlines_.begin()->second, absl::DeadlineExceededError("the deadline passed before the work was done"));
    }
    if (now < round) continue;
    round = now + kHousekeepingInterval;
    for (Device& device : devices_) {
      const auto is_stalled = [&](const ActiveBatch* batch) {
        return batch->running && ToSeconds(now - batch->expected_end) > options_.stall_seconds;
      };
      if (!device.is_cpu() && std::ranges::any_of(device.batches, is_stalled)) {
        TakeOut(device, Fault::kStall,
                absl::DeadlineExceededError(absl::StrCat("a batch is ", options_.stall_seconds, " s late")));
      }
    }
    for (const Priority priority : kPriorities) {
      for (const Client* client : queue_.turns(priority)) {
        for (const Flow* flow : client->active) queue_.MarkChanged(*flow->key);
      }
    }
  }
}

absl::StatusOr<RangeShape> Core::OpenRange(const NonceRange& range, const JobOptions& options) {
  const Section section(*this);
  const Route route = RouteFor(options);
  const Priority priority = *options.priority;
  absl::Status status = CheckOpen(route, options.deadline, true);
  if (status.ok() && range_count_ >= options_.max_nonce_range_count) {
    status = Error(Reason::kQueueFull, absl::StrCat(range_count_, " nonce ranges are running, which is the limit"));
  }
  if (const std::optional<Reason> reason = ReasonOf(status)) {
    events_.emplace_back([this, priority, reason] { observer_.OnRefusal(priority, *reason); });
  }
  if (!status.ok()) return status;
  ++range_count_;
  ++obligation_count_;

  // A GPU's next batch must be waiting whole while its last is read, and the CPU works on meanwhile.
  double light_rate = 0.0;
  double window = 0.0;
  for (const Device& device : devices_) {
    if (!device.Takes(route)) continue;
    const Mode best = options.mode.value_or(device.Offers(Mode::kFast) ? Mode::kFast : Mode::kLight);
    light_rate += device.NominalRate(options.mode.value_or(Mode::kLight));
    window += device.is_cpu() ? 2.0 * device.NominalRate(best) : 3.0 * device.info.in(best).full_batch_size;
  }
  const size_t chunk_size = std::min(std::clamp<size_t>(light_rate * kChunkSeconds, kMinChunkSize, kMaxChunkSize),
                                     1 + kMaxChunkBytes / range.blob.size());
  return RangeShape{chunk_size, std::clamp<size_t>(1 + window / chunk_size, 4, 1024)};
}

void Core::CloseRange() {
  const std::lock_guard lock(mutex_);
  --range_count_;
  --obligation_count_;
  state_changed_.notify_all();
}

bool Core::Drain(Time deadline) {
  {
    const Section section(*this);
    draining_ = true;
    NoteReadiness();
  }
  bool finished = false;
  {
    Section section(*this);
    while (obligation_count_ > 0 && clock_.Now() < deadline) clock_.WaitUntil(state_changed_, section.lock, deadline);
    finished = obligation_count_ == 0;
    EndAll();
  }
  std::unique_lock lock(mutex_);
  state_changed_.wait(lock, [this] { return obligation_count_ == range_count_; });
  return finished;
}

absl::Status Core::ReadinessLocked() const {
  if (draining_) return ShuttingDown();
  if (absl::Status usable = CheckRoute(devices_, {}); !usable.ok()) return usable;
  if (self_test_count_ > 0) return absl::UnavailableError("the devices are being checked");
  if (!cold_keys_.empty()) return absl::UnavailableError("the keys to warm are being built");
  return start_error_;
}

void Core::NoteReadiness() {
  state_changed_.notify_all();
  events_.emplace_back([this] { observer_.OnReadinessChange(); });
}

absl::Status Core::Readiness() {
  const std::lock_guard lock(mutex_);
  return ReadinessLocked();
}

absl::Status Core::WaitUntilReady() {
  std::unique_lock lock(mutex_);
  state_changed_.wait(lock, [this] { return draining_ || (self_test_count_ == 0 && cold_keys_.empty()); });
  return ReadinessLocked();
}

Snapshot Core::GetSnapshot() {
  const std::vector<keys::MemoryUse> memory = store_->Memory();
  Snapshot snapshot = {.host_memory = memory.front()};
  for (const keys::KeyInfo& key : store_->List()) ++snapshot.key_counts.at(static_cast<size_t>(key.state));
  const std::lock_guard lock(mutex_);
  snapshot.can_serve = CheckRoute(devices_, {}).ok();
  snapshot.queues = {admissions_[0].use(), admissions_[1].use()};
  for (const Device& device : devices_) {
    snapshot.devices.push_back(SnapshotOf(device, options_.mode, clock_.Now()));
    snapshot.devices.back().memory = memory[device.is_cpu() ? 0 : 1 + device.index];
  }
  return snapshot;
}

}  // namespace rxhash::scheduler
