// What the gRPC and HTTP handlers share, and the bookkeeping of one call.
#pragma once

#include <atomic>

#include "engine/scheduler/engine.h"
#include "engine/scheduler/queue/fair_slots.h"
#include "server/config/options.h"
#include "server/net/ports.h"
#include "server/telemetry/metrics.h"

namespace rxhash::server {

// The calls in progress, so that a drain can wait for them. Thread-safe.
class OpenCalls {
 public:
  void Add();
  void Remove();
  size_t count() const;

  // False if some are still open at `deadline`.
  bool WaitUntilNone(Time deadline);

  // Lists a stream, which would otherwise stay open for ever. With `limit` listed, it takes the place of another
  // client's as Slots says, or fails. It also fails once streams are being closed. `close` is called at most once, with
  // no lock held, and possibly after RemoveStream.
  absl::Status AddStream(const void* id, const std::string& client, size_t limit, scheduler::FairSlots::Close close);
  void RemoveStream(const void* id);
  void CloseStreams();

 private:
  mutable std::mutex mutex_;
  std::condition_variable none_;
  size_t count_ = 0;
  bool closing_ = false;
  scheduler::FairSlots streams_;
};

enum class Phase { kStarting, kServing, kDraining, kFailed };

// A status that several threads use.
class SharedStatus {
 public:
  absl::Status Get() const;
  absl::Status Exchange(absl::Status status);

 private:
  mutable std::mutex mutex_;
  absl::Status status_;
};

// Set up before the first call, and alive until after the last.
struct Context {
  explicit Context(Options settings) : options(std::move(settings)), tokens(options.access.token_file) {}

  // Unavailable with the cause unless the server should be sent work.
  absl::Status Readiness() const;

  // Unavailable with the cause if a restart would help.
  absl::Status Liveness() const;

  // Unavailable with the cause if so much is lost for good that the server should exit.
  absl::Status DeviceLoss() const;

  Phase phase() const;

  // Counts and logs an item that was malformed or could not be computed.
  void ReportItemError(const absl::Status& error) const;

  const Options options;
  const Time start = Clock::Steady().Now();
  const std::chrono::system_clock::time_point start_date = std::chrono::system_clock::now();
  std::string backend_reason;
  Tokens tokens;
  Ports ports{options.limits.connection_count, options.limits.InFlightBytes()};
  SharedStatus deafness;  // Not OK while a port is stuck.
  OpenCalls calls;
  std::atomic<bool> draining = false;
  std::atomic<int64_t> certificate_expiry = 0;  // In Unix time. Zero without TLS.
  Port* rpc_port = nullptr;
  Metrics* metrics = nullptr;
  scheduler::Engine* engine = nullptr;
};

// Counts as an open call while it lives.
class Call {
 public:
  Call(Context& context, Method method, std::string peer);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { context_.calls.Remove(); }

  // Checks the caller's token. Call it before any other thread knows the call.
  absl::Status Admit(std::string_view authorization);

  // The client that the scheduler counts the call's work against.
  const std::string& client() const { return client_; }

  // Records the outcome. Call it once.
  void End(const absl::Status& status) const;

 private:
  Context& context_;
  const Method method_;
  const std::string peer_;
  const Time start_ = Clock::Steady().Now();
  std::string client_;
};

}  // namespace rxhash::server
