// Has servers check the proofs of a run of blocks, with all of a key's blocks on one server.
#pragma once

#include <deque>
#include <map>
#include <thread>

#include "client/audit/checks/blocks.h"
#include "client/audit/sources/source.h"
#include "client/sdk/call_group.h"
#include "engine/system/mutex.h"
#include "rxhash/job.h"

namespace rxhash::audit {

struct Servers {
  client::Client all;                // Balances over them.
  std::vector<client::Client> each;  // As Client::EachServer gives them.
  v1::Routing routing;
  client::Pacing pacing;
};

// Empty for a block that needs no proof.
struct Proof {
  absl::Status status;  // If not OK, it could not be computed.
  bool valid = false;
  Hash256 hash{};
  std::string device;  // That computed it, for people.
};

// A server takes the next key when it has room for more, so a faster one takes more keys. The keys of a server that
// fails go to the others, and when none is left, to whichever answers within the client's patience.
//
// One thread adds and finishes.
class ProofPool {
 public:
  // Called in the order of Add, one call at a time, on any thread. An error stops the pool.
  using OnProof = std::function<absl::Status(const Candidate&, const Proof&)>;

  // Stopping `calls` stops the pool. It and `servers` must outlive the pool.
  ProofPool(const Servers& servers, client::CallGroup& calls, Notify notify, OnProof on_proof);
  ~ProofPool();

  // Blocks while the servers have enough to do. False once the pool has stopped; Finish says why.
  bool Add(Candidate block);

  // Waits until every block has had its call, or the pool has stopped.
  absl::Status Finish();

 private:
  // Consecutive blocks under one key. Only `blocks` may be read without mutex_.
  struct Run {
    std::vector<Candidate> blocks;  // Constant once the run is queued.
    std::vector<Proof> proofs;      // Of the first blocks.
    size_t delivered_count = 0;
    const client::Client* taken_by = nullptr;
  };

  using DeviceNames = std::map<std::string, std::string>;  // A server's descriptions of its devices, by name.

  bool Queue(std::vector<Candidate> blocks);
  void Serve(const client::Client& server);
  absl::Status Feed(const client::Client& server);
  bool FeedNextRun(const client::Client& server, const DeviceNames& devices, client::VerifyJob& job);
  void Stop(const absl::Status& cause);

  std::shared_ptr<Run> FirstFreeRun() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Deliver() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool stopped() const { return !jobs_.status().ok(); }

  const Servers& servers_;
  const Notify notify_;
  const OnProof on_proof_;
  std::vector<Candidate> unqueued_;
  client::CallGroup jobs_{{}};

  Mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::shared_ptr<Run>> runs_ ABSL_GUARDED_BY(mutex_);  // Those with a block that has not been delivered.
  size_t serving_count_ ABSL_GUARDED_BY(mutex_);

  const client::CallGroup::Member interruption_;
  std::vector<std::jthread> feeders_;  // Last, since they use the rest.
};

}  // namespace rxhash::audit
