#include "rxhash/job.h"

#include <deque>
#include <thread>

#include "client/sdk/exchange.h"
#include "client/sdk/ordered_calls.h"
#include "client/sdk/plan.h"
#include "engine/system/status.h"

namespace rxhash::client {
namespace {

// A batch that is not full waits this long for more items. Only a few such are outstanding at once, so that a slow
// source does not use up the calls on small batches.
constexpr std::chrono::milliseconds kLinger{20};
constexpr size_t kMaxShortBatches = 4;

template <typename Request, typename Item, typename Result>
class BatchingJob final : public Job<Request, Item, Result> {
 public:
  BatchingJob(std::shared_ptr<Connection> connection, Request defaults, const Plan& plan)
      : connection_(std::move(connection)),
        defaults_(std::move(defaults)),
        plan_(plan),
        group_(connection_->options().retry_for),
        sender_([this] { RunOrderedCalls(plan_.call_count, [this] { return NextCall(); }); }) {}

  ~BatchingJob() override { Stop(absl::CancelledError()); }

  bool Add(Item item, std::function<void(const Result&)> on_result) override {
    constexpr size_t kFramingBytes = 6;
    const size_t bytes = item.ByteSizeLong() + kFramingBytes;
    if (bytes <= plan_.max_item_bytes) return Append(&item, bytes, std::move(on_result));
    return Then([on_result = std::move(on_result), result = TooLong(item)] { on_result(result); });
  }

  bool Then(std::function<void()> callback) override {
    return Append(nullptr, 0, [callback = std::move(callback)](const Result&) { callback(); });
  }

  absl::Status Finish() override {
    {
      const MutexLock lock(mutex_);
      closed_ = true;
    }
    changed_.notify_all();
    if (sender_.joinable()) sender_.join();
    return group_.status();
  }

  void Cancel() override { Stop(absl::CancelledError("the job was cancelled")); }

 private:
  struct Entry {
    bool has_item;
    std::function<void(const Result&)> callback;
  };

  struct Batch {
    Request request;
    std::vector<Entry> entries;
    size_t bytes = 0;
    bool full = false;
  };

  Result TooLong(const Item& item) const {
    Result result;
    v1::Error& error = *result.mutable_error();
    error.set_reason(v1::ERROR_REASON_INPUT_TOO_LONG);
    if constexpr (requires { item.has_block(); }) {
      if (item.has_block()) error.set_reason(v1::ERROR_REASON_BLOCK_TOO_LONG);
    }
    error.set_message(absl::StrCat("the item has ", item.ByteSizeLong(), " bytes, and the server's requests hold ",
                                   plan_.max_item_bytes));
    return result;
  }

  bool Append(Item* item, size_t bytes, std::function<void(const Result&)> callback) {
    MutexLock lock(mutex_);
    if (!waiting_.empty() && waiting_.back().bytes + bytes > plan_.batch_bytes) {
      waiting_.back().full = true;
      changed_.notify_all();
    }
    while (!stopped_ && waiting_.size() >= 2 && waiting_.back().full) lock.Wait(changed_);
    if (stopped_ || closed_) return false;
    if (waiting_.empty() || waiting_.back().full) waiting_.push_back({.request = defaults_});

    Batch& batch = waiting_.back();
    if (item != nullptr) *batch.request.add_items() = std::move(*item);
    batch.entries.push_back({item != nullptr, std::move(callback)});
    batch.bytes += bytes;
    batch.full = batch.entries.size() == plan_.batch_size;
    if (batch.full || batch.entries.size() == 1) changed_.notify_all();
    return true;
  }

  bool IsDue() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return stopped_ || closed_ || waiting_.front().full; }

  OrderedCall NextCall() {
    MutexLock lock(mutex_);
    while (!stopped_ && !closed_ && waiting_.empty()) lock.Wait(changed_);
    const Time linger_end = std::chrono::steady_clock::now() + kLinger;
    while (!IsDue() && std::chrono::steady_clock::now() < linger_end) lock.Wait(changed_, linger_end);
    while (!IsDue() && short_batches_ >= kMaxShortBatches) lock.Wait(changed_);
    if (stopped_ || waiting_.empty()) return nullptr;
    auto batch = std::make_shared<Batch>(std::move(waiting_.front()));
    waiting_.pop_front();
    changed_.notify_all();
    if (!batch->full) ++short_batches_;

    // The server would take the small batches of a long job for interactive work.
    is_long_ |= batch->full;
    if (is_long_ && batch->request.routing().priority() == v1::PRIORITY_UNSPECIFIED) {
      batch->request.mutable_routing()->set_priority(v1::PRIORITY_BULK);
    }
    return [this, batch] {
      Delivery delivery = Send(*batch);
      const MutexLock sent_lock(mutex_);
      if (!batch->full) --short_batches_;
      changed_.notify_all();
      return delivery;
    };
  }

  Delivery Send(Batch& batch) {
    google::protobuf::RepeatedPtrField<Result> results;
    if (batch.request.items_size() > 0) {
      auto response = ExchangeItems(*connection_, batch.request, group_);
      // The job fails in this batch's turn, so that the answers before it are still delivered.
      if (!response.ok()) return [this, status = response.status()] { Stop(status); };
      results.Swap(response->mutable_results());
    }
    return [this, entries = std::move(batch.entries), results = std::move(results)] {
      auto result = results.begin();
      for (const Entry& entry : entries) {
        if (stopped_) return;
        entry.callback(entry.has_item ? *result++ : Result::default_instance());
      }
    };
  }

  void Stop(const absl::Status& cause) {
    const MutexLock lock(mutex_);
    stopped_ = true;
    group_.Stop(cause);
    changed_.notify_all();
  }

  const std::shared_ptr<Connection> connection_;
  const Request defaults_;
  const Plan plan_;
  CallGroup group_;

  Mutex mutex_;
  std::condition_variable changed_;
  std::deque<Batch> waiting_ ABSL_GUARDED_BY(mutex_);  // Only the last is not full.
  size_t short_batches_ ABSL_GUARDED_BY(mutex_) = 0;
  bool is_long_ ABSL_GUARDED_BY(mutex_) = false;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
  std::atomic<bool> stopped_ = false;

  std::jthread sender_;  // Last, so that it starts after the rest and is joined before it goes.
};

}  // namespace

template <typename Request, typename Item, typename Result>
absl::StatusOr<std::unique_ptr<Job<Request, Item, Result>>> Job<Request, Item, Result>::Start(const Client& client,
                                                                                              Request defaults,
                                                                                              const Pacing& pacing) {
  if (defaults.items_size() > 0) return absl::InvalidArgumentError("a job's defaults must have no items");
  RXHASH_ASSIGN_OR_RETURN(const Plan plan, SurveyAndPlan(client, defaults.routing(), pacing));
  return std::make_unique<BatchingJob<Request, Item, Result>>(Connection::Of(client), std::move(defaults), plan);
}

template class Job<v1::HashRequest, v1::HashItem, v1::HashResult>;
template class Job<v1::VerifyRequest, v1::VerifyItem, v1::VerifyResult>;

}  // namespace rxhash::client
