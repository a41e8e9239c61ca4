#include "server/grpc/verify_stream.h"

#include <deque>

namespace rxhash::server {
namespace {

// Roughly what a request and an item take while they wait, beyond their bytes on the wire.
constexpr size_t kRequestOverheadBytes = 1024;
constexpr size_t kItemOverheadBytes = 256;

// What a stream holds of requests whose responses have not been sent.
struct Load {
  size_t item_count = 0;
  size_t bytes = 0;
  size_t interactive_count = 0;  // Among the items.

  void Add(const Load& other) {
    item_count += other.item_count;
    bytes += other.bytes;
    interactive_count += other.interactive_count;
  }
  void Remove(const Load& other) {
    item_count -= other.item_count;
    bytes -= other.bytes;
    interactive_count -= other.interactive_count;
  }
  bool IsUnder(const Load& window) const {
    return item_count < window.item_count && bytes < window.bytes && interactive_count < window.interactive_count;
  }
};

// Enough to keep the devices busy, and little enough that one stream leaves room in the queue for others.
Load WindowOf(const Context& context) {
  const Limits& limits = context.options.limits;
  const auto [interactive, bulk] = context.service->engine().GetSnapshot().queues;
  const auto items = [&](const scheduler::QueueSnapshot& queue) {
    return limits.stream_window_items != 0 ? limits.stream_window_items : queue.max_hash_count / 2;
  };
  return {items(bulk), std::min(4 * limits.request_bytes, bulk.max_bytes / 4), items(interactive)};
}

// Reads while its load is under the window, and writes responses in the order of their requests. A client that does
// not read therefore stops being read.
class VerifyStream final : public RawBidiReactor, public std::enable_shared_from_this<VerifyStream> {
 public:
  VerifyStream(Context& context, grpc::CallbackServerContext& rpc)
      : context_(context), call_(context, Method::kVerifyStream, rpc), window_(WindowOf(context)) {}

  void Start() {
    self_ = shared_from_this();
    absl::Status status = call_.admission();
    if (status.ok()) {
      status = context_.calls.AddStream(this, call_.job_options().client, context_.options.limits.stream_count,
                                        [self = self_](const absl::Status& why) { self->StopReading(why); });
    }
    if (!status.ok()) return StopReading(status);
    const MutexLock lock(mutex_);
    Advance();
  }

 private:
  struct Exchange {
    Load load;
    Time start = Clock::Steady().Now();
    scheduler::Handle job;
    Connection::Hold work;  // Until it is answered.
    std::optional<absl::StatusOr<grpc::ByteBuffer>> response;
  };

  void OnReadDone(bool ok) override {
    if (!ok) return StopReading(absl::OkStatus());
    const size_t bytes = incoming_.Length();
    v1::VerifyStreamRequest request;
    absl::Status status = call_.Decode(incoming_, request);
    status.Update(call_.AdmitAgain());
    if (!status.ok()) return StopReading(status);
    const size_t item_count = request.batch().items_size();
    const auto exchange = std::make_shared<Exchange>();
    const auto options = Routed(call_, request.batch().routing()).value_or(call_.job_options());  // Serve reports it.
    const bool interactive = scheduler::PriorityOf(item_count, options.priority) == scheduler::Priority::kInteractive;
    exchange->load = {item_count, bytes + kRequestOverheadBytes + item_count * kItemOverheadBytes,
                      interactive ? item_count : 0};
    exchange->work = call_.connection().HoldWork(exchange->load.bytes);
    if (!Enqueue(exchange)) return;

    const Done<v1::VerifyResponse> done = [self = self_, exchange,
                                           tag = request.tag()](absl::StatusOr<v1::VerifyResponse> batch) {
      self->Answer(*exchange, tag, std::move(batch));
    };
    exchange->job = OrAnswer(Serve(call_, request.batch(), done), done);
    const MutexLock lock(mutex_);
    reading_ = false;
    Advance();
  }

  bool Enqueue(const std::shared_ptr<Exchange>& exchange) {
    const MutexLock lock(mutex_);
    if (end_) return false;
    exchanges_.push_back(exchange);
    held_.Add(exchange->load);
    return true;
  }

  void Answer(Exchange& exchange, int64_t tag, absl::StatusOr<v1::VerifyResponse> batch) {
    context_.metrics->ObserveDuration(Method::kVerifyStream, ToSeconds(Clock::Steady().Now() - exchange.start));
    v1::VerifyStreamResponse response;
    response.set_tag(tag);
    if (batch.ok()) *response.mutable_batch() = std::move(*batch);
    absl::StatusOr<grpc::ByteBuffer> encoded = call_.Encode(response);
    const MutexLock lock(mutex_);
    if (!batch.ok()) {
      encoded = batch.status();
      if (!end_) end_ = batch.status();
    }
    exchange.response = std::move(encoded);
    exchange.work.reset();
    Advance();
  }

  void OnWriteDone(bool ok) override {
    const MutexLock lock(mutex_);
    held_.Remove(exchanges_.front()->load);
    exchanges_.pop_front();
    writing_ = false;
    broken_ |= !ok;
    Advance();
  }

  void OnCancel() override {
    const MutexLock lock(mutex_);
    broken_ = true;
    Advance();
  }

  // No other reaction runs now or later, so the list and its handles are still.
  void OnDone() override ABSL_NO_THREAD_SAFETY_ANALYSIS {
    context_.calls.RemoveStream(this);
    for (const auto& exchange : exchanges_) exchange->job.Cancel();
    const std::shared_ptr<VerifyStream> last = std::move(self_);
  }

  // The stream ends with `status` once all that it has accepted is answered.
  void StopReading(const absl::Status& status) {
    const MutexLock lock(mutex_);
    if (!end_) end_ = status;
    Advance();
  }

  // Starts whatever can start. gRPC never runs a reaction inside the call that starts it.
  void Advance() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (finished_) return;
    if (!writing_) {
      const auto* response =
          !exchanges_.empty() && exchanges_.front()->response ? &*exchanges_.front()->response : nullptr;
      if (broken_) return End(absl::CancelledError("the client has gone"));
      if (exchanges_.empty() && end_) return End(*end_);
      if (response != nullptr && !response->ok()) return End(response->status());
      if (response != nullptr) {
        writing_ = true;
        StartWrite(&**response);
      }
    }
    // Two requests are allowed whatever their size, so that the second is at hand when the first is done. A server
    // that is short of memory for bytes in flight allows one.
    const bool room = context_.ports.crowded() ? exchanges_.empty() : exchanges_.size() < 2 || held_.IsUnder(window_);
    if (room && !reading_ && !end_ && !broken_) {
      reading_ = true;
      StartRead(&incoming_);
    }
  }

  void End(const absl::Status& status) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    finished_ = true;
    if (!end_) end_ = status;
    Finish(call_.End(status));
  }

  Context& context_;
  RpcCall call_;
  const Load window_;
  std::shared_ptr<VerifyStream> self_;  // From Start until OnDone.
  grpc::ByteBuffer incoming_;

  Mutex mutex_;
  std::deque<std::shared_ptr<Exchange>> exchanges_ ABSL_GUARDED_BY(mutex_);
  Load held_ ABSL_GUARDED_BY(mutex_);
  std::optional<absl::Status> end_ ABSL_GUARDED_BY(mutex_);  // Set once no more requests are taken.
  bool reading_ ABSL_GUARDED_BY(mutex_) = false;
  bool writing_ ABSL_GUARDED_BY(mutex_) = false;
  bool broken_ ABSL_GUARDED_BY(mutex_) = false;
  bool finished_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace

RawBidiReactor* StartVerifyStream(Context& context, grpc::CallbackServerContext& rpc) {
  const auto stream = std::make_shared<VerifyStream>(context, rpc);
  stream->Start();
  return stream.get();
}

}  // namespace rxhash::server
