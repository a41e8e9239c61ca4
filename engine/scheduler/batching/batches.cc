#include "engine/scheduler/batching/batches.h"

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
  if (device.no_fast_mode()) return *device.no_fast_mode();
  if (dataset.failed()) return ModeReason::kBuildFailed;
  if (dataset.held() || dataset.intent == keys::Intent::kKept) return ModeReason::kDatasetBuilding;
  return dataset.intent == keys::Intent::kNone ? ModeReason::kLowTraffic : ModeReason::kNoMemory;
}

}  // namespace

void ActiveBatch::Run(Worker& worker, const Clock& clock) {
  const StopCheck is_unwanted = [this] {
    return abandoned || interrupted ||
           std::ranges::all_of(parts, [](const RunningItems& part) { return part.job->ended.load(); });
  };
  const Time start = clock.Now();
  try {
    std::vector<BatchItem> items;
    items.reserve(hash_count);
    for (RunningItems& part : parts) {
      part.results.reserve(part.items.size());
      for (const uint32_t i : part.items) items.push_back({part.copy->device_key.get(), part.job->items[i].input});
    }
    hashes.resize(hash_count);
    status = worker.Run({&algorithm(), items, is_unwanted, gives_way}, hashes);
  } catch (const std::bad_alloc&) {
    status = absl::ResourceExhaustedError("host memory ran out");
  }
  seconds = ToSeconds(clock.Now() - start);
  if (absl::IsCancelled(status) && !is_unwanted()) status = absl::InternalError("it gave up a batch unasked");
}

void ActiveBatch::Judge(EngineObserver& observer) {
  if (!status.ok()) return;
  std::vector<BatchEvent::Part> totals;
  auto next = hashes.begin();
  for (RunningItems& part : parts) {
    for (const uint32_t item : part.items) {
      part.results.push_back(ResultOf(part.job->items[item], next++->hash, part.execution));
    }
    auto total = std::ranges::find_if(totals, [&](const BatchEvent::Part& other) {
      return other.purpose == part.route.purpose && other.reason == part.execution.reason;
    });
    if (total == totals.end()) total = totals.insert(total, {part.route.purpose, mode, part.execution.reason});
    total->hash_count += part.items.size();
  }
  const double fill = std::min(1.0, static_cast<double>(hash_count) / device->info.in(mode).full_batch_size);
  observer.OnBatch({device->info, algorithm(), hash_count, seconds, fill, totals});
}

// Gives the reason for a mode, counts what a dataset would have saved, and tells the observer of a new reason.
ModeReason Batches::NoteMode(const Device& device, keys::Key& key, const Route& route, Mode mode, size_t hash_count) {
  if (route.mode) return ModeReason::kRequested;
  if (mode == Mode::kFast) return ModeReason::kDatasetReady;
  keys::Copy& dataset = key[device.fast];
  const ModeReason reason = WhyLight(device, dataset);
  if (route.purpose != Purpose::kSpotCheck) dataset.light_hash_count += hash_count;
  const auto code = static_cast<uint8_t>(reason);
  if (route.purpose == Purpose::kRequest && std::exchange(dataset.reported_reason, code) != code) {
    outbox_.events.emplace_back(
        [id = key.id, &device, reason](EngineObserver& observer) { observer.OnLightMode(id, device.info, reason); });
  }
  return reason;
}

std::shared_ptr<ActiveBatch> Batches::Form(Device& device, Priority priority, const BatchPlan& plan, Time now) {
  const auto batch = batches_.emplace_back(std::make_shared<ActiveBatch>(&device, priority, plan.mode, plan.gives_way));
  for (const auto& [waiting, count] : plan.chosen) {
    KeyQueue& key_queue = *waiting->key_queue;
    keys::Key& key = *table_.Find(key_queue.key);
    keys::Copy& copy = key[device.copy_type(plan.mode)];
    ++copy.user_count;
    key.hash_count += count;
    key.last_used = key_queue.last_served = now;
    if (!waiting->job->start_time) waiting->job->start_time = now;
    queue_.EndTurn(*key_queue.owner);
    const Execution execution = {&device.info, plan.mode, NoteMode(device, key, key_queue.route, plan.mode, count)};
    batch->parts.push_back({waiting->job->shared_from_this(), key_queue.route, execution, &copy, copy.from_cpu_cache,
                            queue_.Take(*waiting, count)});
    batch->hash_count += count;
  }
  ++device.running_counts[Index(priority)];
  device.busy_until = now + FromSeconds(device.speed(batch->algorithm(), batch->mode).Seconds(batch->hash_count));
  return batch;
}

void Batches::EndRun(ActiveBatch& batch, Time now) {
  Device& device = *batch.device;
  batch.running = false;
  --device.running_counts[Index(batch.priority)];
  device.busy_until.reset();
  for (const ActiveBatch::RunningItems& part : batch.parts) --part.copy->user_count;
  if (!batch.status.ok()) return;
  device.shortage_count = 0;
  const double seconds = batch.abandoned ? 0 : batch.seconds;
  device.ObserveBatch(batch.parts.front().route, batch.mode, batch.hash_count, seconds, now);
}

void Batches::Requeue(const ActiveBatch& batch, bool ran_out_of_memory, Time now) {
  Device& device = *batch.device;
  if (ran_out_of_memory) {
    const double pause = kFirstShortagePause * std::exp2(device.shortage_count++);
    device.paused_until = now + FromSeconds(std::min(pause, kLongestShortagePause));
    outbox_.wakes_gpus = true;
  }
  for (const ActiveBatch::RunningItems& part : batch.parts) {
    const auto gives_hope = [&](const Device& other) {
      return other.shortage_count < kMostShortages &&
             (&other == &device || other.ReadyMode(table_.Find(part.key()), part.route));
    };
    if (!ran_out_of_memory || std::ranges::any_of(devices_, gives_hope)) {
      jobs_.Push(*part.job, part.items, part.route.purpose, now);
    } else {
      const std::string cause = absl::StrCat(device.info.name, ": ", batch.status.message());
      jobs_.Fail(*part.job, part.items, Error(Reason::kOutOfMemory, cause));
    }
  }
}

}  // namespace rxhash::scheduler
