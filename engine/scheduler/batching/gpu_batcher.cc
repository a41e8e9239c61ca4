#include "engine/scheduler/batching/gpu_batcher.h"

#include <cmath>

namespace rxhash::scheduler {
namespace {

// A client's turn in a batch is at least this long, so that few small jobs are split.
constexpr size_t kShortestTurn = 256;

// A GPU counts on this much of the time until a deadline, and of the CPU's speed. Being late costs more than being
// early: a deadline is missed, or the CPU holds up jobs that the GPU has all but finished.
constexpr double kReliance = 0.8;

// However near a deadline, a batch may be this part of a full one, so that urgent jobs cannot starve the rest.
constexpr size_t kLeastBatchDivisor = 8;

// Enough that the CPU has work while one of their clients reads its answer and sends again.
constexpr double kJobsLeftToCpu = 4.0;

// How long a GPU with a partly filled batch waits for another job, in parts of a lone hash's time: after any arrival,
// while clients that it has just answered have yet to return, and in all. Those clients would otherwise settle into two
// groups that alternate, each with half a batch.
constexpr double kArrivalGap = 0.02;
constexpr double kReturnGap = 0.15;
constexpr double kLongestWait = 0.5;

}  // namespace

GpuBatcher::Rivals GpuBatcher::RivalsFor(const KeyQueue& key_queue, Time now) const {
  Rivals rivals;
  const keys::Key* key = table_.Find(key_queue.key);
  for (const Device& other : devices_) {
    const std::optional<Mode> mode = other.ReadyMode(key, key_queue.route);
    if (&other != &gpu_ && mode && now >= other.paused_until) rivals.emplace(&other, *mode);
  }
  return rivals;
}

void GpuBatcher::AddCandidates(KeyQueue& key_queue, Mode mode, Candidates& found, Time now) const {
  const Duration lone_time = FromSeconds(gpu_.speed(*key_queue.route.algorithm, mode).Seconds(1));
  const Rivals rivals = RivalsFor(key_queue, now);
  // An estimate can be wrong, so work that the others have not touched for a batch's time is left to them no longer.
  const bool has_rival = !rivals.empty() && now - std::max(key_queue.last_served, idle_since_) < lone_time;
  Backlog& backlog = found.backlogs[Index(key_queue.owner->priority)];
  backlog.rivals.insert(rivals.begin(), rivals.end());
  (has_rival ? backlog.rival_count : backlog.own_count) += key_queue.size;

  size_t offered = 0;
  for (auto& [age, waiting] : key_queue.waiting_items) {
    if (offered >= gpu_.info.in(mode).full_batch_size) break;
    if (waiting.job->options.deadline < now + lone_time && rivals.contains(&devices_.cpu())) continue;
    if (found.clients.empty() || found.clients.back().front().waiting->key_queue->owner != key_queue.owner) {
      found.clients.emplace_back();
      ++backlog.client_count;
    }
    found.clients.back().push_back({{&waiting, 0}, has_rival});
    offered += waiting.size();
  }
}

// Gives the largest batch that meets the deadlines that can still be met, and puts the client with the tightest first.
size_t GpuBatcher::HeedDeadlines(const BatchKind& kind, Candidates& found, Time now) const {
  const Speed& speed = gpu_.speed(*kind.first, kind.second);
  const size_t full = gpu_.info.in(kind.second).full_batch_size;
  size_t limit = full;
  auto tightest = found.clients.begin();
  for (auto candidates = found.clients.begin(); candidates != found.clients.end(); ++candidates) {
    std::ranges::sort(*candidates, {}, [](const Candidate& candidate) { return candidate.waiting->age; });
    size_t count = 0;
    for (const Candidate& candidate : *candidates) {
      count += candidate.waiting->size();
      const double seconds = ToSeconds(candidate.waiting->job->options.deadline - now);
      const bool is_left_to_cpu = candidate.has_rival && candidate.waiting->job->priority == Priority::kInteractive;
      const double most =
          std::max<double>(speed.HashesWithin(kReliance * seconds), std::max(count, full / kLeastBatchDivisor));
      if (is_left_to_cpu || speed.Seconds(count) > seconds || most >= limit) continue;
      limit = most;
      tightest = candidates;
    }
  }
  std::rotate(found.clients.begin(), tightest, tightest + 1);
  return limit;
}

// How much of the work that others could do the GPU should take, so that all end together. Its batch will hold
// `beside` other hashes.
size_t GpuBatcher::PartOf(const BatchKind& kind, const Backlog& backlog, size_t beside, bool is_bulk, Time now) const {
  const Speed& speed = gpu_.speed(*kind.first, kind.second);
  const Contender self = {speed.Seconds(1 + backlog.own_count + beside), 1.0 / speed.seconds_per_extra_hash()};
  const auto part_beside_cpu_at = [&](double most_cpu_rate) {
    std::vector<Contender> others;
    for (const auto& [other, mode] : backlog.rivals) {
      const Speed& its = other->speed(*kind.first, mode);
      // A GPU that is late is expected to be as late again.
      const double busy_seconds = std::abs(ToSeconds(other->busy_until.value_or(now) - now));
      const double cpu_rate = std::min(kReliance * other->Rate(*kind.first, mode), most_cpu_rate);
      others.push_back(other->is_cpu ? Contender{its.Seconds(1), cpu_rate}
                                     : Contender{busy_seconds + its.Seconds(1), 1.0 / its.seconds_per_extra_hash()});
    }
    return PartOfWork(backlog.rival_count, self, others);
  };
  const size_t part = part_beside_cpu_at(INFINITY);
  const bool clients_return = is_bulk && returned_count_ > 0 && ToSeconds(now - idle_since_) < speed.Seconds(1);
  if (part == 0 || !clients_return || backlog.client_count == 0) return part;
  // The CPU then stays busy on a few jobs that it turns over quickly, and the rest do more good in the GPU's batch.
  return part_beside_cpu_at(kJobsLeftToCpu * backlog.rival_count / backlog.client_count / speed.Seconds(part));
}

// The clients take equal turns until the batch has no more room.
std::vector<ChosenItems> GpuBatcher::Fill(const BatchKind& kind, Candidates& found, size_t room, Time now) const {
  const auto& [shares, bulk] = found.backlogs;
  std::array parts = {PartOf(kind, shares, std::min(bulk.own_count + bulk.rival_count, room), false, now),
                      PartOf(kind, bulk, 0, true, now)};
  for (size_t before = 0; room > 0 && std::exchange(before, room) != room;) {
    const size_t wanted = parts[0] + parts[1] + shares.own_count + bulk.own_count;
    const size_t turn = std::max(kShortestTurn, std::min(room, wanted) / found.clients.size());
    for (std::vector<Candidate>& candidates : found.clients) {
      size_t left = std::min(turn, room);
      for (Candidate& candidate : candidates) {
        size_t& part = parts[Index(candidate.waiting->job->priority)];
        const size_t count =
            std::min({left, candidate.waiting->size() - candidate.count, candidate.has_rival ? part : left});
        candidate.count += count;
        left -= count;
        room -= count;
        part -= candidate.has_rival ? count : 0;
      }
    }
  }
  std::vector<ChosenItems> chosen;
  std::ranges::copy_if(found.clients | std::views::join, std::back_inserter(chosen), &ChosenItems::count);
  return chosen;
}

// When to start a partly filled batch of bulk work. Datasets take the GPU's time whether or not a batch runs beside
// them, so waiting for those costs nothing.
Time GpuBatcher::StartTime(const BatchKind& kind, bool is_loading, Time now) {
  const Speed& speed = gpu_.speed(*kind.first, kind.second);
  const auto part_of_lone = [&](double part) { return FromSeconds(part * speed.Seconds(1)); };
  if (!waiting_since_) waiting_since_ = now;
  if (is_loading) return *waiting_since_ + FromSeconds(speed.Seconds(gpu_.info.in(kind.second).full_batch_size));
  if (answered_count_ > 0 && returned_count_ >= answered_count_) return now;
  const Time quiet = answered_count_ > 0 ? std::max(last_arrival_, idle_since_) + part_of_lone(kReturnGap)
                                         : last_arrival_ + part_of_lone(kArrivalGap);
  return std::min(quiet, *waiting_since_ + part_of_lone(kLongestWait));
}

BatchPlan GpuBatcher::Choose(bool is_loading, Time now) {
  std::map<BatchKind, Candidates> by_kind;
  for (const ClientQueue& client : queue_.clients()) {
    for (KeyQueue* key_queue : client.InSight()) {
      const std::optional<Mode> mode = gpu_.ReadyMode(table_.Find(key_queue->key), key_queue->route);
      if (mode) AddCandidates(*key_queue, *mode, by_kind[{key_queue->route.algorithm, *mode}], now);
    }
  }
  if (interrupted_ && !by_kind.contains(*interrupted_)) interrupted_.reset();
  std::multimap<Time, BatchKind> turns;
  for (const auto& [kind, found] : by_kind) {
    if (!found.clients.empty()) turns.emplace(last_starts_[kind], kind);
  }
  for (const auto& [last_start, kind] : turns) {
    const size_t limit = HeedDeadlines(kind, by_kind[kind], now);
    BatchPlan plan = {.chosen = Fill(kind, by_kind[kind], limit, now), .mode = kind.second};
    if (plan.chosen.empty()) continue;
    size_t count = 0;
    bool can_wait = limit == gpu_.info.in(kind.second).full_batch_size;
    for (const ChosenItems& chosen : plan.chosen) {
      count += chosen.count;
      can_wait &= chosen.waiting->job->priority == Priority::kBulk && count < limit;
    }
    if (const Time start = can_wait ? StartTime(kind, is_loading, now) : now; now < start) return {.retry = start};
    last_starts_[kind] = now;
    waiting_since_.reset();
    return plan;
  }
  waiting_since_.reset();
  return {};
}

// Whether a client's oldest job will miss its deadline unless the running batch stops, and can meet it if it does.
bool GpuBatcher::NeedsInterruption(const ClientQueue& client, const ActiveBatch& running, Time now) const {
  const KeyQueue& key_queue = *client.by_age.begin()->second;
  const Time deadline = key_queue.waiting_items.begin()->second.job->options.deadline;
  const std::optional<Mode> mode = gpu_.ReadyMode(table_.Find(key_queue.key), key_queue.route);
  if (!mode || deadline == kNever) return false;
  const Duration needed = FromSeconds(gpu_.speed(*key_queue.route.algorithm, *mode).Seconds(client.size) / kReliance);
  if (now + needed > deadline || gpu_.busy_until.value_or(now) + needed <= deadline) return false;
  for (const auto& [other, its_mode] : RivalsFor(key_queue, now)) {
    const Time cpu_end = now + FromSeconds(client.size / other->Rate(*key_queue.route.algorithm, its_mode));
    if ((other->is_cpu ? cpu_end : other->busy_until.value_or(now) + needed) <= deadline) return false;
  }
  // The interrupted jobs must have time for that batch and then a whole one of their own.
  const double redo_seconds = gpu_.speed(running.algorithm(), running.mode).Seconds(running.hash_count) / kReliance;
  return std::ranges::all_of(running.parts, [&](const ActiveBatch::RunningItems& part) {
    return part.job->options.deadline > deadline + FromSeconds(redo_seconds) && part.job->queue_name != client.name;
  });
}

void GpuBatcher::MakeWayForDeadlines(ActiveBatch& running, Time now) {
  const auto is_urgent = [&](const ClientQueue& client) { return NeedsInterruption(client, running, now); };
  if (interrupted_ || std::ranges::none_of(queue_.clients(), is_urgent)) return;
  running.interrupted = true;
  interrupted_ = {&running.algorithm(), running.mode};
}

void GpuBatcher::NoteArrival(const Job& job, Time now) {
  if (job.priority != Priority::kBulk || job.waiting_items.empty() || !job.route.Allows(gpu_.index)) return;
  last_arrival_ = now;
  ++returned_count_;
}

void GpuBatcher::NoteEnd(const ActiveBatch& batch, Time now) {
  if (!batch.interrupted && interrupted_ == BatchKind(&batch.algorithm(), batch.mode)) interrupted_.reset();
  idle_since_ = now;
  returned_count_ = 0;
  // Only requests count, since a nonce range has its next chunks queued well ahead.
  answered_count_ = std::ranges::count_if(batch.parts, [&](const ActiveBatch::RunningItems& part) {
    const Job& job = *part.job;
    return batch.status.ok() && job.kind == Job::Kind::kRequest && job.priority == Priority::kBulk && !job.ended &&
           job.waiting_items.empty();
  });
}

}  // namespace rxhash::scheduler
