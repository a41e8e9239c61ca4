#include "engine/scheduler/queue/jobs.h"

#include "absl/strings/str_format.h"

namespace rxhash::scheduler {
namespace {

// So many clients may each have a request of more hashes than the queue's limit. Its limit in bytes bounds their
// memory.
constexpr size_t kMostLargeRequests = 8;

size_t CountedHashes(const Job& job) { return job.options.paced ? 0 : job.item_count; }

}  // namespace

Jobs::Admission::Admission(QueueLimits limits)
    : hashes(limits.hash_count, kMostLargeRequests),
      bytes(limits.bytes),
      use{.max_hash_count = limits.hash_count, .max_bytes = limits.bytes} {}

absl::Status Jobs::Admit(Job& job) {
  if (job.kind == Job::Kind::kRange) return AdmitRange(job);
  const auto& [hashes, bytes, use] = admissions_[Index(job.priority)];
  const std::string& client = job.options.client;
  if (job.is_owed || (hashes.Admits(client, CountedHashes(job)) && bytes.Admits(client, job.bytes))) {
    return absl::OkStatus();
  }
  return Error(Reason::kQueueFull,
               absl::StrFormat("the queue is full, and this request of %d hashes and %d KiB is refused. The client's "
                               "part is %d hashes and %d KiB, and it has %d hashes and %d KiB queued",
                               job.item_count, job.bytes >> 10, hashes.PartOf(client), bytes.PartOf(client) >> 10,
                               hashes.HeldBy(client), bytes.HeldBy(client) >> 10));
}

absl::Status Jobs::AdmitRange(Job& range) {
  const size_t limit = options_.max_nonce_range_count;
  absl::Status full =
      Error(Reason::kQueueFull, absl::StrFormat("%d nonce ranges are running, which is the limit", limit));
  const std::optional<FairSlots::Close> displaced = range_slots_.Take(
      &range, range.options.client, limit, [this, &range](const absl::Status& why) { End(range, why); });
  if (!displaced) return full;
  if (*displaced) (*displaced)(full);
  return absl::OkStatus();
}

void Jobs::Charge(const Job& job, ptrdiff_t sign) {
  auto& [hashes, bytes, use] = admissions_[Index(job.priority)];
  hashes.Add(job.options.client, sign * CountedHashes(job));
  bytes.Add(job.options.client, sign * job.bytes);
  use.job_count += sign;
  use.hash_count += sign * job.item_count;
  use.bytes = bytes.total();
}

void Jobs::Add(const std::shared_ptr<Job>& job, Time now) {
  job->id = next_id_++;
  job->submit_time = now;
  jobs_.emplace(job->id, job);
  next_deadline_ = std::min(next_deadline_, job->options.deadline);
  if (job->takes_room()) Charge(*job, +1);
  if (job->open_count == 0 && job->takes_room()) return End(*job, absl::OkStatus());
  for (const Job::JobKey& key_index : job->keys_used) {
    keys::Key* key = job->takes_room() ? table_.Find(key_index.key) : nullptr;
    if (key == nullptr) continue;
    key->reused |= key->hash_count > 0;
    key->released = false;
    key->queue_name = job->queue_name;
  }
  std::vector<uint32_t> open;
  for (uint32_t i = 0; i < job->items.size(); ++i) {
    if (job->is_open[i]) open.push_back(i);
  }
  Push(*job, open, job->route.purpose, now);
}

void Jobs::Push(Job& job, std::span<const uint32_t> items, Purpose purpose, Time now) {
  if (job.ended) return;
  const Device& cpu = devices_.cpu();
  Route route = purpose == Purpose::kRecheck ? Route{.purpose = purpose, .devices = cpu.bit()} : job.route;
  std::map<uint32_t, std::vector<uint32_t>> by_key;
  for (const uint32_t item : items) by_key[job.key_of[item]].push_back(item);
  for (const auto& [key_index, members] : by_key) {
    route.algorithm = job.keys_used[key_index].algorithm;
    queue_.Push(job, key_index, route, members, now);
    outbox_.wakes_cpu[Index(job.priority)] = true;

    // A share that the CPU can start at once concerns neither the GPUs nor the key planner, and no work needs a plan
    // while every device has its key ready. The next regular plan will see it.
    const keys::Key* key = table_.Find(job.keys_used[key_index].key);
    const bool is_share = job.priority == Priority::kInteractive && cpu.ReadyMode(key, route);
    outbox_.wakes_gpus |= !is_share || queue_.sizes()[Index(job.priority)] > cpu.info.worker_count;
    outbox_.needs_plan |= !is_share && std::ranges::any_of(devices_, [&](const Device& device) {
      return route.Allows(device.index) && device.ReadyMode(key, route) != route.mode.value_or(device.best_mode());
    });
  }
}

void Jobs::Close(Job& job, uint32_t item) {
  job.is_open[item] = false;
  if (--job.open_count == 0) End(job, absl::OkStatus());
}

void Jobs::Fail(Job& job, std::span<const uint32_t> items, const absl::Status& error) {
  if (job.ended) return;
  for (const uint32_t item : items) {
    job.results[item] = {.status = error};
    Close(job, item);
  }
}

void Jobs::End(Job& job, const absl::Status& status) {
  if (job.ended.exchange(true)) return;
  job.status = status;
  ended_.push_back(std::move(jobs_.extract(job.id).mapped()));
  outbox_.needs_plan |= !job.waiting_items.empty();
  while (!job.waiting_items.empty()) queue_.Take(**job.waiting_items.begin(), (*job.waiting_items.begin())->size());
  if (job.takes_room()) Charge(job, -1);
  if (job.kind != Job::Kind::kRange) return;
  range_slots_.Return(&job);
  EndIf([&](const Job& chunk) { return chunk.range.get() == &job; }, status);
}

void Jobs::EndIf(absl::FunctionRef<bool(const Job&)> is_chosen, const absl::Status& status) {
  std::vector<Job*> chosen;
  for (const auto& [id, job] : jobs_) {
    if (is_chosen(*job)) chosen.push_back(job.get());
  }
  for (Job* job : chosen) End(*job, status);
}

void Jobs::Review(Time now) {
  if (now >= next_deadline_) {
    EndIf([now](const Job& job) { return job.options.deadline <= now; },
          absl::DeadlineExceededError("the deadline passed before the work was done"));
    next_deadline_ = kNever;
    for (const auto& [id, job] : jobs_) next_deadline_ = std::min(next_deadline_, job->options.deadline);
  }
  for (const std::shared_ptr<Job>& job : std::exchange(ended_, {})) {
    JobEvent event = {job->priority, job->status.code(), ToSeconds(job->start_time.value_or(now) - job->submit_time),
                      ToSeconds(now - job->submit_time)};
    if (job->status.ok()) event.results = job->results;
    Answer(*job, job->takes_room() ? std::optional(event) : std::nullopt);
  }
}

void Jobs::Answer(Job& job, std::optional<JobEvent> event) {
  const absl::Status& status = job.range != nullptr && job.range->ended ? job.range->status : job.status;
  outbox_.answers.emplace_back([keep = job.shared_from_this(), done = std::exchange(job.done, nullptr), status,
                                event](EngineObserver& observer) {
    if (event) observer.OnJob(*event);
    if (done) done(status);
  });
}

absl::Status Jobs::CheckInvariants() const {
  for (const Priority priority : kPriorities) {
    QueueSnapshot sum;
    size_t counted_hashes = 0;
    for (const auto& [id, job] : jobs_) {
      RXHASH_INVARIANT(!job->ended && job->options.deadline >= next_deadline_);
      if (job->priority != priority || !job->takes_room()) continue;
      ++sum.job_count;
      sum.hash_count += job->item_count;
      sum.bytes += job->bytes;
      counted_hashes += CountedHashes(*job);
    }
    const auto& [hashes, bytes, use] = admissions_[Index(priority)];
    RXHASH_INVARIANT(use.job_count == sum.job_count && use.hash_count == sum.hash_count);
    RXHASH_INVARIANT(bytes.total() == sum.bytes && hashes.total() == counted_hashes);
  }
  return absl::OkStatus();
}

}  // namespace rxhash::scheduler
