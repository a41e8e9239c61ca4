// What the server tells its operator. Metrics (here) counts the engine's events and the calls as they happen, and a
// scrape adds what readings.h reads off the server's state. problems.h works out what is wrong now.
// docs/reference/metrics.md describes every series.
#pragma once

#include <prometheus/metric_family.h>

#include "engine/service/service.h"
#include "server/net/ports.h"
#include "server/telemetry/problems.h"

namespace rxhash::server {

enum class Method {
  kHash,
  kHashNonces,
  kVerify,
  kVerifyStream,
  kPrepareKey,
  kReleaseKey,
  kListKeys,
  kGetServerInfo,
  kHttpInfo,
  kHttpSeed,
  kHttpHash,
  kHttpBatch,
  kJsonHash,
  kJsonVerify,
  kJsonInfo,
  kCalcPow,
  kPoolHash,
};

const char* MethodName(Method method);

// Whether the server ended the call, and not the caller or its deadline.
inline bool IsRejection(Reason reason) { return reason != Reason::kCancelled && reason != Reason::kDeadlineExceeded; }

inline const char* BackendLabel(const DeviceInfo& device) { return device.kind == DeviceKind::kGpu ? "cuda" : "cpu"; }

// What a device has done since the start.
struct DeviceTotals {
  uint64_t light_hash_count = 0;
  uint64_t fast_hash_count = 0;
  uint64_t batch_count = 0;
  uint64_t mismatch_count = 0;
  double busy_seconds = 0;
};

// Items that have been answered, by scheduler::Verdict. Hashes and failures are kNone.
using ItemCounts = std::array<size_t, 4>;

// What can only be known at the time of a scrape.
struct LiveState {
  const service::Service& service;
  std::chrono::system_clock::time_point start_date;
  bool ready = false;
  size_t open_call_count = 0;
  PortsSnapshot ports;
  int64_t certificate_expiry = 0;
  Reloads reloads;
  std::vector<Problem> problems;
};

// Counts what the engine and the handlers report. Thread-safe.
class Metrics : public scheduler::EngineObserver {
 public:
  // It passes on to `problems`, which must outlive it, what that needs to hear of.
  static std::unique_ptr<Metrics> Create(const service::Devices& devices, ProblemFinder& problems);

  // Starts the series of a name from the token file. Every `client` below is such a name.
  virtual void AddClient(const std::string& client) = 0;

  virtual void CountCall(Method method, const std::string& client, const absl::Status& status) = 0;
  virtual void CountItems(const std::string& client, const ItemCounts& counts) = 0;
  virtual void ObserveDuration(Method method, double seconds) = 0;
  virtual void CountItemError(Reason reason) = 0;

  virtual DeviceTotals TotalsOf(const DeviceInfo& device) = 0;

  // The series that are counted, without the readings.
  virtual std::vector<prometheus::MetricFamily> Collect() const = 0;

  // In Prometheus's text format.
  virtual std::string Scrape(const LiveState& state) = 0;
};

}  // namespace rxhash::server
