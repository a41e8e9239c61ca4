// Has servers check the proofs of a run of blocks, with all of a key's blocks on one server.
#pragma once

#include <list>
#include <thread>

#include "client/audit/ledger.h"
#include "client/audit/source.h"
#include "client/sdk/call_group.h"
#include "rxhash/job.h"

namespace rxhash::audit {

struct Servers {
  client::Client all;                // Balances over them.
  std::vector<client::Client> each;  // As Client::EachServer gives them.
  v1::Routing routing;
  client::Pacing pacing;
};

// Empty for a block from before RandomX.
struct Proof {
  absl::Status status;  // If not OK, it could not be computed.
  bool valid = false;
  Hash256 hash{};
  const std::string* device = nullptr;  // Lives as long as the pool.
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
  struct Server {
    client::Client client;
    std::map<std::string, std::string> devices;  // Descriptions by name. Guarded by mutex_.
  };

  // Consecutive blocks under one key.
  struct Run {
    std::vector<Candidate> blocks;  // Constant once the run is queued.
    std::vector<Proof> proofs;      // Of the first blocks.
    size_t delivered_count = 0;
    const Server* taken_by = nullptr;
  };

  bool Queue(std::vector<Candidate> blocks);
  void Serve(const client::Client& client, bool is_last_resort);
  absl::Status Feed(Server& server);
  bool FeedNextRun(Server& server, client::VerifyJob& job);
  void Record(Server& server, Run& run, const v1::VerifyResult& result);
  void Stop(const absl::Status& cause);

  // These need mutex_.
  std::shared_ptr<Run> FirstFreeRun() const;
  void Deliver();
  bool stopped() const { return !jobs_.status().ok(); }

  const Servers& servers_;
  const Notify notify_;
  const OnProof on_proof_;
  std::vector<Candidate> unqueued_;
  client::CallGroup jobs_{{}};

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::shared_ptr<Run>> runs_;  // Those with a block that has not been delivered.
  std::list<Server> known_servers_;
  size_t serving_count_ = 0;

  const client::CallGroup::Member interruption_;
  std::vector<std::jthread> feeders_;  // Last, since they use the rest.
};

}  // namespace rxhash::audit
