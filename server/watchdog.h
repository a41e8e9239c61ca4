// The thread that keeps the ports within their limits, and notices when the server has stopped serving.
#pragma once

#include <thread>

#include "server/api/context.h"
#include "server/grpc/listener.h"

namespace rxhash::server {

// Thread-safe. `context` and `rpc` must outlive it.
class Watchdog {
 public:
  Watchdog(Context& context, RpcListener& rpc);

  // Tells gRPC's health service the state of this moment. The thread does that several times a second.
  void PublishHealth();

  // Blocks until gRPC has answered a call of the server's own. It says nothing when its threads cannot start.
  absl::Status AwaitFirstAnswer() const;

  // Not OK, with the cause, once only a new process can mend the server. Never blocks.
  absl::Status fatal_fault() const { return fatal_fault_.Get(); }

  // Rises for as long as the thread is not stuck itself.
  uint64_t round_count() const { return round_count_; }

 private:
  void Run(const std::stop_token& stop);
  void CheckStuck(const std::string& what, bool stuck, Duration elapsed, absl::Status& fault);
  void GiveUp(const absl::Status& cause);

  Context& context_;
  RpcListener& rpc_;
  Mutex health_mutex_;                         // Keeps a stale state from being published after a newer one.
  std::map<std::string, Duration> stuck_for_;  // Only the thread uses it.
  SharedValue<absl::Status> fatal_fault_;
  std::atomic<bool> has_answered_ = false;
  std::atomic<uint64_t> round_count_ = 0;
  std::jthread thread_;
};

}  // namespace rxhash::server
