#include "engine/scheduler/trust.h"

#include <cmath>
#include <set>

#include "absl/strings/str_cat.h"

namespace rxhash::scheduler {
namespace {

// Audits beyond this many waiting hashes are skipped, so that they never slow a card down.
constexpr size_t kMostWaitingAudits = 1024;

// A cache costs the host as much as this many hashes. So of the sampled hashes whose caches it lacks, it audits one in
// this many.
constexpr size_t kHashesPerCache = 32;

// A stalled card is lost if it has not come back after this many times the stall limit.
constexpr double kStallPatience = 4.0;

bool IsCheck(Purpose purpose) { return purpose == Purpose::kRecheck || purpose == Purpose::kAudit; }

// Calls visit(piece, item's index in its job, its result).
template <typename Visit>
void ForEachItem(const ActiveBatch& batch, Visit visit) {
  auto result = batch.results.begin();
  for (const ActiveBatch::Piece& piece : batch.pieces) {
    for (const uint32_t item : piece.items) visit(piece, item, *result++);
  }
}

}  // namespace

void Trust::Settle(const ActiveBatch& batch, Time now) {
  // First, so that no job ends with other hashes of a card that is found out here.
  CompareChecks(batch, now);
  std::map<const ActiveBatch::Piece*, std::vector<uint32_t>> rechecks;
  ForEachItem(batch, [&](const ActiveBatch::Piece& piece, uint32_t item, const ItemResult& result) {
    Job& job = *piece.job;
    if (job.ended) return;
    const bool is_check = IsCheck(piece.route.purpose);
    const bool confirms = is_check && job.results[item].hash == result.hash;
    if (!confirms) job.results[item] = result;
    job.results[item].rechecked = is_check;
    if (!batch.device->is_host && NeedsRecheck(piece, result)) {
      rechecks[&piece].push_back(item);
    } else {
      jobs_.Close(job, item, now);
    }
  });
  for (const auto& [piece, items] : rechecks) jobs_.Push(*piece->job, items, Purpose::kRecheck, now);
  if (!batch.device->is_host) Audit(batch, now);
}

// Whatever the options, no such verdict rests on a cache that only a card has built.
bool Trust::NeedsRecheck(const ActiveBatch::Piece& piece, const ItemResult& result) const {
  const bool is_rejected = result.verdict == Verdict::kLowDifficulty || result.verdict == Verdict::kHashMismatch;
  if (!piece.job->gives_verdicts || !(is_rejected || result.meets_block_difficulty)) return false;
  return !piece.from_host_cache || (is_rejected ? options_.recheck_rejected : options_.recheck_blocks);
}

void Trust::CompareChecks(const ActiveBatch& batch, Time now) {
  ForEachItem(batch, [&](const ActiveBatch::Piece& piece, uint32_t item, const ItemResult& result) {
    const Purpose purpose = piece.route.purpose;
    if (!IsCheck(purpose) || piece.job->ended) return;
    const ItemResult& suspect = piece.job->results[item];
    Device& card =
        *std::ranges::find(devices_, suspect.execution.device, [](const Device& device) { return &device.info; });
    const bool agreed = suspect.hash == result.hash;
    outbox_.events.emplace_back(
        [&card, purpose, agreed](Observer& observer) { observer.OnCheck(card.info, purpose, agreed); });
    if (agreed) return;
    const char* check = purpose == Purpose::kAudit ? "an audit" : "a recheck";
    TakeOut(card, Fault::kMismatch, absl::DataLossError(absl::StrCat("the CPU computed another hash in ", check)), now);
  });
}

// Has the host compute a random sample of a card's batch again, as a job that nobody waits for.
void Trust::Audit(const ActiveBatch& batch, Time now) {
  std::erase_if(audits_, [](const std::shared_ptr<Job>& audit) { return audit->ended.load(); });
  size_t room = kMostWaitingAudits;
  for (const std::shared_ptr<Job>& audit : audits_) room -= audit->open_count;
  const size_t wanted = std::min<size_t>(std::ceil(options_.audit_fraction * batch.hash_count), room);
  std::set<size_t> sample;
  for (size_t last = batch.hash_count - wanted; last < batch.hash_count; ++last) {
    if (!sample.insert(random_() % (last + 1)).second) sample.insert(last);
  }
  std::vector<Item> items;
  std::vector<ItemResult> suspects;
  size_t position = 0;
  ForEachItem(batch, [&](const ActiveBatch::Piece& piece, uint32_t item, const ItemResult& result) {
    if (sample.erase(position++) == 0 || piece.route.purpose != Purpose::kRequest) return;
    const keys::KeyId& id = piece.job->groups[piece.group].key;
    const keys::Key* key = table_.Find(id);
    const bool has_cache = key != nullptr && (*key)[table_.host_cache()].held();
    if (!has_cache && cacheless_sample_count_++ % kHashesPerCache != 0) return;
    items.push_back({piece.route.algorithm, AsBytes(id.bytes), piece.job->items[item].input});
    suspects.push_back({.hash = result.hash, .execution = result.execution});
  });
  if (items.empty()) return;
  audits_.push_back(
      AddOwnJob(items, {.purpose = Purpose::kAudit, .devices = devices_.host().bit()}, Priority::kBulk, now));
  audits_.back()->results = std::move(suspects);
}

std::shared_ptr<Job> Trust::AddOwnJob(std::span<const Item> items, const Route& route, Priority priority, Time now) {
  auto job = std::make_shared<Job>(items, route);
  job->priority = priority;
  job->line = Name(route.purpose);
  jobs_.Add(job, now);
  return job;
}

void Trust::TakeOut(Device& device, Fault fault, const absl::Status& cause, Time now) {
  if (device.health == Health::kLost || (device.health == Health::kStalled && fault == Fault::kStall)) return;
  device.health = Health::kStalled;
  device.fault = cause;
  stall_times_.emplace(device.index, now);
  outbox_.events.emplace_back(
      [&device, fault, cause](Observer& observer) { observer.OnDeviceFailed(device.info, fault, cause); });
  if (fault != Fault::kStall) Lose(device);

  table_.LetGoOfCaches(device.index);
  for (const std::shared_ptr<ActiveBatch>& batch : batches_.all()) {
    if (batch->device == &device && !batch->abandoned.exchange(true)) batches_.Requeue(*batch, now);
  }
  RedoUnsent(device, now);
  outbox_.needs_plan = true;
}

void Trust::RedoUnsent(const Device& device, Time now) {
  for (const auto& [id, job] : jobs_.all()) {
    std::vector<uint32_t> doubtful;
    for (uint32_t item = 0; item < job->items.size() && job->ticket; ++item) {
      ItemResult& result = job->results[item];
      if (job->is_open[item] || result.rechecked || result.execution.device != &device.info) continue;
      result = {};
      job->is_open[item] = true;
      ++job->open_count;
      doubtful.push_back(item);
    }
    jobs_.Push(*job, doubtful, Purpose::kRequest, now);
  }
}

void Trust::Admit(Device& device) {
  device.health = Health::kHealthy;
  device.fault = absl::OkStatus();
  stall_times_.erase(device.index);
  outbox_.events.emplace_back([&device](Observer& observer) { observer.OnDeviceHealthy(device.info); });
  outbox_.needs_plan = true;
}

void Trust::Lose(Device& device) {
  device.health = Health::kLost;
  stall_times_.erase(device.index);
  outbox_.events.emplace_back(
      [&device, cause = device.fault](Observer& observer) { observer.OnDeviceLost(device.info, cause); });
  outbox_.needs_plan = true;
}

void Trust::StartSelfTest(Device& device, Time now) {
  if (options_.known_answers.empty()) return Admit(device);
  std::vector<Item> items;
  items.reserve(options_.known_answers.size());
  for (const KnownAnswer& answer : options_.known_answers) {
    items.push_back({answer.algorithm, AsBytes(answer.key), AsBytes(answer.input)});
  }
  const Route route = {.purpose = Purpose::kSelfTest,
                       .mode = device.Offers(Mode::kLight) ? Mode::kLight : Mode::kFast,
                       .devices = device.bit()};
  self_tests_[device.index] = AddOwnJob(items, route, Priority::kInteractive, now);
}

void Trust::ReviewSelfTests(Time now) {
  const size_t ended_count = std::erase_if(self_tests_, [&](const auto& entry) {
    const auto& [index, job] = entry;
    Device& device = devices_[index];
    // One that was ended before its items were has been cut short by the engine's end.
    if (!job->ended || job->open_count > 0 || !device.holds_keys()) return job->ended.load();
    absl::Status status;
    for (size_t i = 0; i < job->results.size(); ++i) {
      const KnownAnswer& answer = options_.known_answers[i];
      status.Update(job->results[i].status);
      if (job->results[i].hash == answer.hash) continue;
      status.Update(
          absl::DataLossError(absl::StrCat("it got a known ", std::string(answer.algorithm->name), " hash wrong")));
    }
    if (status.ok()) {
      Admit(device);
    } else if (device.health == Health::kRetesting && !absl::IsDataLoss(status)) {
      device.health = Health::kStalled;  // The test could not run, and will be tried again.
    } else {
      TakeOut(device, Fault::kSelfTest, status, now);
    }
    return true;
  });
  if (ended_count == 0 || !self_tests_.empty()) return;
  for (const KnownAnswer& answer : options_.known_answers) {
    keys::Key* key = table_.Find({*answer.algorithm, AsBytes(answer.key)});
    if (key != nullptr && !(*key)[table_.host_cache()].pinned(now)) key->released = true;
  }
  outbox_.needs_plan = true;
}

bool Trust::IsLate(const Device& card, Time now) const {
  const Time limit = now - FromSeconds(options_.stall_seconds);
  return card.busy_until.value_or(kNever) < limit ||
         std::ranges::any_of(
             table_.builds(),
             [&](const auto& build) {
               return build->form.device == card.index &&
                      build->start + FromSeconds(card.BuildSeconds(build->way, build->form.mode)) < limit;
             });
}

// Whether everything that a card was doing has ended, and all its keys have been freed.
bool Trust::IsQuiet(const Device& card) const {
  return !card.busy_until && !self_tests_.contains(card.index) &&
         std::ranges::none_of(table_.keys(), [&](const auto& entry) {
           return entry.second[card.form(Mode::kLight)].takes_memory() ||
                  entry.second[card.form(Mode::kFast)].takes_memory();
         });
}

void Trust::WatchForStalls(Time now) {
  for (Device& card : devices_) {
    if (card.is_host || card.health == Health::kLost) continue;
    if (card.holds_keys()) {
      if (!IsLate(card, now)) continue;
      const std::string cause = absl::StrCat("a batch or a key is ", options_.stall_seconds, " s late");
      TakeOut(card, Fault::kStall, absl::DeadlineExceededError(cause), now);
    } else if (ToSeconds(now - stall_times_.at(card.index)) > kStallPatience * options_.stall_seconds) {
      Lose(card);
    } else if (IsQuiet(card)) {
      card.health = Health::kRetesting;
      StartSelfTest(card, now);
    }
  }
}

absl::Status Trust::CheckRechecks() const {
  const bool has_rechecks =
      options_.recheck_rejected || options_.recheck_blocks || std::ranges::any_of(devices_, &Device::builds_caches);
  return has_rechecks ? devices_.CheckInService({.devices = devices_.host().bit()}) : absl::OkStatus();
}

}  // namespace rxhash::scheduler
