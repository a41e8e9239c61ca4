// Client::HashNonces: a range in parts, each a stream that is resumed where it breaks.
#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "client/sdk/connection.h"
#include "client/sdk/ordered_calls.h"
#include "client/sdk/plan.h"
#include "engine/system/status.h"

namespace rxhash::client {
namespace {

constexpr int64_t kNonceLimit = int64_t{1} << 32;

// A search may want only its first few matches, and a GPU answers a small batch much sooner than a full one. So a
// search starts with a twentieth of its calls, and each part that is delivered makes room for three more.
constexpr size_t kFirstCallsDivisor = 20;
constexpr size_t kCallsAddedPerDelivery = 3;

// How many more parts may start. Thread-safe. GCC 12's std::counting_semaphore can lose a wake-up.
class Allowance {
 public:
  explicit Allowance(size_t count) : count_(count) {}

  void Take() {
    MutexLock lock(mutex_);
    while (count_ == 0) lock.Wait(grown_);
    --count_;
  }

  void Give(size_t count) {
    const MutexLock lock(mutex_);
    count_ += count;
    grown_.notify_one();
  }

 private:
  Mutex mutex_;
  std::condition_variable grown_;
  size_t count_ ABSL_GUARDED_BY(mutex_);
};

// Appends to `responses` what was answered, even if the rest then fails.
absl::Status HashPart(Connection& connection, v1::HashNoncesRequest part, CallGroup& group,
                      std::vector<v1::HashNoncesResponse>& responses) {
  const int64_t end = part.first_nonce() + part.nonce_count();
  int64_t next = part.first_nonce();
  CallGroup::Backoff backoff(group);
  while (true) {
    absl::Status status = connection.Stream(part, group, [&](v1::HashNoncesResponse response) {
      if (response.next_nonce() <= next) return;
      next = response.next_nonce();
      responses.push_back(std::move(response));
      group.NoteProgress();
    });
    if (next >= end) return absl::OkStatus();
    if (status.ok()) status = absl::UnavailableError(absl::StrCat("the stream ended before nonce ", next));
    if (!connection.WorthRetrying(status) || !backoff.Pause()) return status;
    part.set_first_nonce(next);
    part.set_nonce_count(end - next);
  }
}

}  // namespace

absl::Status Client::HashNonces(const v1::HashNoncesRequest& request,
                                const std::function<bool(const v1::HashNoncesResponse&)>& on_response,
                                const Pacing& pacing) const {
  if (request.first_nonce() < 0 || request.nonce_count() < 1 ||
      request.nonce_count() > kNonceLimit - request.first_nonce()) {
    return absl::InvalidArgumentError("the nonce range must hold at least one nonce and lie within 0 to 2^32 - 1");
  }
  RXHASH_ASSIGN_OR_RETURN(const Plan plan, SurveyAndPlan(*this, request.routing(), pacing));
  const auto part_size = static_cast<int64_t>(plan.batch_size);

  CallGroup group(connection_->options().retry_for);
  const bool is_search = !request.difficulty().empty() || !request.target().empty();
  Allowance allowance(is_search ? std::max<size_t>(plan.call_count / kFirstCallsDivisor, 1) : kNonceLimit);
  bool satisfied = false;
  const auto run_part = [&](const v1::HashNoncesRequest& part) -> Delivery {
    std::vector<v1::HashNoncesResponse> responses;
    absl::Status status = HashPart(*connection_, part, group, responses);
    return [&, responses = std::move(responses), status = std::move(status)] {
      const absl::Cleanup make_room = [&] { allowance.Give(1 + kCallsAddedPerDelivery); };
      if (!group.status().ok()) return;
      satisfied = !std::ranges::all_of(responses, std::cref(on_response));
      if (satisfied || !status.ok()) group.Stop(satisfied ? absl::CancelledError() : status);
    };
  };

  int64_t done = 0;
  RunOrderedCalls(plan.call_count, [&]() -> OrderedCall {
    if (done < request.nonce_count()) allowance.Take();
    if (done == request.nonce_count() || !group.status().ok()) return nullptr;
    v1::HashNoncesRequest part = request;
    part.set_first_nonce(request.first_nonce() + done);
    part.set_nonce_count(std::min(part_size, request.nonce_count() - done));
    if (request.nonce_count() > part_size && part.routing().priority() == v1::PRIORITY_UNSPECIFIED) {
      part.mutable_routing()->set_priority(v1::PRIORITY_BULK);
    }
    done += part.nonce_count();
    return [&run_part, part = std::move(part)] { return run_part(part); };
  });
  return satisfied ? absl::OkStatus() : group.status();
}

}  // namespace rxhash::client
