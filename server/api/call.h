// What every protocol has in common once it has read a request, and knows nothing of any one of them. A protocol makes
// a Call (here), which admits the caller, takes its items to the request core and counts what becomes of them. gRPC and
// JSON speak the proto's messages, which methods.h turns into the core's items and back. A protocol with messages of
// its own uses the Call directly, as server/pool does. context.h has what all calls share, and info.h describes it.
#pragma once

#include "server/api/context.h"

namespace rxhash::server {

using service::Done;

// What the protocols of other programs ask for: hashes under one key, with no verdict and no error for each.
struct BareRequest {
  const randomx::Algorithm* algorithm = nullptr;
  std::string key;
  std::vector<std::string> inputs;
};

// Counts as an open call while it lives. A `done` that it is given must keep it alive. Thread-safe once admitted.
class Call {
 public:
  // Without a token that tells it apart, the caller counts as `client` when work is divided fairly.
  Call(Context& context, Method method, std::string peer, std::string client, Time deadline = kNever);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { context_.calls.Remove(); }

  // Takes the values of the headers `authorization` and `x-request-id`, and checks that the token has the method's
  // right. Only a port that has no headers leaves this out.
  absl::Status Admit(std::string_view authorization, std::string_view request_id);

  // The same by the token file as it is now. A stream asks at each message, so it ends when its right is withdrawn.
  absl::Status AdmitAgain() const;

  Context& context() const { return context_; }
  const service::Service& service() const { return *context_.service; }
  const scheduler::JobOptions& job_options() const { return job_options_; }

  // As Request::Submit. It counts the items for the client, and logs those that fail.
  absl::StatusOr<scheduler::Handle> Submit(const service::Request& request, const scheduler::JobOptions& options,
                                           Done<service::Results> done) const;

  // The first item that fails fails them all. The CPU computes the hashes, since the caller judges a miner by them and
  // nothing rechecks them.
  absl::StatusOr<scheduler::Handle> HashBare(const absl::StatusOr<BareRequest>& asked,
                                             Done<std::vector<Hash256>> done) const;

  // For hashes that Submit does not see.
  void CountNonces(size_t count) const { context_.metrics->CountItems(name_, {count}); }

  // Records the outcome. Call it once.
  void Record(const absl::Status& outcome) const;

 private:
  void CountResults(const service::Results& results) const;

  Context& context_;
  const Method method_;
  const std::string peer_;
  const Time start_ = Clock::Steady().Now();
  std::string authorization_;
  std::string request_id_;
  std::string name_ = kUnnamed;
  scheduler::JobOptions job_options_;
};

// For work that may have been refused: `done` gets the refusal too, and so is called once in every case.
template <typename T>
scheduler::Handle OrAnswer(const absl::StatusOr<scheduler::Handle>& work, const Done<T>& done) {
  if (!work.ok()) done(work.status());
  return work.value_or(scheduler::Handle());
}

// A caller's `x-request-id` as it comes back and is logged: its first 128 bytes, with "?" for any but printable ASCII.
std::string RequestId(std::string_view given);

// As the API spells it, such as "QUEUE_FULL".
std::string ApiName(Reason reason);

}  // namespace rxhash::server
