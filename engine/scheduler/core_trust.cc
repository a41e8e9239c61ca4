// What becomes of a batch's results: verdicts, rechecks and audits, and the end of a device that fails them.
#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "engine/scheduler/core.h"

namespace rxhash::scheduler {
namespace {

// Audits beyond this many wait for the CPU are skipped, so that they never slow a GPU down.
constexpr size_t kMaxAuditBacklog = 1024;

// After this many batches in a row run out of memory, work that no other device can take fails.
constexpr size_t kMaxShortageCount = 3;
constexpr double kFirstShortagePause = 0.05;
constexpr double kLongestShortagePause = 5.0;

bool IsCheck(Purpose purpose) { return purpose == Purpose::kRecheck || purpose == Purpose::kAudit; }

// Calls visit(piece, item's index in its job, item's index in the batch).
template <typename Visit>
void ForEachItem(const ActiveBatch& batch, Visit visit) {
  size_t position = 0;
  for (const ActiveBatch::Piece& piece : batch.pieces) {
    for (const uint32_t item : piece.items) visit(piece, item, position++);
  }
}

}  // namespace

void Core::Settle(ActiveBatch& batch) {
  Device& device = *batch.device;
  std::vector<Judgement> judgements;
  if (batch.status.ok()) {
    judgements.reserve(batch.hash_count);
    ForEachItem(batch, [&](const ActiveBatch::Piece& piece, uint32_t item, size_t position) {
      judgements.push_back(Judge(piece.job->items[item], batch.results[position].hash));
    });
    ReportBatch(batch);
  }

  Section section(*this);
  section.answers_here = device.is_cpu();
  if (!batch.status.ok() && !absl::IsCancelled(batch.status) && !absl::IsResourceExhausted(batch.status)) {
    TakeOut(device, Fault::kError, batch.status);
  }
  if (batch.abandoned) return;
  Retire(batch);
  if (absl::IsResourceExhausted(batch.status)) RetryBatch(batch);
  if (!batch.status.ok()) return;
  CompareChecks(batch);
  ApplyResults(batch, judgements);
  if (!device.is_cpu()) Audit(batch);
}

// Needs no lock.
void Core::ReportBatch(const ActiveBatch& batch) const {
  std::vector<BatchEvent::Part> parts;
  for (const ActiveBatch::Piece& piece : batch.pieces) {
    auto part = std::ranges::find_if(parts, [&](const BatchEvent::Part& p) {
      return p.purpose == piece.route.purpose && p.mode == piece.execution.mode && p.reason == piece.execution.reason;
    });
    if (part == parts.end())
      part = parts.insert(part, {piece.route.purpose, piece.execution.mode, piece.execution.reason});
    part->hash_count += piece.items.size();
  }
  const DeviceInfo& info = batch.device->info;
  const double fill = std::min(1.0, static_cast<double>(batch.hash_count) / info.in(batch.mode).full_batch_size);
  observer_.OnBatch({info, *batch.pieces.front().route.algorithm, batch.hash_count, batch.seconds, fill, parts});
}

// Takes a batch off the books. Its keys stay until the section ends.
void Core::Retire(ActiveBatch& batch) {
  batch.device->batches.remove(&batch);
  for (const ActiveBatch::Piece& piece : batch.pieces) {
    piece.key->running[batch.device->form(piece.execution.mode).index()] -= piece.items.size();
    queue_.MarkChanged(*piece.key);
  }
}

// After a batch has run out of memory: the device pauses, and the work is tried again wherever it can be.
void Core::RetryBatch(ActiveBatch& batch) {
  Device& device = *batch.device;
  const double pause = std::min(kFirstShortagePause * std::exp2(device.shortage_count++), kLongestShortagePause);
  device.resume_time = clock_.Now() + FromSeconds(pause);
  for (const ActiveBatch::Piece& piece : batch.pieces) {
    const bool has_hope =
        device.shortage_count < kMaxShortageCount ||
        std::ranges::any_of(
            devices_,
            [&](const Device& other) {
              return other.shortage_count < kMaxShortageCount && ReadyMode(other, *piece.key, piece.route);
            });
    if (has_hope) {
      PushItems(*piece.job, piece.items, piece.route.purpose);
    } else {
      FailItems(*piece.job, piece.items,
                Error(Reason::kOutOfMemory, absl::StrCat(device.info.name, ": ", batch.status.message())));
    }
  }
}

// Comes before the results are applied, so that no job ends with other hashes of a GPU that is found out here.
void Core::CompareChecks(const ActiveBatch& batch) {
  ForEachItem(batch, [&](const ActiveBatch::Piece& piece, uint32_t item, size_t position) {
    const Purpose purpose = piece.route.purpose;
    if (!IsCheck(purpose) || piece.job->ended) return;
    const ItemResult& suspect = piece.job->results[item];
    Device& gpu = *std::ranges::find(devices_, suspect.execution.device, [](const Device& d) { return &d.info; });
    const bool agreed = suspect.hash == batch.results[position].hash;
    events_.emplace_back([this, &gpu, purpose, agreed] { observer_.OnCheck(gpu.info, purpose, agreed); });
    if (agreed) return;
    TakeOut(gpu, Fault::kMismatch,
            absl::DataLossError(absl::StrCat("the CPU computed another hash in ",
                                             purpose == Purpose::kAudit ? "an audit" : "a recheck")));
  });
}

void Core::ApplyResults(const ActiveBatch& batch, std::span<const Judgement> judgements) {
  size_t position = 0;
  for (const ActiveBatch::Piece& piece : batch.pieces) {
    JobState& job = *piece.job;
    const bool is_check = IsCheck(piece.route.purpose);
    const bool may_recheck = !batch.device->is_cpu() && !job.is_search;
    std::vector<uint32_t> rechecks;
    for (const uint32_t item : piece.items) {
      const Hash256& hash = batch.results[position].hash;
      const Judgement& judgement = judgements[position++];
      if (job.ended) continue;
      ItemResult& result = job.results[item];
      if (!is_check || result.hash != hash) result.execution = piece.execution;
      result.hash = hash;
      result.verdict = judgement.verdict;
      result.meets_block_difficulty = judgement.meets_block_difficulty;
      result.rechecked = is_check;
      const bool is_rejected =
          judgement.verdict == Verdict::kLowDifficulty || judgement.verdict == Verdict::kHashMismatch;
      if (may_recheck &&
          (is_rejected ? options_.recheck_rejected : judgement.meets_block_difficulty && options_.recheck_blocks)) {
        rechecks.push_back(item);
      } else {
        CloseItem(job, item);
      }
    }
    PushItems(job, rechecks, Purpose::kRecheck);
  }
}

// Has the CPU recompute a random sample of a GPU's batch, as a job that nobody waits for.
void Core::Audit(const ActiveBatch& batch) {
  if (batch.pieces.front().route.purpose != Purpose::kRequest || closed_) return;
  size_t wanted =
      std::min<size_t>(std::ceil(options_.audit_fraction * batch.hash_count), kMaxAuditBacklog - audit_backlog_);
  if (wanted == 0) return;
  std::set<size_t> sample;
  for (size_t last = batch.hash_count - wanted; last < batch.hash_count; ++last) {
    if (!sample.insert(audit_random_() % (last + 1)).second) sample.insert(last);
  }
  std::vector<Item> items;
  std::vector<ItemResult> results;
  ForEachItem(batch, [&](const ActiveBatch::Piece& piece, uint32_t item, size_t position) {
    if (sample.empty() || *sample.begin() != position) return;
    sample.erase(sample.begin());
    if (piece.route.purpose != Purpose::kRequest) return;
    items.push_back({piece.route.algorithm, AsBytes(piece.key->id.bytes), piece.job->items[item].input});
    results.push_back({.hash = batch.results[position].hash, .execution = piece.execution});
  });
  const auto job = std::make_shared<JobState>(items, JobOptions{}, Priority::kBulk);
  job->purpose = Purpose::kAudit;
  job->results = std::move(results);
  audit_backlog_ += items.size();
  Enqueue(job);
}

void Core::TakeOut(Device& device, Fault fault, const absl::Status& cause) {
  if (device.state == DeviceState::kFailed || stopping_) return;
  device.state = DeviceState::kFailed;
  device.fault = cause;
  store_->Retire(device.index);
  events_.emplace_back([this, &device, fault, cause] {
    observer_.OnDeviceFailed(device.info, fault, cause);
    observer_.OnDeviceLost(device.info, cause);
  });
  NoteReadiness();

  while (!device.batches.empty()) {
    ActiveBatch& batch = *device.batches.front();
    batch.abandoned = true;
    Retire(batch);
    for (const ActiveBatch::Piece& piece : batch.pieces) PushItems(*piece.job, piece.items, piece.route.purpose);
  }
  // Nothing that it computed is sent from now on, unless the CPU has confirmed it.
  for (const auto& [id, job] : jobs_) {
    std::vector<uint32_t> doubtful;
    for (uint32_t item = 0; item < job->items.size() && job->purpose == Purpose::kRequest; ++item) {
      ItemResult& result = job->results[item];
      if (job->is_open[item] || result.rechecked || result.execution.device != &device.info) continue;
      result = {};
      job->is_open[item] = true;
      ++job->open_count;
      doubtful.push_back(item);
    }
    PushItems(*job, doubtful, Purpose::kRequest);
  }
  for (auto& [id, key] : queue_.keys()) queue_.MarkChanged(key);
  has_new_work_ = true;
}

void Core::StartSelfTest(Device& device) {
  if (options_.known_answers.empty()) {
    device.state = DeviceState::kHealthy;
    events_.emplace_back([this, &device] { observer_.OnDeviceHealthy(device.info); });
    return;
  }
  std::vector<Item> items;
  items.reserve(options_.known_answers.size());
  for (const KnownAnswer& answer : options_.known_answers) {
    items.push_back({answer.algorithm, AsBytes(answer.key), AsBytes(answer.input)});
  }
  const Mode mode = device.Offers(Mode::kLight) ? Mode::kLight : Mode::kFast;
  const auto job = std::make_shared<JobState>(items, JobOptions{.mode = mode}, Priority::kInteractive);
  job->purpose = Purpose::kSelfTest;
  job->only_device = device.index;
  job->done = [this, &device](const JobResult& results) { EndSelfTest(device, results); };
  ++self_test_count_;
  ++obligation_count_;
  Enqueue(job);
}

void Core::EndSelfTest(Device& device, const JobResult& results) {
  absl::Status status = results.status();
  for (size_t i = 0; status.ok() && i < results->size(); ++i) {
    const KnownAnswer& answer = options_.known_answers[i];
    status = (*results)[i].status;
    if (status.ok() && (*results)[i].hash != answer.hash) {
      status = absl::DataLossError(absl::StrCat("it got a known ", std::string(answer.algorithm->name), " hash wrong"));
    }
  }
  const Section section(*this);
  if (closed_) return;
  if (!status.ok()) TakeOut(device, Fault::kSelfTest, status);
  if (device.state == DeviceState::kChecking) {
    device.state = DeviceState::kHealthy;
    events_.emplace_back([this, &device] { observer_.OnDeviceHealthy(device.info); });
    has_new_work_ = true;
  }
  if (--self_test_count_ > 0) return;
  for (const KnownAnswer& answer : options_.known_answers) {
    const keys::KeyId id(*answer.algorithm, AsBytes(answer.key));
    if (!store_->Describe(id).pinned) store_->Release(id);
  }
  WarmKeys();
}

}  // namespace rxhash::scheduler
