// A nonce range as a window of jobs that moves on as its reader does.
#include <deque>

#include "absl/strings/str_cat.h"
#include "engine/scheduler/runtime.h"

namespace rxhash::scheduler {
namespace {

// A range's chunk is about this much work in light mode, so that its reader sees progress, within these bounds.
constexpr double kChunkSeconds = 0.25;
constexpr size_t kMinChunkSize = 16;
constexpr size_t kMaxChunkSize = 4096;
constexpr size_t kMaxChunkBytes = size_t{1} << 20;

// A range runs this far ahead of its reader. One of a GPU's batches runs, one waits whole, and one is being read.
constexpr double kCpuSecondsAhead = 2.0;
constexpr double kGpuBatchesAhead = 3.0;
constexpr size_t kMinChunksAhead = 4;
constexpr size_t kMaxChunksAhead = 1024;

// A search may want only its first few matches, and a GPU answers a small batch much sooner than a full one. So a long
// search starts with one chunk, and each chunk that is read makes room for this many more.
constexpr size_t kChunksAddedPerRead = 3;

absl::Status CheckRange(const NonceRange& range) {
  if (range.blob.size() < sizeof(uint32_t) || range.nonce_offset > range.blob.size() - sizeof(uint32_t)) {
    return absl::InvalidArgumentError(absl::StrCat("a 4-byte nonce at offset ", range.nonce_offset,
                                                   " is past the end of a blob of ", range.blob.size(), " bytes"));
  }
  if (range.count == 0 || range.count > (uint64_t{1} << 32) - range.first_nonce) {
    return absl::InvalidArgumentError("the range must have a nonce, and end at or before 2^32");
  }
  return absl::OkStatus();
}

absl::StatusOr<NonceChunk> ToChunk(uint32_t first_nonce, std::span<const ItemResult> results, bool is_last) {
  NonceChunk chunk = {.first_nonce = first_nonce, .last = is_last};
  for (const ItemResult& result : results) {
    RXHASH_RETURN_IF_ERROR(result.status);
    if (result.verdict != Verdict::kLowDifficulty) chunk.matches.push_back({first_nonce + chunk.count, result.hash});
    ++chunk.count;
    auto counted = std::ranges::find(chunk.hash_counts, result.execution, &std::pair<Execution, uint32_t>::first);
    if (counted == chunk.hash_counts.end()) counted = chunk.hash_counts.emplace(counted, result.execution, 0);
    ++counted->second;
  }
  return chunk;
}

// It needs no lock of its own. Only Next changes it, whose calls come one at a time, and all that it shares with other
// threads is in jobs, which the scheduler's lock guards.
class RangeStream final : public NonceStream {
 public:
  // `whole` has been accepted.
  RangeStream(const std::shared_ptr<Runtime>& runtime, const NonceRange& range, std::shared_ptr<const Job> whole)
      : runtime_(runtime), whole_(std::move(whole)), key_(AsText(range.key)), blob_(AsText(range.blob)), range_(range) {
    runtime->Ask([this](const Scheduler& scheduler, Time) { ChooseWindow(scheduler.devices()); });
    const bool is_long_search = range.target.is_given() && range.count > chunks_ahead_ * chunk_size_;
    most_unread_ = is_long_search ? 1 : chunks_ahead_ + 1;
    Fill(*runtime, std::min(most_unread_, chunks_ahead_)).IgnoreError();  // Next meets a refusal again, if it lasts.
  }
  ~RangeStream() override { Cancel(); }

  void Cancel() override { Handle(runtime_, whole_->id).Cancel(); }

  void Next(Callback callback) override {
    const std::shared_ptr<Runtime> runtime = runtime_.lock();
    if (runtime == nullptr) return callback(ShuttingDown());
    const absl::Status refusal = Fill(*runtime, most_unread_);
    most_unread_ = std::min(most_unread_ + kChunksAddedPerRead, chunks_ahead_ + 1);
    if (chunks_.empty()) {
      Cancel();
      return callback(refusal.ok() ? absl::FailedPreconditionError("the range has ended") : refusal);
    }
    const std::shared_ptr<Job> job = chunks_.front();
    chunks_.pop_front();
    const uint32_t first_nonce = range_.first_nonce + read_count_;
    read_count_ += job->items.size();
    // The stream may be gone by the time that this runs.
    auto done = [first_nonce, is_last = read_count_ == range_.count, &results = job->results,
                 whole = Handle(runtime, whole_->id), callback = std::move(callback)](const absl::Status& status) {
      absl::StatusOr<NonceChunk> chunk = status.ok() ? ToChunk(first_nonce, results, is_last) : status;
      if (is_last || !chunk.ok()) whole.Cancel();
      callback(std::move(chunk));
    };
    runtime->Change([&](Scheduler& scheduler, Time) { scheduler.Await(*job, std::move(done)); });
  }

 private:
  void ChooseWindow(const Devices& devices) {
    const std::optional<Mode> mode = whole_->options.mode;
    double light_rate = 0.0;
    double window = 0.0;
    for (const Device& device : devices) {
      if (!device.Takes(whole_->route)) continue;
      const Mode best = mode.value_or(device.best_mode());
      light_rate += device.Rate(*range_.algorithm, mode.value_or(Mode::kLight));
      window += device.is_cpu ? kCpuSecondsAhead * device.Rate(*range_.algorithm, best)
                              : kGpuBatchesAhead * device.info.in(best).full_batch_size;
    }
    chunk_size_ = std::min(std::clamp<size_t>(light_rate * kChunkSeconds, kMinChunkSize, kMaxChunkSize),
                           1 + kMaxChunkBytes / blob_.size());
    chunks_ahead_ = std::clamp<size_t>(1 + window / chunk_size_, kMinChunksAhead, kMaxChunksAhead);
  }

  // Submits chunks until so many are unread, or one is refused.
  absl::Status Fill(Runtime& runtime, size_t chunk_count) {
    JobOptions options = whole_->options;
    options.paced = true;
    while (submitted_count_ < range_.count && chunks_.size() < chunk_count) {
      std::vector<std::string> blobs(std::min<uint64_t>(chunk_size_, range_.count - submitted_count_), blob_);
      std::vector<Item> items;
      for (std::string& blob : blobs) {
        StoreBytes<uint32_t>(&blob[range_.nonce_offset], range_.first_nonce + submitted_count_ + items.size());
        items.push_back({range_.algorithm, AsBytes(key_), AsBytes(blob), range_.target});
      }
      const auto job = std::make_shared<Job>(Job::Kind::kChunk, options, items);
      job->range = whole_;
      job->gives_verdicts = false;
      job->is_owed = chunks_.empty();
      RXHASH_RETURN_IF_ERROR(runtime.Submit(job, items));
      chunks_.push_back(job);
      submitted_count_ += items.size();
    }
    return absl::OkStatus();
  }

  const std::weak_ptr<Runtime> runtime_;
  const std::shared_ptr<const Job> whole_;
  const std::string key_;
  const std::string blob_;
  const NonceRange range_;  // Its spans are not used.
  size_t chunk_size_ = 0;
  size_t chunks_ahead_ = 0;
  size_t most_unread_ = 0;  // With the one that Next is about to give.

  std::deque<std::shared_ptr<Job>> chunks_;  // Submitted and unread.
  uint64_t submitted_count_ = 0;
  uint64_t read_count_ = 0;
};

}  // namespace

absl::StatusOr<std::shared_ptr<NonceStream>> Engine::HashNonces(const NonceRange& range, const JobOptions& options) {
  RXHASH_RETURN_IF_ERROR(CheckRange(range));
  JobOptions own = options;
  own.priority = options.priority.value_or(Priority::kBulk);
  const auto whole = std::make_shared<Job>(Job::Kind::kRange, own);
  RXHASH_RETURN_IF_ERROR(runtime_->Submit(whole));
  return std::make_shared<RangeStream>(runtime_, range, whole);
}

}  // namespace rxhash::scheduler
