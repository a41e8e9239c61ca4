// The engine's workers: each takes a batch, runs it, and takes the next.
#include <algorithm>

#include "engine/scheduler/core.h"

namespace rxhash::scheduler {
namespace {

// Niceness is not enough: when every core is busy, Linux lets a thread that wakes wait out another's time slice, which
// is about as long as a hash. So for this long after a share, bulk work gives way to waiting threads as it goes.
constexpr Duration kGiveWayTime = std::chrono::minutes(1);

}  // namespace

void Core::Work(Device& device, Priority lane, Worker& worker) {
  const bool is_background = device.is_cpu() && lane == Priority::kBulk;
  SetUpThread(is_background     ? "rx-bulk"
              : device.is_cpu() ? "rx-interactive"
                                : "rx-gpu",
              is_background ? options_.bulk_niceness : 0);
  while (const std::shared_ptr<ActiveBatch> batch = NextBatch(device, lane)) {
    Run(*batch, worker);
    {
      const Section section(*this);
      EndRun(*batch);
    }
    // A GPU's thread goes straight back to feeding it, unless it must first learn that the device has failed.
    if (device.is_cpu() || !batch->status.ok()) {
      Settle(*batch);
    } else {
      executor_.Post([this, batch] { Settle(*batch); });
    }
  }
}

std::shared_ptr<ActiveBatch> Core::NextBatch(Device& device, Priority lane) {
  Section section(*this);
  while (!stopping_) {
    const Time now = clock_.Now();
    const Choice choice =
        device.is_cpu() ? batcher_.ForCpu(device, lane, store_->build_count(), now) : batcher_.ForGpu(device, now);
    if (choice.picks.empty()) {
      clock_.WaitUntil(device.lane(lane).wake, section.lock, choice.retry);
    } else if (std::shared_ptr<ActiveBatch> batch = FormBatch(device, choice.picks, now)) {
      batch->lane = lane;
      if (lane == Priority::kInteractive && batch->pieces.front().route.purpose == Purpose::kRequest)
        device.gives_way_until = now + kGiveWayTime;
      batch->gives_way = device.is_cpu() && lane == Priority::kBulk && now < device.gives_way_until;
      ++device.lane(lane).running;
      device.batches.push_back(batch.get());
      has_free_cpu_ |= device.is_cpu();
      return batch;
    }
  }
  return nullptr;
}

// Takes the picks from the queue, but for those whose key has just been evicted. Null if that leaves none.
std::shared_ptr<ActiveBatch> Core::FormBatch(Device& device, std::span<const Pick> picks, Time now) {
  auto batch = std::make_shared<ActiveBatch>();
  batch->device = &device;
  for (const Pick& pick : picks) {
    KeyWork& key = *pick.task->flow->key;
    const Route route = pick.task->flow->route;
    const keys::Form form = device.form(pick.mode);
    keys::KeyStore::Lease lease = store_->Acquire(key.id, form, pick.count);
    if (lease == nullptr) {
      key.view[form.index()] = {};
      queue_.MarkChanged(key);
      continue;
    }
    KeyWork::OnDevice& on = key.on[device.index];
    const ModeReason reason = route.mode                 ? ModeReason::kRequested
                              : pick.mode == Mode::kFast ? ModeReason::kDatasetReady
                                                         : on.light_reason;
    if (pick.mode == Mode::kLight && !route.mode) {
      on.light_hash_count += pick.count;
      if (route.purpose == Purpose::kRequest && std::exchange(on.reported_reason, reason) != reason) {
        events_.emplace_back([this, id = key.id, &device, reason] { observer_.OnLightMode(id, device.info, reason); });
      }
    }
    key.running[form.index()] += pick.count;
    JobState& job = *pick.task->job;
    if (!job.start_time) job.start_time = now;
    const uint32_t group = pick.task->group;
    batch->pieces.push_back({job.shared_from_this(), group, queue_.Take(*pick.task, pick.count, now), &key, route,
                             Execution{&device.info, pick.mode, reason}, std::move(lease)});
    batch->hash_count += pick.count;
    batch->mode = std::min(batch->mode, pick.mode);
  }
  if (batch->pieces.empty()) return nullptr;
  std::ranges::sort(batch->pieces, {},
                    [](const ActiveBatch::Piece& piece) { return std::pair(piece.lease.get(), piece.job->id); });
  const Speed& speed = device.speed(*batch->pieces.front().route.algorithm, batch->mode);
  batch->expected_end = now + FromSeconds(speed.Seconds(batch->hash_count));
  return batch;
}

void Core::Run(ActiveBatch& batch, Worker& worker) {
  std::vector<WorkItem> items;
  items.reserve(batch.hash_count);
  for (const ActiveBatch::Piece& piece : batch.pieces) {
    for (const uint32_t index : piece.items) {
      const Item& item = piece.job->items[index];
      items.push_back({piece.lease.get(), item.input});
    }
  }
  const StopCheck is_unwanted = [&batch] {
    return batch.abandoned ||
           std::ranges::all_of(batch.pieces, [](const auto& piece) { return piece.job->ended.load(); });
  };
  batch.results.resize(items.size());
  const Time start = clock_.Now();
  batch.status = worker.Run({batch.pieces.front().route.algorithm, items, is_unwanted, batch.gives_way}, batch.results);
  batch.seconds = ToSeconds(clock_.Now() - start);
  if (absl::IsCancelled(batch.status) && !is_unwanted())
    batch.status = absl::InternalError("it gave up a batch unasked");
  for (ActiveBatch::Piece& piece : batch.pieces) piece.lease.reset();
}

// What the device's next batch depends on.
void Core::EndRun(ActiveBatch& batch) {
  Device& device = *batch.device;
  const Time now = clock_.Now();
  batch.running = false;
  --device.lane(batch.lane).running;
  device.idle_since = now;
  has_free_cpu_ |= device.is_cpu() && batch.lane == Priority::kInteractive;
  if (!batch.status.ok()) return;
  device.shortage_count = 0;
  device.CountHashes(batch.hash_count, now);
  const Route& route = batch.pieces.front().route;
  // A device's first batch pays for things that later ones do not.
  if (route.purpose != Purpose::kSelfTest)
    device.speed(*route.algorithm, batch.mode).Observe(batch.hash_count, batch.seconds);
  // The clients of the bulk jobs that end here are likely to send more at once. A nonce range needs no waiting for.
  device.all_jobs_returned = false;
  device.awaited_jobs = std::ranges::count_if(batch.pieces, [](const ActiveBatch::Piece& piece) {
    const JobState& job = *piece.job;
    return job.priority == Priority::kBulk && !job.is_search && !job.ended && job.tasks.empty();
  });
}

// A worker that finds a batch wakes the next in its lane.
void Core::WakeWorkers() {
  const bool has_new_work = std::exchange(has_new_work_, false);
  if (!std::exchange(has_free_cpu_, false) && !has_new_work) return;
  for (Device& device : devices_) {
    for (const Priority priority : kPriorities) {
      if (!queue_.turns(priority).empty() && (device.is_cpu() || has_new_work)) device.lane(priority).wake.notify_one();
    }
  }
}

}  // namespace rxhash::scheduler
