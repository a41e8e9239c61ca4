#include "server/telemetry/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <numeric>

#include "server/config/tokens.h"
#include "server/telemetry/readings.h"

namespace rxhash::server {
namespace {

using prometheus::Labels;
using Counters = prometheus::Family<prometheus::Counter>;
using scheduler::Purpose;

constexpr std::array kMethodNames = {"Hash",       "HashNonces", "Verify",        "VerifyStream", "PrepareKey",
                                     "ReleaseKey", "ListKeys",   "GetServerInfo", "HttpInfo",     "HttpSeed",
                                     "HttpHash",   "HttpBatch",  "JsonHash",      "JsonVerify",   "JsonInfo",
                                     "CalcPow",    "PoolHash"};
constexpr std::array kVerdicts = {scheduler::Verdict::kValid, scheduler::Verdict::kLowDifficulty,
                                  scheduler::Verdict::kHashMismatch};
constexpr std::array kModes = {Mode::kLight, Mode::kFast};

struct Histograms {
  prometheus::Histogram& Add(const Labels& labels) { return family.Add(labels, bounds); }

  prometheus::Family<prometheus::Histogram>& family;
  prometheus::Histogram::BucketBoundaries bounds;
};

template <typename Enum>
std::string LabelOf(Enum value) {
  using keys::Name;  // That of Mode, which lies in another namespace.
  return std::string(Name(value));
}

Labels ReasonLabels(Reason reason) { return {{"reason", LabelOf(reason)}}; }

Labels CallLabels(Method method, absl::StatusCode code) {
  return {{"method", MethodName(method)}, {"code", absl::StatusCodeToString(code)}};
}

Labels HashLabels(const DeviceInfo& device, const randomx::Algorithm& algorithm, Mode mode) {
  return {{"backend", BackendLabel(device)},
          {"device", device.name},
          {"algorithm", std::string(algorithm.name)},
          {"mode", LabelOf(mode)}};
}

Labels KeyLabels(const DeviceInfo* device, Mode mode) {
  return {{"device", device != nullptr ? device->name : "cpu"}, {"kind", mode == Mode::kFast ? "dataset" : "cache"}};
}

// The CPU's light mode is the cache in host memory, which has events of its own.
bool IsCpuLight(const DeviceInfo* device, Mode mode) {
  return device != nullptr && device->kind == DeviceKind::kCpu && mode == Mode::kLight;
}

// The families of series that are counted.
struct Families {
  Counters& Counter(const std::string& name, const std::string& help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
  }
  Histograms Histogram(const std::string& name, const std::string& help, const std::vector<double>& bounds) {
    return {prometheus::BuildHistogram().Name(name).Help(help).Register(registry), bounds};
  }

  prometheus::Registry registry;
  const std::vector<double> seconds = {0.0005, 0.001, 0.002, 0.003, 0.005, 0.01, 0.02, 0.03, 0.05, 0.1,
                                       0.25,   0.5,   1,     2.5,   5,     10,   30,   60,   120};

  Counters& requests = Counter("rxhash_requests_total", "Calls that have ended.");
  Histograms request_duration = Histogram("rxhash_request_duration_seconds", "From arrival to answer.", seconds);
  Counters& rejections = Counter("rxhash_rejections_total", "Calls that failed as a whole.");
  Counters& item_errors = Counter("rxhash_item_errors_total", "Items that were malformed or could not be computed.");
  Counters& verdicts = Counter("rxhash_verdicts_total", "Proofs judged.");
  Counters& commitment_rejections = Counter("rxhash_commitment_rejections_total", "Claims rejected without RandomX.");
  Counters& block_candidates = Counter("rxhash_block_candidates_total", "Valid proofs that met the block difficulty.");

  Counters& client_requests = Counter("rxhash_client_requests_total", "A client's calls that have ended.");
  Counters& client_refusals = Counter("rxhash_client_refusals_total", "A client's calls that failed as a whole.");
  Counters& client_items = Counter("rxhash_client_items_total", "A client's items that have been answered.");
  Counters& client_verdicts = Counter("rxhash_client_verdicts_total", "A client's proofs that have been judged.");

  Histograms queue_wait = Histogram("rxhash_queue_wait_seconds", "Until a job's first item went to a device.", seconds);
  Counters& hashes = Counter("rxhash_hashes_total", "Hashes computed, checks included.");
  Counters& light_hashes = Counter("rxhash_light_hashes_total", "Hashes of requests that ran in light mode, by cause.");
  Histograms batch_duration = Histogram("rxhash_batch_duration_seconds", "Of one batch on one worker.", seconds);
  Histograms batch_fill = Histogram("rxhash_batch_fill_ratio", "A batch's size over the device's full batch.",
                                    {0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 1});

  Histograms build_duration = Histogram("rxhash_key_build_duration_seconds", "Builds that succeeded.",
                                        {0.01, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 20, 40, 80, 160});
  Counters& build_failures = Counter("rxhash_key_build_failures_total", "Builds that failed.");
  Counters& evictions = Counter("rxhash_key_evictions_total", "Caches and datasets freed.");

  Counters& faults = Counter("rxhash_device_faults_total", "Times that the device was taken out.");
  Counters& checks = Counter("rxhash_checks_total", "Hashes of the device that the CPU recomputed.");
  Counters& mismatches = Counter("rxhash_audit_mismatches_total", "Hashes of the device that the CPU found wrong.");
};

// Adding a series that exists finds it, so Add serves both to create and to look up.
class PrometheusMetrics final : public Metrics, private Families {
 public:
  PrometheusMetrics(const service::Devices& devices, ProblemFinder& problems) : problems_(problems) {
    AddClient(kUnnamed);
    AddRequestSeries();
    for (const auto& backend : devices.backends) AddDeviceSeries(backend->info());
  }

  void AddClient(const std::string& client) override {
    client_requests.Add({{"client", client}});
    client_items.Add({{"client", client}});
    for (const auto verdict : kVerdicts) client_verdicts.Add({{"client", client}, {"verdict", LabelOf(verdict)}});
    for (const Reason reason : kReasons) {
      if (IsRejection(reason)) client_refusals.Add({{"client", client}, {"reason", LabelOf(reason)}});
    }
  }

  void CountCall(Method method, const std::string& client, const absl::Status& status) override {
    client_requests.Add({{"client", client}}).Increment();
    if (status.ok()) return successes_[static_cast<size_t>(method)]->Increment();
    const Reason reason = Classify(status);
    requests.Add(CallLabels(method, StatusCodeOf(reason))).Increment();
    if (!IsRejection(reason)) return;
    rejections.Add(ReasonLabels(reason)).Increment();
    client_refusals.Add({{"client", client}, {"reason", LabelOf(reason)}}).Increment();
    problems_.NoteFailure(reason, Clock::Steady().Now());
  }

  void CountItems(const std::string& client, const ItemCounts& counts) override {
    client_items.Add({{"client", client}}).Increment(static_cast<double>(std::reduce(counts.begin(), counts.end())));
    for (const auto verdict : kVerdicts) {
      const auto count = static_cast<double>(counts[static_cast<size_t>(verdict)]);
      if (count > 0) client_verdicts.Add({{"client", client}, {"verdict", LabelOf(verdict)}}).Increment(count);
    }
  }

  void ObserveDuration(Method method, double duration) override {
    durations_[static_cast<size_t>(method)]->Observe(duration);
  }

  void CountItemError(Reason reason) override {
    item_errors_.at(reason)->Increment();
    problems_.NoteFailure(reason, Clock::Steady().Now());
  }

  void OnBatch(const scheduler::BatchEvent& event) override {
    problems_.NoteBatch(event, Clock::Steady().Now());
    const Labels device = {{"device", event.device.name}};
    batch_duration.Add(device).Observe(event.seconds);
    batch_fill.Add(device).Observe(event.fill_ratio);
    for (const auto& part : event.parts) {
      const auto count = static_cast<double>(part.hash_count);
      hashes.Add(HashLabels(event.device, event.algorithm, part.mode)).Increment(count);
      if (part.mode == Mode::kLight && part.purpose == Purpose::kRequest) {
        light_hashes.Add({{"device", event.device.name}, {"reason", LabelOf(part.reason)}}).Increment(count);
      }
    }
  }

  void OnJob(const scheduler::JobEvent& event) override {
    queue_wait.Add({{"priority", LabelOf(event.priority)}}).Observe(event.queue_wait_seconds);
    for (const scheduler::ItemResult& result : event.results) {
      if (!result.status.ok() || result.verdict == scheduler::Verdict::kNone) continue;
      verdicts_.at(result.verdict)->Increment();
      if (!result.has_hash()) commitment_rejections_.Increment();
      if (result.meets_block_difficulty) block_candidates_.Increment();
    }
  }

  void OnCheck(const DeviceInfo& device, Purpose purpose, bool agreed) override {
    checks.Add({{"device", device.name}, {"purpose", LabelOf(purpose)}}).Increment();
    if (!agreed) mismatches.Add({{"device", device.name}}).Increment();
  }

  void OnDeviceFailed(const DeviceInfo& device, scheduler::Fault fault, const absl::Status& /*cause*/) override {
    faults.Add({{"device", device.name}, {"fault", LabelOf(fault)}}).Increment();
  }

  void OnBuild(const keys::BuildEvent& event) override {
    if (IsCpuLight(event.device, event.mode) || absl::IsCancelled(event.status)) return;
    const Labels labels = KeyLabels(event.device, event.mode);
    event.status.ok() ? build_duration.Add(labels).Observe(event.seconds) : build_failures.Add(labels).Increment();
  }

  void OnEviction(const keys::EvictionEvent& event) override {
    if (!IsCpuLight(event.device, event.mode)) evictions.Add(KeyLabels(event.device, event.mode)).Increment();
  }

  DeviceTotals TotalsOf(const DeviceInfo& device) override {
    const Labels labels = {{"device", device.name}};
    const auto batches = batch_duration.Add(labels).Collect().histogram;
    DeviceTotals totals{.batch_count = batches.sample_count,
                        .mismatch_count = static_cast<uint64_t>(mismatches.Add(labels).Value()),
                        .busy_seconds = batches.sample_sum};
    for (const randomx::Algorithm& algorithm : randomx::Algorithms()) {
      totals.light_hash_count += static_cast<uint64_t>(hashes.Add(HashLabels(device, algorithm, Mode::kLight)).Value());
      totals.fast_hash_count += static_cast<uint64_t>(hashes.Add(HashLabels(device, algorithm, Mode::kFast)).Value());
    }
    return totals;
  }

  std::vector<prometheus::MetricFamily> Collect() const override { return registry.Collect(); }

  std::string Scrape(const LiveState& state) override {
    std::vector<prometheus::MetricFamily> families = TakeReadings(state);
    std::ranges::move(Collect(), std::back_inserter(families));
    return prometheus::TextSerializer().Serialize(families);
  }

 private:
  void AddRequestSeries() {
    for (const Reason reason : kReasons) {
      if (IsRejection(reason)) rejections.Add(ReasonLabels(reason));
      item_errors_[reason] = &item_errors.Add(ReasonLabels(reason));
    }
    for (size_t i = 0; i < kMethodNames.size(); ++i) {
      const auto method = static_cast<Method>(i);
      durations_[i] = &request_duration.Add({{"method", MethodName(method)}});
      successes_[i] = &requests.Add(CallLabels(method, absl::StatusCode::kOk));
      for (const Reason reason : kReasons) requests.Add(CallLabels(method, StatusCodeOf(reason)));
    }
    for (const auto verdict : kVerdicts) {
      verdicts_[verdict] = &verdicts.Add({{"verdict", LabelOf(verdict)}});
    }
    for (const auto priority : scheduler::kPriorities) queue_wait.Add({{"priority", LabelOf(priority)}});
  }

  void AddDeviceSeries(const DeviceInfo& device) {
    const Labels labels = {{"device", device.name}};
    batch_duration.Add(labels);
    batch_fill.Add(labels);
    mismatches.Add(labels);
    for (const Mode mode : kModes) {
      for (const randomx::Algorithm& algorithm : randomx::Algorithms()) hashes.Add(HashLabels(device, algorithm, mode));
      build_duration.Add(KeyLabels(&device, mode));
      build_failures.Add(KeyLabels(&device, mode));
      evictions.Add(KeyLabels(&device, mode));
    }
    for (const auto reason : scheduler::kModeReasons) {
      if (reason == scheduler::ModeReason::kDatasetReady) continue;
      light_hashes.Add({{"device", device.name}, {"reason", LabelOf(reason)}});
    }
    for (const auto fault : scheduler::kFaults) faults.Add({{"device", device.name}, {"fault", LabelOf(fault)}});
    for (const auto purpose : {Purpose::kRecheck, Purpose::kSpotCheck}) {
      checks.Add({{"device", device.name}, {"purpose", LabelOf(purpose)}});
    }
  }

  ProblemFinder& problems_;

  // The series that change with every call or item, looked up once.
  std::array<prometheus::Counter*, kMethodNames.size()> successes_{};
  std::array<prometheus::Histogram*, kMethodNames.size()> durations_{};
  std::map<Reason, prometheus::Counter*> item_errors_;
  std::map<scheduler::Verdict, prometheus::Counter*> verdicts_;
  prometheus::Counter& commitment_rejections_ = commitment_rejections.Add({});
  prometheus::Counter& block_candidates_ = block_candidates.Add({});
};

}  // namespace

const char* MethodName(Method method) { return kMethodNames[static_cast<size_t>(method)]; }

std::unique_ptr<Metrics> Metrics::Create(const service::Devices& devices, ProblemFinder& problems) {
  return std::make_unique<PrometheusMetrics>(devices, problems);
}

}  // namespace rxhash::server
