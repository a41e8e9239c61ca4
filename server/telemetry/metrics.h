// The Prometheus metrics. docs/reference/metrics.md describes them.
#pragma once

#include "engine/scheduler/types/observer.h"
#include "engine/service/devices.h"
#include "server/net/ports.h"

namespace rxhash::v1 {
enum ErrorReason : int;
}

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
  kCalcPow,
  kPoolHash,
};

const char* MethodName(Method method);

// What a device has done since the start.
struct DeviceTotals {
  uint64_t light_hash_count = 0;
  uint64_t fast_hash_count = 0;
  uint64_t batch_count = 0;
  uint64_t mismatch_count = 0;
  double busy_seconds = 0;
  std::optional<cuda::StageSeconds> stages;
  std::optional<cuda::KeyKernels> key_kernels;
};

// What can only be known at the time of a scrape.
struct LiveState {
  scheduler::EngineSnapshot engine;
  bool ready = false;
  size_t open_call_count = 0;
  PortsSnapshot ports;
  int64_t certificate_expiry = 0;
};

// Counts what the engine and the handlers report. Thread-safe.
class Metrics : public scheduler::EngineObserver {
 public:
  // The back ends must be alive during every later call.
  static std::unique_ptr<Metrics> Create(const service::Devices& devices);

  virtual void CountCall(Method method, const absl::Status& status) = 0;
  virtual void ObserveDuration(Method method, double seconds) = 0;
  virtual void CountItemError(v1::ErrorReason reason) = 0;

  virtual DeviceTotals TotalsOf(const DeviceInfo& device) = 0;

  // In Prometheus's text format.
  virtual std::string Scrape(const LiveState& state) = 0;
};

}  // namespace rxhash::server
