#include "engine/scheduler/batches.h"

#include <cmath>

#include "absl/strings/str_cat.h"

namespace rxhash::scheduler {
namespace {

// A device that runs out of memory pauses for twice as long each time, so a passing shortage costs little and a lasting
// one no busy loop. After a few in a row, work that no other device can take fails.
constexpr double kFirstShortagePause = 0.05;
constexpr double kLongestShortagePause = 5.0;
constexpr size_t kMostShortages = 3;

// Rests on `hash`, the computed one, alone.
ItemResult ResultOf(const Item& item, const Hash256& hash, const Execution& execution) {
  ItemResult result = {.hash = hash, .execution = execution};
  if (!item.target.is_given()) return result;
  const Hash256 value = randomx::ProofValue(*item.algorithm, item.input, hash);
  result.verdict = item.claimed_hash.value_or(hash) != hash ? Verdict::kHashMismatch
                   : item.target.IsMetBy(value)             ? Verdict::kValid
                                                            : Verdict::kLowDifficulty;
  result.meets_block_difficulty =
      result.verdict == Verdict::kValid && item.block_target.is_given() && item.block_target.IsMetBy(value);
  return result;
}

ModeReason WhyLight(const Device& device, const keys::Copy& dataset) {
  if (device.no_fast_mode) return *device.no_fast_mode;
  if (dataset.phase == keys::Copy::Phase::kFailed) return ModeReason::kBuildFailed;
  if (dataset.held() || dataset.intent == keys::Intent::kKept) return ModeReason::kDatasetBuilding;
  return dataset.intent == keys::Intent::kNone ? ModeReason::kLowTraffic : ModeReason::kNoMemory;
}

}  // namespace

void ActiveBatch::Run(Worker& worker, const Clock& clock) {
  const StopCheck is_unwanted = [this] {
    return abandoned || interrupted ||
           std::ranges::all_of(pieces, [](const Piece& piece) { return piece.job->ended.load(); });
  };
  const Time start = clock.Now();
  try {
    std::vector<WorkItem> items;
    items.reserve(hash_count);
    for (const Piece& piece : pieces) {
      for (const uint32_t item : piece.items) items.push_back({piece.device_key, piece.job->items[item].input});
    }
    hashes.resize(hash_count);
    results.reserve(hash_count);
    status = worker.Run({&algorithm(), items, is_unwanted, gives_way}, hashes);
  } catch (const std::bad_alloc&) {
    status = absl::ResourceExhaustedError("the host is out of memory");
  }
  seconds = ToSeconds(clock.Now() - start);
  if (absl::IsCancelled(status) && !is_unwanted()) status = absl::InternalError("it gave up a batch unasked");
}

void ActiveBatch::Judge(Observer& observer) {
  if (!status.ok()) return;
  std::vector<BatchEvent::Part> parts;
  for (const Piece& piece : pieces) {
    for (const uint32_t item : piece.items) {
      results.push_back(ResultOf(piece.job->items[item], hashes[results.size()].hash, piece.execution));
    }
    auto part = std::ranges::find_if(parts, [&](const BatchEvent::Part& other) {
      return other.purpose == piece.route.purpose && other.reason == piece.execution.reason;
    });
    if (part == parts.end()) part = parts.insert(part, {piece.route.purpose, mode, piece.execution.reason});
    part->hash_count += piece.items.size();
  }
  const double fill = std::min(1.0, static_cast<double>(hash_count) / device->info.in(mode).full_batch_size);
  observer.OnBatch({device->info, algorithm(), hash_count, seconds, fill, parts});
}

// Gives the reason for a mode, counts what a dataset would have saved, and tells the observer of a new reason.
ModeReason Batches::NoteMode(const Device& device, keys::Key& key, const Route& route, Mode mode, size_t hash_count) {
  if (route.mode) return ModeReason::kRequested;
  if (mode == Mode::kFast) return ModeReason::kDatasetReady;
  keys::Copy& dataset = key[device.form(Mode::kFast)];
  const ModeReason reason = WhyLight(device, dataset);
  if (route.purpose != Purpose::kAudit) dataset.light_hash_count += hash_count;
  const auto code = static_cast<uint8_t>(reason);
  if (route.purpose == Purpose::kRequest && std::exchange(dataset.reported_reason, code) != code) {
    outbox_.events.emplace_back(
        [id = key.id, &device, reason](Observer& observer) { observer.OnLightMode(id, device.info, reason); });
  }
  return reason;
}

std::shared_ptr<ActiveBatch> Batches::Form(Device& device, Priority priority, const Choice& choice, Time now) {
  const std::shared_ptr<ActiveBatch> batch = batches_.emplace_back(std::make_shared<ActiveBatch>());
  batch->device = &device;
  batch->priority = priority;
  batch->mode = choice.mode;
  batch->gives_way = choice.gives_way;
  const keys::Form form = device.form(choice.mode);
  for (const Pick& pick : choice.picks) {
    keys::Key& key = *table_.Find(pick.flow->key);
    Job& job = *pick.task->job;
    if (!job.start_time) job.start_time = now;
    const Route route = pick.flow->route;
    const Execution execution = {&device.info, choice.mode, NoteMode(device, key, route, choice.mode, pick.count)};
    batch->pieces.push_back({job.shared_from_this(), pick.task->age.second, jobs_.Take(pick, now), route, execution,
                             key[form].from_host_cache, &key, table_.Use(key, form, pick.count, now)});
    batch->hash_count += pick.count;
  }
  // In the order in which their keys first came, which is the order in which the key planner should keep them.
  std::map<const keys::Key*, size_t> places;
  for (const ActiveBatch::Piece& piece : batch->pieces) places.emplace(piece.key, places.size());
  std::ranges::stable_sort(batch->pieces, {}, [&](const ActiveBatch::Piece& piece) { return places.at(piece.key); });
  batch->expected_end = now + FromSeconds(device.speed(batch->algorithm(), batch->mode).Seconds(batch->hash_count));
  device.busy_until = batch->expected_end;
  return batch;
}

void Batches::EndRun(ActiveBatch& batch, Time now) {
  Device& device = *batch.device;
  batch.running = false;
  device.busy_until.reset();
  for (const ActiveBatch::Piece& piece : batch.pieces) table_.EndUse(*piece.key, device.form(batch.mode));
  if (!batch.status.ok()) return;
  shortage_counts_[device.index] = 0;
  device.ObserveBatch(batch.pieces.front().route, batch.mode, batch.hash_count, batch.abandoned ? 0 : batch.seconds,
                      now);
}

void Batches::Remove(const ActiveBatch& batch) {
  batches_.remove_if([&](const std::shared_ptr<ActiveBatch>& listed) { return listed.get() == &batch; });
}

void Batches::Requeue(const ActiveBatch& batch, Time now) {
  for (const ActiveBatch::Piece& piece : batch.pieces) jobs_.Push(*piece.job, piece.items, piece.route.purpose, now);
}

void Batches::RetryAfterShortage(const ActiveBatch& batch, Time now) {
  Device& device = *batch.device;
  const double pause = kFirstShortagePause * std::exp2(shortage_counts_[device.index]++);
  device.paused_until = now + FromSeconds(std::min(pause, kLongestShortagePause));
  for (const ActiveBatch::Piece& piece : batch.pieces) {
    const bool has_hope = std::ranges::any_of(devices_, [&](const Device& other) {
      const bool has_key =
          &other == &device || other.ReadyMode(table_.Find(piece.job->groups[piece.group].key), piece.route);
      return has_key && shortage_counts_[other.index] < kMostShortages;
    });
    if (has_hope) {
      jobs_.Push(*piece.job, piece.items, piece.route.purpose, now);
    } else {
      const std::string cause = absl::StrCat(device.info.name, ": ", batch.status.message());
      jobs_.Fail(*piece.job, piece.items, Error(Reason::kOutOfMemory, cause), now);
    }
  }
}

size_t Batches::RunningCount(const Device& device, Priority priority) const {
  return std::ranges::count_if(batches_, [&](const std::shared_ptr<ActiveBatch>& batch) {
    return batch->device == &device && batch->priority == priority && batch->running;
  });
}

}  // namespace rxhash::scheduler
