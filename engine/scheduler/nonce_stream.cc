#include "engine/scheduler/nonce_stream.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "engine/scheduler/runtime.h"

namespace rxhash::scheduler {
namespace {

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

absl::StatusOr<NonceChunk> ToChunk(uint32_t first_nonce, const JobResult& results) {
  if (!results.ok()) return results.status();
  NonceChunk chunk = {.first_nonce = first_nonce};
  for (const ItemResult& result : *results) {
    if (!result.status.ok()) return result.status;
    if (result.verdict != Verdict::kLowDifficulty) chunk.matches.push_back({first_nonce + chunk.count, result.hash});
    ++chunk.count;
    auto counted = std::ranges::find(chunk.hash_counts, result.execution, &std::pair<Execution, uint32_t>::first);
    if (counted == chunk.hash_counts.end()) counted = chunk.hash_counts.emplace(counted, result.execution, 0);
    ++counted->second;
  }
  return chunk;
}

// The range's state, which its jobs share with its reader. One thread at a time drives it; the others leave their news
// and go. So no lock is held while it calls out, and a reader that calls Next from its callback does not recurse.
class RangeRun : public std::enable_shared_from_this<RangeRun> {
 public:
  RangeRun(const std::shared_ptr<Runtime>& runtime, const NonceRange& range, JobOptions options)
      : runtime_(runtime),
        key_(AsText(range.key)),
        blob_(AsText(range.blob)),
        range_(range),
        options_(std::move(options)) {}

  // Applies `change` under the lock, then does whatever has become possible.
  template <typename Change>
  void Update(Change change) {
    const std::shared_ptr<RangeRun> keep = shared_from_this();
    std::unique_lock lock(mutex_);
    change(*this);
    has_news_ = true;
    if (std::exchange(driving_, true)) return;
    while (std::exchange(has_news_, false)) {
      while (Deliver(lock) || SubmitChunk(lock)) {
      }
    }
    driving_ = false;
  }

  NonceStream::Callback reader;
  absl::Status error;               // Ends the range.
  std::optional<RangeShape> shape;  // Absent until the range has been opened.

 private:
  struct Chunk {
    uint64_t job = 0;
    std::optional<absl::StatusOr<NonceChunk>> result;
  };

  bool SubmitChunk(std::unique_lock<std::mutex>& lock);
  absl::StatusOr<uint64_t> SubmitJob(uint32_t first_nonce, size_t count, Terms terms,
                                     const std::shared_ptr<Chunk>& chunk);
  bool Deliver(std::unique_lock<std::mutex>& lock);

  const std::weak_ptr<Runtime> runtime_;
  const std::string key_;
  const std::string blob_;
  const NonceRange range_;  // Its spans are not used.
  const JobOptions options_;

  std::mutex mutex_;
  bool driving_ = false;
  bool has_news_ = false;
  bool closed_ = false;
  uint64_t submitted_ = 0;
  std::deque<std::shared_ptr<Chunk>> chunks_;
};

absl::StatusOr<uint64_t> RangeRun::SubmitJob(uint32_t first_nonce, size_t count, Terms terms,
                                             const std::shared_ptr<Chunk>& chunk) {
  const std::shared_ptr<Runtime> runtime = runtime_.lock();
  if (runtime == nullptr) return Error(Reason::kShuttingDown, "the server has shut down");
  std::vector<uint8_t> blobs(count * blob_.size());
  std::vector<Item> items(count, {.algorithm = range_.algorithm, .key = AsBytes(key_), .target = range_.target});
  for (size_t i = 0; i < count; ++i) {
    const std::span<uint8_t> blob = std::span(blobs).subspan(i * blob_.size(), blob_.size());
    std::ranges::copy(AsBytes(blob_), blob.begin());
    StoreBytes<uint32_t>(&blob[range_.nonce_offset], first_nonce + i);
    items[i].input = blob;
  }
  return runtime->Submit(items, options_, terms, false,
                         [self = shared_from_this(), chunk, first_nonce](const JobResult& results) {
                           absl::StatusOr<NonceChunk> result = ToChunk(first_nonce, results);
                           self->Update([&](RangeRun&) { chunk->result = std::move(result); });
                         });
}

bool RangeRun::SubmitChunk(std::unique_lock<std::mutex>& lock) {
  if (!shape || !error.ok() || submitted_ == range_.count || chunks_.size() >= shape->chunk_count) return false;
  const size_t count = std::min<uint64_t>(shape->chunk_size, range_.count - submitted_);
  const Terms terms = chunks_.empty() ? Terms::kRangeOwed : Terms::kRangeAhead;
  const auto chunk = std::make_shared<Chunk>();
  lock.unlock();
  const absl::StatusOr<uint64_t> job = SubmitJob(range_.first_nonce + submitted_, count, terms, chunk);
  lock.lock();
  // With chunks still to read, a refusal can wait: it is met again if it lasts.
  if (!job.ok() && terms == Terms::kRangeAhead) return false;
  error.Update(job.status());
  if (job.ok()) {
    chunk->job = *job;
    chunks_.push_back(chunk);
    submitted_ += count;
  }
  return true;
}

// Gives the reader what is next, and lets go of the engine once the range has ended.
bool RangeRun::Deliver(std::unique_lock<std::mutex>& lock) {
  std::optional<absl::StatusOr<NonceChunk>> next;
  if (reader && error.ok() && !chunks_.empty() && chunks_.front()->result) {
    next = std::move(chunks_.front()->result);
    chunks_.pop_front();
    error = next->status();
    if (next->ok() && chunks_.empty() && submitted_ == range_.count) {
      (*next)->last = true;
      error = absl::FailedPreconditionError("the range has ended");
    }
  } else if (reader && !error.ok()) {
    next = error;
  }
  const bool closes = !error.ok() && !std::exchange(closed_, true);
  if (!next && !closes) return false;
  NonceStream::Callback callback = next ? std::exchange(reader, nullptr) : nullptr;
  std::vector<uint64_t> jobs;
  for (; closes && !chunks_.empty(); chunks_.pop_back()) jobs.push_back(chunks_.back()->job);
  lock.unlock();
  const std::shared_ptr<Runtime> runtime = closes ? runtime_.lock() : nullptr;
  for (const uint64_t job : jobs) Handle(runtime, job).Cancel();
  // The callback may own the reader, and so must be destroyed without the lock.
  if (next) std::exchange(callback, nullptr)(*std::move(next));
  if (runtime != nullptr) runtime->Change([this](Scheduler& scheduler, Time) { scheduler.CloseRange(this); });
  lock.lock();
  return true;
}

// The reader's end, whose destruction cancels the range.
class RangeReader final : public NonceStream {
 public:
  explicit RangeReader(std::shared_ptr<RangeRun> run) : run_(std::move(run)) {}
  ~RangeReader() override { Cancel(); }

  void Next(Callback callback) override {
    run_->Update([&](RangeRun& run) { run.reader = std::move(callback); });
  }
  void Cancel() override {
    run_->Update([](RangeRun& run) { run.error.Update(absl::CancelledError("the caller cancelled")); });
  }

 private:
  const std::shared_ptr<RangeRun> run_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<NonceStream>> StartNonceStream(const std::shared_ptr<Runtime>& runtime,
                                                              const NonceRange& range, JobOptions options) {
  if (absl::Status valid = CheckRange(range); !valid.ok()) return valid;
  options.priority = options.priority.value_or(Priority::kBulk);
  const auto run = std::make_shared<RangeRun>(runtime, range, options);
  const auto displace = [weak = std::weak_ptr(run)](const absl::Status& why) {
    if (const auto displaced = weak.lock()) displaced->Update([&](RangeRun& state) { state.error.Update(why); });
  };
  absl::StatusOr<RangeShape> shape;
  runtime->Change([&](Scheduler& scheduler, Time now) {
    shape = scheduler.OpenRange(run.get(), *range.algorithm, range.blob.size(), options, displace, now);
  });
  if (!shape.ok()) return shape.status();
  run->Update([&](RangeRun& state) { state.shape = *shape; });
  return std::make_shared<RangeReader>(run);
}

}  // namespace rxhash::scheduler
