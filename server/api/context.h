// What all calls share, and what that says of the server's health.
#pragma once

#include "engine/service/service.h"
#include "server/api/open_calls.h"
#include "server/base/shared_value.h"
#include "server/config/options.h"
#include "server/config/tokens.h"
#include "server/net/ports.h"
#include "server/telemetry/metrics.h"

namespace rxhash::server {

// Set up before the first call, and alive until after the last.
struct Context {
  explicit Context(Options settings) : options(std::move(settings)), tokens(options.access.token_file) {}

  // Unavailable with the cause unless the server should be sent work.
  absl::Status Readiness() const;

  // Unavailable with the cause if a restart would help.
  absl::Status Liveness() const;

  // Unavailable with the cause if so much is lost for good that the server should exit.
  absl::Status DeviceLoss() const;

  // The gravest first.
  std::vector<Problem> Problems() const;

  // For one thread only.
  void NoteReload(ReloadedFile file, const absl::Status& outcome);

  // The metrics, in Prometheus's text format.
  std::string Scrape() const;

  const Options options;
  const Time start = Clock::Steady().Now();
  const std::chrono::system_clock::time_point start_date = std::chrono::system_clock::now();
  Tokens tokens;
  Ports ports{options.limits.connection_count, options.limits.InFlightBytes()};
  SharedValue<absl::Status> stuck_port;  // Not OK while there is one.
  OpenCalls calls;
  std::atomic<bool> draining = false;
  std::atomic<int64_t> certificate_expiry = 0;  // In Unix time. Zero without TLS.
  SharedValue<Reloads> reloads;
  ProblemFinder problem_finder;
  std::unique_ptr<Metrics> metrics;
  std::unique_ptr<service::Service> service;  // Last, since its end answers the calls that are still open.
};

}  // namespace rxhash::server
