#include "engine/scheduler/jobs.h"

#include "absl/strings/str_format.h"

namespace rxhash::scheduler {
namespace {

// Estimates of what the queue keeps beside the bytes themselves.
constexpr size_t kBytesPerJob = 1024;
constexpr size_t kBytesPerGroup = 768;
constexpr size_t kBytesPerItem = sizeof(Item) + sizeof(ItemResult) + 2 * sizeof(uint32_t);

// So many clients may each have a request of more hashes than the queue's limit. Its limit in bytes bounds their
// memory.
constexpr size_t kMostLargeRequests = 8;

bool StartsGroup(std::span<const Item> items, size_t i) {
  return i == 0 || items[i].algorithm != items[i - 1].algorithm || AsText(items[i].key) != AsText(items[i - 1].key);
}

// Whether the item claims a hash whose commitment misses the difficulty. Such a proof is invalid whether or not the
// claim is true, so RandomX need not run.
bool FailsOnCommitment(const Item& item) {
  return item.algorithm->proves_by_commitment && item.claimed_hash &&
         !item.target.IsMetBy(randomx::ProofValue(*item.algorithm, item.input, *item.claimed_hash));
}

size_t CountedHashes(const Ticket& ticket) { return ticket.terms == Terms::kRequest ? ticket.hash_count : 0; }

}  // namespace

Job::Job(std::span<const Item> from, const Route& job_route)
    : route(job_route),
      items(from.begin(), from.end()),
      group_of(from.size()),
      results(from.size()),
      is_open(from.size()) {
  size_t input_bytes = 0;
  for (const Item& item : from) input_bytes += item.input.size();
  inputs.reserve(input_bytes);

  std::map<std::pair<const randomx::Algorithm*, std::string_view>, uint32_t> group_indices;
  uint32_t group = 0;
  for (size_t i = 0; i < items.size(); ++i) {
    Item& item = items[i];
    if (StartsGroup(from, i)) {
      group = group_indices.try_emplace({item.algorithm, AsText(item.key)}, groups.size()).first->second;
      if (group == groups.size()) groups.push_back({{*item.algorithm, item.key}, item.algorithm});
    }
    group_of[i] = group;
    inputs.insert(inputs.end(), item.input.begin(), item.input.end());
    item.input = std::span(inputs).last(item.input.size());
    item.key = {};
    if (FailsOnCommitment(item)) {
      results[i].verdict = Verdict::kLowDifficulty;
    } else {
      is_open[i] = true;
      ++open_count;
    }
  }
}

Job::Job(std::span<const Item> from, const Route& job_route, const Ticket& job_ticket, Time job_deadline)
    : Job(from, job_route) {
  ticket = job_ticket;
  priority = job_ticket.priority;
  line = std::string(Name(priority)) + " " + job_ticket.client;
  deadline = job_deadline;
}

size_t Job::BytesOf(std::span<const Item> items) {
  size_t bytes = kBytesPerJob;
  for (size_t i = 0; i < items.size(); ++i) {
    bytes += kBytesPerItem + items[i].input.size();
    if (StartsGroup(items, i)) bytes += kBytesPerGroup + 3 * items[i].key.size();
  }
  return bytes;
}

Jobs::Admission::Admission(QueueLimits limits)
    : hashes(limits.hash_count, kMostLargeRequests),
      bytes(limits.bytes),
      use{.max_hash_count = limits.hash_count, .max_bytes = limits.bytes} {}

Jobs::Jobs(const Options& options, const Devices& devices, keys::KeyTable& keys, Queue& queue, Outbox& outbox)
    : devices_(devices),
      keys_(keys),
      queue_(queue),
      outbox_(outbox),
      admissions_{Admission(options.interactive), Admission(options.bulk)} {}

absl::Status Jobs::Admit(const Ticket& ticket) {
  auto& [hashes, bytes, use] = admissions_[static_cast<size_t>(ticket.priority)];
  const bool fits = hashes.Admits(ticket.client, CountedHashes(ticket)) && bytes.Admits(ticket.client, ticket.bytes);
  if (!fits && ticket.terms != Terms::kRangeOwed) {
    return Error(
        Reason::kQueueFull,
        absl::StrFormat("the queue is full, and this request of %d hashes and %d KiB is refused. The client's part is "
                        "%d hashes and %d KiB, and it has %d hashes and %d KiB queued",
                        ticket.hash_count, ticket.bytes >> 10, hashes.PartOf(ticket.client),
                        bytes.PartOf(ticket.client) >> 10, hashes.HeldBy(ticket.client),
                        bytes.HeldBy(ticket.client) >> 10));
  }
  hashes.Take(ticket.client, CountedHashes(ticket));
  bytes.Take(ticket.client, ticket.bytes);
  use.job_count += 1;
  use.hash_count += ticket.hash_count;
  use.bytes += ticket.bytes;
  return absl::OkStatus();
}

void Jobs::Add(const std::shared_ptr<Job>& job, Time now) {
  const uint64_t id = job->id = NewId();
  job->submit_time = now;
  jobs_.emplace(id, job);
  if (job->open_count == 0) return End(id, absl::OkStatus(), now);
  next_deadline_ = std::min(next_deadline_, job->deadline);
  for (const Job::Group& group : job->groups) {
    keys::Key* key = job->ticket ? keys_.Find(group.key) : nullptr;
    if (key == nullptr) continue;
    key->reused |= key->hash_count > 0;
    key->released = false;
    key->line = job->line;
  }
  std::vector<uint32_t> open;
  open.reserve(job->open_count);
  for (uint32_t i = 0; i < job->items.size(); ++i) {
    if (job->is_open[i]) open.push_back(i);
  }
  Push(*job, open, job->route.purpose, now);
}

Route Jobs::RouteOf(const Job& job, uint32_t group, Purpose purpose) const {
  Route route = purpose == Purpose::kRecheck ? Route{.purpose = purpose, .devices = devices_.host().bit()} : job.route;
  route.algorithm = job.groups[group].algorithm;
  return route;
}

void Jobs::Push(Job& job, std::span<const uint32_t> items, Purpose purpose, Time now) {
  if (job.ended) return;
  std::map<uint32_t, std::vector<uint32_t>> by_group;
  for (const uint32_t item : items) by_group[job.group_of[item]].push_back(item);
  for (auto& [group, members] : by_group) {
    const keys::KeyId& key = job.groups[group].key;
    const Route route = RouteOf(job, group, purpose);
    queue_.Push(job.line, job.priority, key, route, {&job, {job.id, group}, std::move(members)}, now);
    // A share that the host can hash at once should not wait for a plan. The next regular one will see it.
    outbox_.needs_plan |= job.priority == Priority::kBulk || !devices_.host().ReadyMode(keys_.Find(key), route);
    outbox_.wakes_host = outbox_.wakes_cards = true;
  }
  job.queued_count += items.size();
}

std::vector<uint32_t> Jobs::Take(const Pick& pick, Time now) {
  pick.task->job->queued_count -= pick.count;
  return queue_.Take(pick, now);
}

void Jobs::Close(Job& job, uint32_t item, Time now) {
  job.is_open[item] = false;
  if (--job.open_count == 0) End(job.id, absl::OkStatus(), now);
}

void Jobs::Fail(Job& job, std::span<const uint32_t> items, const absl::Status& error, Time now) {
  if (job.ended) return;
  for (const uint32_t item : items) {
    job.results[item] = {.status = error};
    Close(job, item, now);
  }
}

void Jobs::FailFlow(const std::string& line, const keys::KeyId& key, const Route& route, const absl::Status& error,
                    Time now) {
  while (Flow* flow = queue_.Find(line, key, route)) {
    Task& task = flow->tasks.begin()->second;
    const std::shared_ptr<Job> job = task.job->shared_from_this();
    Fail(*job, Take({flow, &task, task.size()}, now), error, now);
    outbox_.needs_plan = true;
  }
}

void Jobs::DropQueued(Job& job, Time now) {
  for (uint32_t group = 0; group < job.groups.size() && job.queued_count > 0; ++group) {
    for (const Purpose purpose : {job.route.purpose, Purpose::kRecheck}) {
      Flow* flow = queue_.Find(job.line, job.groups[group].key, RouteOf(job, group, purpose));
      if (flow == nullptr || !flow->tasks.contains({job.id, group})) continue;
      Task& task = flow->tasks.at({job.id, group});
      Take({flow, &task, task.size()}, now);
      outbox_.needs_plan = true;
    }
  }
}

void Jobs::End(uint64_t id, const absl::Status& status, Time now) {
  const auto node = jobs_.extract(id);
  if (node.empty()) return;
  node.mapped()->ended = true;
  DropQueued(*node.mapped(), now);
  if (node.mapped()->ticket) Answer(node.mapped(), status, now);
}

void Jobs::Answer(const std::shared_ptr<Job>& job, const absl::Status& status, Time now) {
  const Ticket& ticket = *job->ticket;
  auto& [hashes, bytes, use] = admissions_[static_cast<size_t>(ticket.priority)];
  hashes.Return(ticket.client, CountedHashes(ticket));
  bytes.Return(ticket.client, ticket.bytes);
  use.job_count -= 1;
  use.hash_count -= ticket.hash_count;
  use.bytes -= ticket.bytes;

  JobEvent event = {job->priority, status.code(), ToSeconds(job->start_time.value_or(now) - job->submit_time),
                    ToSeconds(now - job->submit_time)};
  outbox_.answers.emplace_back([job, status, event](Observer& observer) mutable {
    if (status.ok()) event.results = job->results;
    observer.OnJob(event);
    std::exchange(job->done, nullptr)(status.ok() ? JobResult(std::move(job->results)) : JobResult(status));
  });
}

void Jobs::EndExpired(Time now) {
  if (now < next_deadline_) return;
  next_deadline_ = kNever;
  for (auto next = jobs_.begin(); next != jobs_.end();) {
    const Job& job = *next++->second;
    if (job.deadline <= now) {
      End(job.id, absl::DeadlineExceededError("the deadline passed before the work was done"), now);
    } else {
      next_deadline_ = std::min(next_deadline_, job.deadline);
    }
  }
}

}  // namespace rxhash::scheduler
