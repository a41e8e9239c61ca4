#include "engine/scheduler/batching/result_checker.h"

#include <cmath>

#include "absl/strings/str_cat.h"

namespace rxhash::scheduler {
namespace {

// Spot checks beyond this many waiting hashes are skipped, so that they never slow a GPU down.
constexpr size_t kMostWaitingSpotChecks = 1024;

// A cache costs the CPU as much as this many hashes. So of the sampled hashes whose caches it lacks, it spot checks one
// in this many.
constexpr size_t kHashesPerCache = 32;

// A stalled GPU is lost if it has not come back after this many times the stall limit.
constexpr double kStallPatience = 4.0;

bool IsCheck(Purpose purpose) { return purpose == Purpose::kRecheck || purpose == Purpose::kSpotCheck; }

}  // namespace

void ResultChecker::Settle(const ActiveBatch& batch, Time now) {
  // First, so that no job ends with other hashes of a GPU that is found out here.
  for (const ActiveBatch::RunningItems& part : batch.parts) {
    if (IsCheck(part.route.purpose) && !part.job->ended) Compare(part, now);
  }
  for (const ActiveBatch::RunningItems& part : batch.parts) {
    Job& job = *part.job;
    const bool is_check = IsCheck(part.route.purpose);
    std::vector<uint32_t> rechecks;
    for (size_t i = 0; i < part.items.size() && !job.ended; ++i) {
      ItemResult& result = job.results[part.items[i]];
      if (!is_check || result.hash != part.results[i].hash) result = part.results[i];
      result.rechecked = is_check;
      if (!batch.device->is_cpu && NeedsRecheck(part, result)) {
        rechecks.push_back(part.items[i]);
      } else {
        jobs_.Close(job, part.items[i]);
      }
    }
    jobs_.Push(job, rechecks, Purpose::kRecheck, now);
  }
  if (!batch.device->is_cpu) SpotCheck(batch, now);
}

// Whatever the options, no such verdict rests on a cache that only a GPU has built.
bool ResultChecker::NeedsRecheck(const ActiveBatch::RunningItems& part, const ItemResult& result) const {
  const bool is_rejected = result.verdict == Verdict::kLowDifficulty || result.verdict == Verdict::kHashMismatch;
  if (!part.job->gives_verdicts || !(is_rejected || result.meets_block_difficulty)) return false;
  return !part.from_cpu_cache || (is_rejected ? options_.recheck_rejected : options_.recheck_blocks);
}

void ResultChecker::Compare(const ActiveBatch::RunningItems& check, Time now) {
  const Purpose purpose = check.route.purpose;
  for (size_t i = 0; i < check.items.size(); ++i) {
    const ItemResult& suspect = check.job->results[check.items[i]];
    Device& gpu = *std::ranges::find(devices_, suspect.execution.device, [](const Device& one) { return &one.info; });
    const bool agreed = suspect.hash == check.results[i].hash;
    outbox_.events.emplace_back(
        [&gpu, purpose, agreed](EngineObserver& observer) { observer.OnCheck(gpu.info, purpose, agreed); });
    if (agreed) continue;
    const char* name = purpose == Purpose::kSpotCheck ? "a spot check" : "a recheck";
    TakeOut(gpu, Fault::kMismatch, absl::DataLossError(absl::StrCat("the CPU computed another hash in ", name)), now);
  }
}

// Has the CPU compute a random sample of a GPU's batch again, as a job that nobody waits for.
void ResultChecker::SpotCheck(const ActiveBatch& batch, Time now) {
  size_t room = kMostWaitingSpotChecks;
  for (const auto& [id, job] : jobs_.all()) room -= job->route.purpose == Purpose::kSpotCheck ? job->open_count : 0;
  size_t wanted = std::min<size_t>(std::ceil(options_.spot_check_fraction * batch.hash_count), room);
  size_t unseen = batch.hash_count;
  std::vector<Item> items;
  std::vector<ItemResult> suspects;
  for (const ActiveBatch::RunningItems& part : batch.parts) {
    for (size_t i = 0; i < part.items.size() && wanted > 0; ++i) {
      if (random_() % unseen-- >= wanted) continue;  // So each hash has the same chance.
      --wanted;
      const keys::Key* key = table_.Find(part.key());
      const bool has_cache = key != nullptr && key->cpu_cache->held();
      if (part.route.purpose != Purpose::kRequest || (!has_cache && cacheless_sample_count_++ % kHashesPerCache != 0))
        continue;
      items.push_back({part.route.algorithm, AsBytes(part.key().bytes), part.job->items[part.items[i]].input});
      suspects.push_back(part.results[i]);
    }
  }
  const Route route = {.purpose = Purpose::kSpotCheck, .devices = devices_.cpu().bit()};
  if (!items.empty()) AddOwnJob(items, route, Priority::kBulk, now)->results = std::move(suspects);
}

std::shared_ptr<Job> ResultChecker::AddOwnJob(std::span<const Item> items, const Route& route, Priority priority,
                                              Time now) {
  auto job = std::make_shared<Job>(Job::Kind::kOwn, JobOptions{.priority = priority}, items);
  job->CopyItems(items);
  job->route = route;
  job->queue_name = Name(route.purpose);
  jobs_.Add(job, now);
  return job;
}

void ResultChecker::TakeOut(Device& device, Fault fault, const absl::Status& cause, Time now) {
  if (device.health == Health::kLost) return;
  if (device.fault.ok()) out_since_[&device] = now;
  device.fault = cause;
  outbox_.events.emplace_back(
      [&device, fault, cause](EngineObserver& observer) { observer.OnDeviceFailed(device.info, fault, cause); });
  SetHealth(device, fault == Fault::kStall ? Health::kStalled : Health::kLost);

  // Its builds may hang for ever, and must not keep the CPU's caches from being evicted.
  for (const std::shared_ptr<keys::Build>& build : table_.builds()) {
    keys::Copy* cache = build->copies.front()->key->cpu_cache;
    if (build->type->device == device.index) cache->user_count -= std::erase(build->sources, cache);
  }
  for (const std::shared_ptr<ActiveBatch>& batch : batches_.all()) {
    const bool is_doubtful = batch->parts.front().execution.RestsOn(device.info);
    if (is_doubtful && !batch->abandoned.exchange(true)) batches_.Requeue(*batch, false, now);
  }
  for (const auto& [id, job] : jobs_.all()) {
    std::vector<uint32_t> unsent;
    for (uint32_t item = 0; item < job->items.size() && job->takes_room(); ++item) {
      ItemResult& result = job->results[item];
      if (job->is_open[item] || result.rechecked || !result.execution.RestsOn(device.info)) continue;
      result = {};
      job->is_open[item] = true;
      unsent.push_back(item);
    }
    job->open_count += unsent.size();
    jobs_.Push(*job, unsent, Purpose::kRequest, now);
  }
}

void ResultChecker::SetHealth(Device& device, Health health) {
  device.health = health;
  if (health == Health::kHealthy) device.fault = absl::OkStatus();
  const auto is_missing = [](const Device& gpu) { return gpu.info.shares_datasets && !gpu.fault.ok(); };
  for (Device& gpu : devices_)
    gpu.lacks_partner = gpu.info.shares_datasets && std::ranges::any_of(devices_, is_missing);
  outbox_.events.emplace_back([&device, health, cause = device.fault](EngineObserver& observer) {
    if (health == Health::kHealthy) observer.OnDeviceHealthy(device.info);
    if (health == Health::kLost) observer.OnDeviceLost(device.info, cause);
  });
  outbox_.needs_plan = true;
}

void ResultChecker::StartSelfTest(Device& device, Time now) {
  if (options_.known_answers.empty()) return SetHealth(device, Health::kHealthy);
  std::vector<Item> items;
  for (const KnownAnswer& answer : options_.known_answers) {
    items.push_back({answer.algorithm, AsBytes(answer.key), AsBytes(answer.input)});
    keys::Key& key = table_.FindOrAdd({*answer.algorithm, AsBytes(answer.key)}, "", now);
    key.has_work = true;  // So that the table keeps its record, and frees the key after the test.
    key.released = !key.cpu_cache->pinned(now);
  }
  const Route route = {.purpose = Purpose::kSelfTest, .mode = Mode::kLight, .devices = device.bit()};
  self_tests_[&device] = AddOwnJob(items, route, Priority::kInteractive, now);
}

void ResultChecker::ReviewSelfTests(Time now) {
  std::erase_if(self_tests_, [&](const auto& entry) {
    const auto& [device, job] = entry;
    if (!job->ended || device->health >= Health::kStalled) return job->ended.load();
    absl::Status status;
    for (size_t i = 0; i < job->results.size(); ++i) {
      const KnownAnswer& answer = options_.known_answers[i];
      const std::string wrong = absl::StrCat("it got a known ", std::string(answer.algorithm->name), " hash wrong");
      status.Update(job->results[i].status);
      if (job->results[i].hash != answer.hash) status.Update(absl::DataLossError(wrong));
    }
    if (status.ok()) {
      SetHealth(*device, Health::kHealthy);
    } else if (device->health == Health::kRetesting && !absl::IsDataLoss(status)) {
      SetHealth(*device, Health::kStalled);  // The test could not run, and will be tried again.
    } else {
      TakeOut(*device, Fault::kSelfTest, status, now);
    }
    return true;
  });
}

bool ResultChecker::IsLate(const Device& gpu, Time now) const {
  Time due = gpu.busy_until.value_or(kNever);
  for (const std::shared_ptr<keys::Build>& build : table_.builds()) {
    if (build->type->device != gpu.index) continue;
    due = std::min(due, build->start + FromSeconds(gpu.BuildSeconds(build->method, build->type->mode)));
  }
  return due < now - FromSeconds(options_.stall_seconds);
}

void ResultChecker::WatchForStalls(Time now) {
  for (Device& gpu : devices_) {
    if (gpu.is_cpu || gpu.health == Health::kLost) continue;
    if (gpu.health != Health::kStalled) {
      const std::string cause = absl::StrCat("a batch or a key is ", options_.stall_seconds, " s late");
      if (IsLate(gpu, now)) TakeOut(gpu, Fault::kStall, absl::DeadlineExceededError(cause), now);
    } else if (ToSeconds(now - out_since_[&gpu]) > kStallPatience * options_.stall_seconds) {
      SetHealth(gpu, Health::kLost);
    } else if (const keys::MemoryUse use = table_.MemoryOf(gpu.index);
               use.cache_bytes + use.dataset_bytes == 0 && !self_tests_.contains(&gpu)) {
      // All that it was doing has ended, since all its keys have been freed.
      SetHealth(gpu, Health::kRetesting);
      StartSelfTest(gpu, now);
    }
  }
}

absl::Status ResultChecker::CheckRechecks() const {
  const bool has_rechecks =
      options_.recheck_rejected || options_.recheck_blocks || std::ranges::any_of(devices_, &Device::builds_caches);
  return has_rechecks ? devices_.CheckRoute({.devices = devices_.cpu().bit()}) : absl::OkStatus();
}

}  // namespace rxhash::scheduler
