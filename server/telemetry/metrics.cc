#include "server/telemetry/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <ctime>

#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "server/api/errors.h"
#include "server/base/line_writer.h"
#include "server/base/process.h"

namespace rxhash::server {
namespace {

using prometheus::Labels;
using Counters = prometheus::Family<prometheus::Counter>;
using Gauges = prometheus::Family<prometheus::Gauge>;
using scheduler::Purpose;

constexpr std::array kMethodNames = {
    "Hash",     "HashNonces", "Verify",   "VerifyStream", "PrepareKey", "ReleaseKey", "ListKeys", "GetServerInfo",
    "HttpInfo", "HttpSeed",   "HttpHash", "HttpBatch",    "JsonHash",   "JsonVerify", "CalcPow",  "PoolHash"};
constexpr std::array kModes = {Mode::kLight, Mode::kFast};

struct Histograms {
  prometheus::Histogram& Add(const Labels& labels) { return family.Add(labels, bounds); }

  prometheus::Family<prometheus::Histogram>& family;
  prometheus::Histogram::BucketBoundaries bounds;
};

template <typename Enum>
std::string LabelOf(Enum value) {
  using keys::Name, scheduler::Name;
  return std::string(Name(value));
}

Labels ReasonLabels(v1::ErrorReason reason) { return {{"reason", absl::AsciiStrToLower(ReasonName(reason))}}; }

Labels CallLabels(Method method, absl::StatusCode code) {
  return {{"method", MethodName(method)}, {"code", absl::StatusCodeToString(code)}};
}

const char* BackendLabel(const DeviceInfo& device) { return device.kind == DeviceKind::kGpu ? "cuda" : "cpu"; }

Labels HashLabels(const DeviceInfo& device, const randomx::Algorithm& algorithm, Mode mode) {
  return {{"backend", BackendLabel(device)},
          {"device", device.name},
          {"algorithm", std::string(algorithm.name)},
          {"mode", LabelOf(mode)}};
}

Labels KeyLabels(const DeviceInfo* device, Mode mode) {
  return {{"device", device != nullptr ? device->name : "cpu"}, {"kind", mode == Mode::kFast ? "dataset" : "cache"}};
}

// The CPU's light mode is the host's cache, which has events of its own.
bool IsCpuLight(const DeviceInfo* device, Mode mode) {
  return device != nullptr && device->kind == DeviceKind::kCpu && mode == Mode::kLight;
}

void RaiseTo(prometheus::Counter& counter, double total) { counter.Increment(total - counter.Value()); }

// Every family of series.
struct Families {
  Counters& Counter(const std::string& name, const std::string& help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
  }
  Gauges& Gauge(const std::string& name, const std::string& help) {
    return prometheus::BuildGauge().Name(name).Help(help).Register(registry);
  }
  Histograms Histogram(const std::string& name, const std::string& help, const std::vector<double>& bounds) {
    return {prometheus::BuildHistogram().Name(name).Help(help).Register(registry), bounds};
  }

  prometheus::Registry registry;
  const std::vector<double> seconds = {0.0005, 0.001, 0.002, 0.003, 0.005, 0.01, 0.02, 0.03, 0.05, 0.1,
                                       0.25,   0.5,   1,     2.5,   5,     10,   30,   60,   120};

  Gauges& build_info = Gauge("rxhash_build_info", "Always 1, with the server's version.");
  Gauges& ready = Gauge("rxhash_ready", "1 if the server should be sent work.");
  Gauges& certificate_expiry =
      Gauge("rxhash_certificate_expiry_timestamp_seconds", "Unix time at which the TLS chain expires, or 0.");
  Gauges& start_time = Gauge("process_start_time_seconds", "Unix time of the start.");
  Gauges& resident = Gauge("process_resident_memory_bytes", "Resident host memory.");
  Counters& cpu_time = Counter("process_cpu_seconds_total", "User and system time.");
  Gauges& open_files = Gauge("process_open_fds", "Open file descriptors.");
  Gauges& file_limit = Gauge("process_max_fds", "The limit on open file descriptors.");
  Gauges& huge_pages = Gauge("rxhash_huge_page_bytes", "Host memory in huge pages.");
  Counters& dropped_lines = Counter("rxhash_log_dropped_lines_total", "Lines that standard error did not take.");

  Gauges& connections = Gauge("rxhash_connections", "Open connections.");
  Gauges& connection_limit = Gauge("rxhash_connection_limit", "Connections at which a new one pushes out an idle one.");
  Counters& cuts = Counter("rxhash_connections_cut_total", "Connections that the server closed to keep a limit.");
  Gauges& in_flight = Gauge("rxhash_in_flight_bytes", "Unfinished uploads, streams' requests and unread answers.");
  Gauges& in_flight_limit = Gauge("rxhash_in_flight_limit_bytes", "Bytes in flight at which connections are cut.");

  Counters& requests = Counter("rxhash_requests_total", "Calls that have ended.");
  Histograms request_duration = Histogram("rxhash_request_duration_seconds", "From arrival to answer.", seconds);
  Gauges& open_requests = Gauge("rxhash_open_requests", "Calls in progress.");
  Counters& rejections = Counter("rxhash_rejections_total", "Calls that failed as a whole.");
  Counters& item_errors = Counter("rxhash_item_errors_total", "Items that were malformed or could not be computed.");
  Counters& verdicts = Counter("rxhash_verdicts_total", "Proofs judged.");
  Counters& commitment_rejections = Counter("rxhash_commitment_rejections_total", "Claims rejected without RandomX.");
  Counters& block_candidates = Counter("rxhash_block_candidates_total", "Valid proofs that met the block difficulty.");

  Gauges& queued_hashes = Gauge("rxhash_queued_hashes", "Hashes accepted and not yet answered.");
  Gauges& queued_bytes = Gauge("rxhash_queued_bytes", "Bytes accepted and not yet answered.");
  Gauges& queue_limit_hashes = Gauge("rxhash_queue_limit_hashes", "Queued hashes at which refusals start.");
  Gauges& queue_limit_bytes = Gauge("rxhash_queue_limit_bytes", "Queued bytes at which refusals start.");
  Histograms queue_wait = Histogram("rxhash_queue_wait_seconds", "Until a job's first item went to a device.", seconds);
  Counters& hashes = Counter("rxhash_hashes_total", "Hashes computed, checks included.");
  Counters& light_hashes = Counter("rxhash_light_hashes_total", "Hashes of requests that ran in light mode, by cause.");
  Histograms batch_duration = Histogram("rxhash_batch_duration_seconds", "Of one batch on one worker.", seconds);
  Histograms batch_fill = Histogram("rxhash_batch_fill_ratio", "A batch's size over the device's full batch.",
                                    {0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 1});

  Gauges& keys = Gauge("rxhash_keys", "Keys held or wanted.");
  Histograms build_duration = Histogram("rxhash_key_build_duration_seconds", "Builds that succeeded.",
                                        {0.01, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 20, 40, 80, 160});
  Counters& build_failures = Counter("rxhash_key_build_failures_total", "Builds that failed.");
  Counters& evictions = Counter("rxhash_key_evictions_total", "Caches and datasets freed.");
  Gauges& cache_memory = Gauge("rxhash_cache_memory_bytes", "Held by caches.");
  Gauges& dataset_memory = Gauge("rxhash_dataset_memory_bytes", "Held by datasets.");
  Gauges& key_memory_limit = Gauge("rxhash_key_memory_limit_bytes", "The budget for caches and datasets.");
  Gauges& scratchpad_memory = Gauge("rxhash_scratchpad_memory_bytes", "Held by scratchpads.");

  Gauges& device_info = Gauge("rxhash_device_info", "Always 1, with the device's model.");
  Gauges& healthy = Gauge("rxhash_device_healthy", "1 from passing its known answers until it is taken out.");
  Gauges& workers = Gauge("rxhash_device_workers", "Batches that keep the device busy.");
  Counters& faults = Counter("rxhash_device_faults_total", "Times that the device was taken out.");
  Counters& checks = Counter("rxhash_checks_total", "Hashes of the device that the CPU recomputed.");
  Counters& mismatches = Counter("rxhash_audit_mismatches_total", "Hashes of the device that the CPU found wrong.");
  Counters& stages = Counter("rxhash_gpu_stage_seconds_total", "Time that a GPU spent in each stage of hashing.");
  Counters& key_kernels = Counter("rxhash_gpu_key_kernels_total", "Kernels that a GPU has made for its keys.");
  Counters& kernel_failures = Counter("rxhash_key_kernel_failures_total", "Attempts at a key's kernel that failed.");
  Gauges& gpu_info = Gauge("rxhash_gpu_info", "Always 1, with the card's UUID and PCI address.");
  Gauges& skipped_gpus = Gauge("rxhash_skipped_gpus", "Cards that could not be used at the start.");
};

// Adding a series that exists finds it, so Add serves both to create and to look up.
class PrometheusMetrics final : public Metrics, private Families {
 public:
  explicit PrometheusMetrics(const service::Devices& devices) {
    skipped_gpus.Add({}).Set(static_cast<double>(devices.skipped_gpu_count));
    build_info.Add({{"version", RXHASH_VERSION}}).Set(1);
    start_time.Add({}).Set(absl::ToDoubleSeconds(absl::Now() - absl::UnixEpoch()));
    AddRequestSeries();
    for (const auto& backend : devices.backends) {
      AddDeviceSeries(backend->info());
      if (const auto* gpu = dynamic_cast<const cuda::GpuBackend*>(backend.get())) gpus_[gpu->info().name] = gpu;
    }
  }

  void CountCall(Method method, const absl::Status& status) override {
    if (status.ok()) return successes_[static_cast<size_t>(method)]->Increment();
    const v1::ErrorReason reason = ErrorReasonOf(status);
    requests.Add(CallLabels(method, CodeOf(reason))).Increment();
    if (IsRejection(reason)) rejections.Add(ReasonLabels(reason)).Increment();
  }

  void ObserveDuration(Method method, double duration) override {
    durations_[static_cast<size_t>(method)]->Observe(duration);
  }

  void CountItemError(v1::ErrorReason reason) override { item_errors_.at(reason)->Increment(); }

  void OnBatch(const scheduler::BatchEvent& event) override {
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
    if (const auto gpu = gpus_.find(device.name); gpu != gpus_.end()) {
      totals.stages = gpu->second->stage_seconds();
      totals.key_kernels = gpu->second->key_kernels();
    }
    return totals;
  }

  std::string Scrape(const LiveState& state) override {
    const std::lock_guard lock(scrape_mutex_);
    ready.Add({}).Set(state.ready ? 1 : 0);
    open_requests.Add({}).Set(static_cast<double>(state.open_call_count));
    certificate_expiry.Add({}).Set(static_cast<double>(state.certificate_expiry));
    SetProcess();
    SetPorts(state.ports);
    for (const scheduler::Priority priority : scheduler::kPriorities) {
      SetQueue({{"priority", LabelOf(priority)}}, state.engine.queues[static_cast<size_t>(priority)]);
    }
    for (size_t i = 0; i < state.engine.key_counts.size(); ++i) {
      keys.Add({{"state", LabelOf(static_cast<keys::State>(i))}}).Set(static_cast<double>(state.engine.key_counts[i]));
    }
    for (const scheduler::DeviceSnapshot& device : state.engine.devices) SetDevice(device);
    for (const auto& [name, gpu] : gpus_) {
      SetStages(name, gpu->stage_seconds());
      SetKeyKernels(name, gpu->key_kernels());
    }
    return prometheus::TextSerializer().Serialize(registry.Collect());
  }

 private:
  void AddRequestSeries() {
    std::vector<v1::ErrorReason> reasons;
    for (int number = 1; number <= v1::ErrorReason_MAX; ++number) {
      const v1::ErrorReason reason = reasons.emplace_back(static_cast<v1::ErrorReason>(number));
      if (IsRejection(reason)) rejections.Add(ReasonLabels(reason));
      item_errors_[reason] = &item_errors.Add(ReasonLabels(reason));
    }
    for (size_t i = 0; i < kMethodNames.size(); ++i) {
      const auto method = static_cast<Method>(i);
      durations_[i] = &request_duration.Add({{"method", MethodName(method)}});
      successes_[i] = &requests.Add(CallLabels(method, absl::StatusCode::kOk));
      for (const v1::ErrorReason reason : reasons) requests.Add(CallLabels(method, CodeOf(reason)));
    }
    using enum scheduler::Verdict;
    for (const auto verdict : {kValid, kLowDifficulty, kHashMismatch}) {
      verdicts_[verdict] = &verdicts.Add({{"verdict", LabelOf(verdict)}});
    }
    for (const auto priority : scheduler::kPriorities) queue_wait.Add({{"priority", LabelOf(priority)}});
  }

  void AddDeviceSeries(const DeviceInfo& device) {
    const Labels labels = {{"device", device.name}};
    device_info.Add({{"backend", BackendLabel(device)}, {"device", device.name}, {"model", device.model}}).Set(1);
    if (device.kind == DeviceKind::kGpu) {
      gpu_info.Add({{"device", device.name}, {"uuid", device.uuid}, {"pci_address", device.pci_address}}).Set(1);
      SetKeyKernels(device.name, {});
    }
    workers.Add(labels).Set(static_cast<double>(device.worker_count));
    batch_duration.Add(labels);
    batch_fill.Add(labels);
    mismatches.Add(labels);
    kernel_failures.Add(labels);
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

  void SetProcess() {
    const ProcessMemory memory = MeasureMemory();
    resident.Add({}).Set(static_cast<double>(memory.resident_bytes));
    huge_pages.Add({{"kind", "reserved"}}).Set(static_cast<double>(memory.reserved_huge_bytes));
    huge_pages.Add({{"kind", "transparent"}}).Set(static_cast<double>(memory.transparent_huge_bytes));
    open_files.Add({}).Set(static_cast<double>(OpenDescriptorCount()));
    file_limit.Add({}).Set(static_cast<double>(DescriptorLimit()));
    RaiseTo(cpu_time.Add({}), static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
    RaiseTo(dropped_lines.Add({}), static_cast<double>(LineWriter::StandardError().dropped_count()));
  }

  void SetPorts(const PortsSnapshot& snapshot) {
    constexpr std::array kStageNames = {"receiving", "working", "sending"};
    for (size_t i = 0; i < kStages.size(); ++i) {
      in_flight.Add({{"stage", kStageNames[i]}}).Set(static_cast<double>(snapshot.bytes[i]));
    }
    in_flight_limit.Add({}).Set(static_cast<double>(snapshot.byte_limit));
    for (const PortSnapshot& port : snapshot.ports) {
      connections.Add({{"port", port.name}}).Set(static_cast<double>(port.connection_count));
      connection_limit.Add({{"port", port.name}}).Set(static_cast<double>(port.connection_limit));
      for (size_t i = 0; i < kCutReasons.size(); ++i) {
        RaiseTo(cuts.Add({{"port", port.name}, {"reason", Name(kCutReasons[i])}}),
                static_cast<double>(port.cut_counts[i]));
      }
    }
  }

  void SetQueue(const Labels& labels, const scheduler::QueueSnapshot& queue) {
    queued_hashes.Add(labels).Set(static_cast<double>(queue.hash_count));
    queued_bytes.Add(labels).Set(static_cast<double>(queue.bytes));
    queue_limit_hashes.Add(labels).Set(static_cast<double>(queue.max_hash_count));
    queue_limit_bytes.Add(labels).Set(static_cast<double>(queue.max_bytes));
  }

  void SetDevice(const scheduler::DeviceSnapshot& device) {
    const Labels labels = {{"device", device.info->name}};
    healthy.Add(labels).Set(device.state == scheduler::DeviceState::kHealthy ? 1 : 0);
    cache_memory.Add(labels).Set(static_cast<double>(device.memory.cache_bytes));
    dataset_memory.Add(labels).Set(static_cast<double>(device.memory.dataset_bytes));
    key_memory_limit.Add(labels).Set(static_cast<double>(device.memory.budget_bytes));
    scratchpad_memory.Add(labels).Set(static_cast<double>(device.scratchpad_bytes));
  }

  void SetStages(const std::string& device, const cuda::StageSeconds& times) {
    for (const auto& [stage, total] :
         {std::pair("seed", times.seed), std::pair("fill", times.fill), std::pair("generate", times.generate),
          std::pair("compile", times.compile), std::pair("execute", times.execute),
          std::pair("final_hash", times.final_hash)}) {
      RaiseTo(stages.Add({{"device", device}, {"stage", stage}}), total);
    }
  }

  void SetKeyKernels(const std::string& device, const cuda::KeyKernels& counts) {
    RaiseTo(key_kernels.Add({{"device", device}, {"way", "assembled"}}), static_cast<double>(counts.assembled_count));
    RaiseTo(key_kernels.Add({{"device", device}, {"way", "compiled"}}), static_cast<double>(counts.compiled_count));
    RaiseTo(kernel_failures.Add({{"device", device}}), static_cast<double>(counts.failed_count));
  }

  // The series that change with every call or item, looked up once.
  std::array<prometheus::Counter*, kMethodNames.size()> successes_{};
  std::array<prometheus::Histogram*, kMethodNames.size()> durations_{};
  std::map<v1::ErrorReason, prometheus::Counter*> item_errors_;
  std::map<scheduler::Verdict, prometheus::Counter*> verdicts_;
  prometheus::Counter& commitment_rejections_ = commitment_rejections.Add({});
  prometheus::Counter& block_candidates_ = block_candidates.Add({});

  std::map<std::string, const cuda::GpuBackend*> gpus_;
  std::mutex scrape_mutex_;
};

}  // namespace

const char* MethodName(Method method) { return kMethodNames[static_cast<size_t>(method)]; }

std::unique_ptr<Metrics> Metrics::Create(const service::Devices& devices) {
  return std::make_unique<PrometheusMetrics>(devices);
}

}  // namespace rxhash::server
