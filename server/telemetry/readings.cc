#include "server/telemetry/readings.h"

#include <ctime>

#include "server/base/line_writer.h"
#include "server/base/process.h"

namespace rxhash::server {
namespace {

class Readings {
 public:
  using Labels = std::map<std::string, std::string_view>;

  // By Prometheus's convention, a name that ends in "_total" is a counter's.
  void Add(const std::string& name, const Labels& labels, double value, const char* help) {
    auto family = std::ranges::find(families, name, &prometheus::MetricFamily::name);
    const auto type = name.ends_with("_total") ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge;
    if (family == families.end()) family = families.insert(family, {name, help, type});
    prometheus::ClientMetric& series = family->metric.emplace_back();
    for (const auto& [label, text] : labels) series.label.push_back({label, std::string(text)});
    series.counter.value = series.gauge.value = value;
  }

  std::vector<prometheus::MetricFamily> families;
};

void ReadProcess(Readings& out) {
  const ProcessMemory memory = MeasureMemory();
  out.Add("process_resident_memory_bytes", {}, memory.resident_bytes, "Resident host memory.");
  out.Add("process_cpu_seconds_total", {}, static_cast<double>(std::clock()) / CLOCKS_PER_SEC, "User and system time.");
  out.Add("process_open_fds", {}, OpenDescriptorCount(), "Open file descriptors.");
  out.Add("process_max_fds", {}, DescriptorLimit(), "The limit on open file descriptors.");
  for (const auto& [kind, bytes] :
       {std::pair("reserved", memory.reserved_huge_bytes), std::pair("transparent", memory.transparent_huge_bytes)}) {
    out.Add("rxhash_huge_page_bytes", {{"kind", kind}}, bytes, "Host memory in huge pages.");
  }
  out.Add("rxhash_log_dropped_lines_total", {}, LineWriter::StandardError().dropped_count(),
          "Lines that standard error did not take.");
}

void ReadPorts(const PortsSnapshot& snapshot, Readings& out) {
  constexpr std::array kStageNames = {"receiving", "working", "sending"};
  for (size_t i = 0; i < kStages.size(); ++i) {
    out.Add("rxhash_in_flight_bytes", {{"stage", kStageNames[i]}}, snapshot.bytes[i],
            "Unfinished uploads, streams' requests and unread answers.");
  }
  out.Add("rxhash_in_flight_limit_bytes", {}, snapshot.byte_limit, "Bytes in flight at which connections are cut.");
  for (const PortSnapshot& port : snapshot.ports) {
    out.Add("rxhash_connections", {{"port", port.name}}, port.connection_count, "Open connections.");
    out.Add("rxhash_connection_limit", {{"port", port.name}}, port.connection_limit,
            "Connections at which a new one pushes out an idle one.");
    for (size_t i = 0; i < kCutReasons.size(); ++i) {
      out.Add("rxhash_connections_cut_total", {{"port", port.name}, {"reason", Name(kCutReasons[i])}},
              port.cut_counts[i], "Connections that the server closed to keep a limit.");
    }
  }
}

void ReadQueue(const Readings::Labels& labels, const scheduler::QueueSnapshot& queue, Readings& out) {
  out.Add("rxhash_queued_hashes", labels, queue.hash_count, "Hashes accepted and not yet answered.");
  out.Add("rxhash_queued_bytes", labels, queue.bytes, "Bytes accepted and not yet answered.");
  out.Add("rxhash_queue_limit_hashes", labels, queue.max_hash_count, "Queued hashes at which refusals start.");
  out.Add("rxhash_queue_limit_bytes", labels, queue.max_bytes, "Queued bytes at which refusals start.");
}

void ReadDevice(const scheduler::DeviceSnapshot& device, Readings& out) {
  const DeviceInfo& info = *device.info;
  const Readings::Labels labels = {{"device", info.name}};
  out.Add("rxhash_device_info", {{"backend", BackendLabel(info)}, {"device", info.name}, {"model", info.model}}, 1,
          "Always 1, with the device's model.");
  out.Add("rxhash_device_healthy", labels, device.state == scheduler::DeviceState::kHealthy ? 1 : 0,
          "1 from passing its known answers until it is taken out.");
  out.Add("rxhash_device_workers", labels, info.worker_count, "Batches that keep the device busy.");
  out.Add("rxhash_cache_memory_bytes", labels, device.memory.cache_bytes, "Held by caches.");
  out.Add("rxhash_dataset_memory_bytes", labels, device.memory.dataset_bytes, "Held by datasets.");
  out.Add("rxhash_key_memory_limit_bytes", labels, device.memory.budget_bytes, "The budget for caches and datasets.");
  out.Add("rxhash_scratchpad_memory_bytes", labels, device.scratchpad_bytes, "Held by scratchpads.");
}

// `gpu` is null for the CPU, and for a fake.
void ReadGpu(const DeviceInfo& info, const cuda::GpuBackend* gpu, Readings& out) {
  const cuda::KeyKernels kernels = gpu != nullptr ? gpu->key_kernels() : cuda::KeyKernels();
  out.Add("rxhash_key_kernel_failures_total", {{"device", info.name}}, kernels.failed_count,
          "Attempts at a key's kernel that failed.");
  if (info.kind != DeviceKind::kGpu) return;
  out.Add("rxhash_gpu_info", {{"device", info.name}, {"uuid", info.uuid}, {"pci_address", info.pci_address}}, 1,
          "Always 1, with the GPU's UUID and PCI address.");
  for (const auto& [way, count] :
       {std::pair("assembled", kernels.assembled_count), std::pair("compiled", kernels.compiled_count)}) {
    out.Add("rxhash_gpu_key_kernels_total", {{"device", info.name}, {"way", way}}, count,
            "Kernels that a GPU has made for its keys.");
  }
  if (gpu == nullptr) return;
  const cuda::StageSeconds times = gpu->stage_seconds();
  for (const auto& [stage, seconds] :
       {std::pair("seed", times.seed), std::pair("fill", times.fill), std::pair("generate", times.generate),
        std::pair("compile", times.compile), std::pair("execute", times.execute),
        std::pair("final_hash", times.final_hash)}) {
    out.Add("rxhash_gpu_stage_seconds_total", {{"device", info.name}, {"stage", stage}}, seconds,
            "Time that a GPU spent in each stage of hashing.");
  }
}

}  // namespace

std::vector<prometheus::MetricFamily> TakeReadings(const LiveState& state) {
  Readings out;
  out.Add("rxhash_build_info", {{"version", RXHASH_VERSION}}, 1, "Always 1, with the server's version.");
  out.Add("rxhash_ready", {}, state.ready ? 1 : 0, "1 if the server should be sent work.");
  out.Add("rxhash_open_requests", {}, state.open_call_count, "Calls in progress.");
  out.Add("rxhash_skipped_gpus", {}, state.service.skipped_gpu_count(), "GPUs that could not be used at the start.");
  out.Add("rxhash_certificate_expiry_timestamp_seconds", {}, state.certificate_expiry,
          "Unix time at which the TLS chain expires, or 0.");
  out.Add("process_start_time_seconds", {}, ToSeconds(state.start_date.time_since_epoch()), "Unix time of the start.");
  for (size_t i = 0; i < state.reloads.size(); ++i) {
    out.Add("rxhash_reload_failed", {{"file", kReloadedFileNames[i]}}, state.reloads[i].ok() ? 0 : 1,
            "1 from a reload that failed until one that succeeds.");
  }
  for (const std::string_view code : kProblemCodes) {
    out.Add("rxhash_problems", {{"code", code}}, std::ranges::count(state.problems, code, &Problem::code),
            "What is wrong now.");
  }
  ReadProcess(out);
  ReadPorts(state.ports, out);

  const scheduler::EngineSnapshot engine = state.service.engine().GetSnapshot();
  for (const scheduler::Priority priority : scheduler::kPriorities) {
    ReadQueue({{"priority", Name(priority)}}, engine.queues[static_cast<size_t>(priority)], out);
  }
  for (size_t i = 0; i < engine.key_counts.size(); ++i) {
    out.Add("rxhash_keys", {{"state", Name(static_cast<keys::State>(i))}}, engine.key_counts[i],
            "Keys held or wanted.");
  }
  for (const scheduler::DeviceSnapshot& device : engine.devices) {
    ReadDevice(device, out);
    ReadGpu(*device.info, state.service.GpuOf(*device.info), out);
  }
  return std::move(out.families);
}

}  // namespace rxhash::server
