#include "engine/library/item_run.h"

#include <deque>

#include "absl/strings/str_cat.h"
#include "engine/library/convert.h"

namespace rxhash::library {
namespace {

// A call's items go to the scheduler as several jobs, so that their copies stay within the queue's limits.
constexpr size_t kJobItems = 1024;
constexpr size_t kJobBytes = 1 << 20;
constexpr Duration kFullQueuePause = std::chrono::milliseconds(5);

// The code of a result that is not known yet.
constexpr rxhash_code kUnanswered = -1;

// Keeps as many of a call's items with the scheduler as its queue holds, and writes the results as they come back.
// Only the caller's thread touches the caller's memory.
class ItemRun {
 public:
  ItemRun(BlockingCall& call, service::Asked asked, const Array<const rxhash_item>& items,
          const Array<rxhash_result>& results)
      : call_(call), asked_(asked), items_(items), results_(results) {
    options_.priority = scheduler::PriorityOf(items.size(), options_.priority);
    options_.paced = true;
  }
  ItemRun(const ItemRun&) = delete;
  ItemRun& operator=(const ItemRun&) = delete;

  ~ItemRun() {
    Guard(nullptr, [this] {
      // The newest first, so that no device starts a job that is about to go.
      for (; !jobs_.empty(); jobs_.pop_back()) jobs_.back().handle.Cancel();
      return absl::OkStatus();
    });
  }

  // Writes the results that are kUnanswered. Gives what left some so, or else the failure of the earliest item.
  absl::Status Run() {
    while (true) {
      absl::Status status = AnswerTheRest();
      for (const OpenJob& job : jobs_) {
        if (job.slot->filled && job.slot->answer->ok()) WriteResults(job);
      }
      if (!WithdrawDoubtfulResults() || !status.ok()) return status.ok() ? first_failure_ : status;
    }
  }

 private:
  struct OpenJob {
    std::vector<size_t> indices;  // Of its items in the caller's array.
    std::shared_ptr<Slot<service::Results>> slot = std::make_shared<Slot<service::Results>>();
    scheduler::Handle handle;
  };

  absl::Status AnswerTheRest() {
    const size_t window = call_.at_start().queues.at(static_cast<size_t>(*options_.priority)).max_hash_count;
    for (next_ = 0; next_ < items_.size();) {
      while (open_count_ >= window) RXHASH_RETURN_IF_ERROR(FinishOldest());
      RXHASH_RETURN_IF_ERROR(SubmitJob());
    }
    while (!jobs_.empty()) RXHASH_RETURN_IF_ERROR(FinishOldest());
    return absl::OkStatus();
  }

  // When a device is taken out, the scheduler does its hashes again in the jobs that are still open. This extends that
  // to the jobs that have ended, and gives whether there were any such hashes.
  bool WithdrawDoubtfulResults() {
    const std::vector<scheduler::DeviceSnapshot> devices = call_.service().engine().GetSnapshot().devices;
    bool found = false;
    for (const scheduler::DeviceSnapshot& device : devices) {
      for (size_t i = 0; device.state == scheduler::DeviceState::kFailed && i < results_.size(); ++i) {
        const rxhash_result result = *results_.Read(i);
        if (!result.has_hash || result.rechecked) continue;
        const Mode mode = result.mode == RXHASH_MODE_FAST ? Mode::kFast : Mode::kLight;
        if (!scheduler::Execution{devices.at(result.device_index).info, mode}.RestsOn(*device.info)) continue;
        results_.Write(i, {.code = kUnanswered});
        found = true;
      }
    }
    return found;
  }

  absl::Status SubmitJob() {
    OpenJob job;
    service::Request request(asked_, call_.service().limits(), /*with_commitments=*/true);
    for (size_t bytes = 0; next_ < items_.size() && job.indices.size() < kJobItems && bytes < kJobBytes; ++next_) {
      RXHASH_RETURN_IF_ERROR(call_.Interruption());
      if (results_.Read(next_)->code != kUnanswered) continue;
      const absl::StatusOr<rxhash_item> given = items_.Read(next_);
      request.Add(given.ok() ? ItemOf(*given, asked_) : given.status());
      job.indices.push_back(next_);
      if (given.ok()) bytes += given->key_size + given->input_size;
    }
    while (true) {
      const auto handle = request.Submit(call_.service().engine(), options_, call_.Filler(job.slot));
      if (ReasonOf(handle.status()) != Reason::kQueueFull) {
        RXHASH_ASSIGN_OR_RETURN(job.handle, handle);
        break;
      }
      RXHASH_RETURN_IF_ERROR(jobs_.empty() ? call_.Await(false, Clock::Steady().Now() + kFullQueuePause)
                                           : FinishOldest());
    }
    open_count_ += job.indices.size();
    jobs_.push_back(std::move(job));
    return absl::OkStatus();
  }

  absl::Status FinishOldest() {
    const OpenJob& job = jobs_.front();
    RXHASH_RETURN_IF_ERROR(call_.Await(job.slot->filled));
    RXHASH_RETURN_IF_ERROR(job.slot->answer->status());
    WriteResults(job);
    open_count_ -= job.indices.size();
    jobs_.pop_front();
    return absl::OkStatus();
  }

  void WriteResults(const OpenJob& job) {
    for (size_t i = 0; i < job.indices.size(); ++i) {
      const service::Result result = job.slot->answer->value()[i];
      const size_t index = job.indices[i];
      results_.Write(index, result.status.ok() ? ResultOf(result, call_.at_start().devices)
                                               : rxhash_result{.code = CodeOf(result.status)});
      if (result.status.ok() || index > first_failed_) continue;
      first_failed_ = index;
      first_failure_ = Error(Classify(result.status), absl::StrCat("item ", index, ": ", result.status.message()));
    }
  }

  BlockingCall& call_;
  const service::Asked asked_;
  const Array<const rxhash_item>& items_;
  const Array<rxhash_result>& results_;
  scheduler::JobOptions options_ = call_.options();

  absl::Status first_failure_;
  size_t first_failed_ = SIZE_MAX;
  size_t next_ = 0;        // The first item that has not been read.
  size_t open_count_ = 0;  // The items of all open jobs.
  std::deque<OpenJob> jobs_;
};

}  // namespace

rxhash_code AnswerItems(service::Asked asked, rxhash_engine* engine, const rxhash_call* options,
                        const rxhash_item* items, size_t count, rxhash_result* results, rxhash_error* error) {
  std::optional<Array<rxhash_result>> out;
  bool has_begun = false;
  const rxhash_code code = Guard(error, [&]() -> absl::Status {
    RXHASH_ASSIGN_OR_RETURN(out, Array<rxhash_result>::Of(results, count));
    // Nothing slow may come before this, since rxhash_close waits only for the calls that have got here.
    return BlockingCall::Run(engine, options, [&](BlockingCall& call) -> absl::Status {
      for (size_t i = 0; i < count; ++i) out->Write(i, {.code = kUnanswered});
      has_begun = true;
      RXHASH_ASSIGN_OR_RETURN(const auto in, Array<const rxhash_item>::Of(items, count));
      return ItemRun(call, asked, in, *out).Run();
    });
  });
  for (size_t i = 0; code != RXHASH_OK && out && i < count; ++i) {
    if (!has_begun || out->Read(i)->code == kUnanswered) out->Write(i, {.code = code});
  }
  return code;
}

}  // namespace rxhash::library
