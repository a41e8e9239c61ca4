// Each GPU of a cluster as a Backend.

#include "absl/strings/str_cat.h"
#include "engine/cuda/cluster/cluster.h"
#include "engine/cuda/cluster/self_test.h"

namespace rxhash::cuda {
namespace {

constexpr size_t kSelfTestHashes = 2048;
constexpr size_t kDriverHostBytes = size_t{256} << 20;  // Half of it once keys are compiled.

// Measured on an H100. The second two are for one segment on one multiprocessor.
constexpr double kArgon2Seconds = 0.8;
constexpr double kAssembledSegmentSeconds = 0.023;
constexpr double kInterpretedSegmentSeconds = 0.13;
constexpr double kUploadSeconds = 0.03;

ModeInfo DescribeMode(const Device& device, const Split& split, std::string placement) {
  const double slowdown = split.computes() ? 1 / kLightModeSpeed : 1;
  const double latency = device.tuning.seconds_per_hash * slowdown;
  const double peak =
      device.tuning.hashes_per_second_per_multiprocessor * device.hardware.multiprocessor_count / slowdown;
  const double segment_seconds =
      device.item_compiler.assembles() ? kAssembledSegmentSeconds : kInterpretedSegmentSeconds;
  const double build = segment_seconds * (split.local + split.host) / device.hardware.multiprocessor_count;
  return {.available = true,
          .placement = std::move(placement),
          .key_cost = {.host_bytes = split.host * kSegmentSize,
                       .device_bytes = DeviceBytes(split),
                       .build_seconds = split == Split{} ? kUploadSeconds : build,
                       .transient_bytes = split.computes() ? 0 : randomx::kCacheSize},
          .full_batch_size = device.plan.scratchpad_count,
          .hashes_per_second = std::min(peak, static_cast<double>(device.plan.scratchpad_count) / latency),
          .min_batch_seconds = latency};
}

std::string DescribeCode(const Device& device) {
  const ExecuteShape shape = FullShape(device.hardware, device.tuning, randomx::Algorithms().front().vm);
  std::string text = absl::StrCat("CUDA device ", device.gpu.ordinal(), ", sm_", device.hardware.architecture);
  if (device.code_architecture != device.hardware.architecture) {
    absl::StrAppend(&text, " with code for sm_", device.code_architecture);
  }
  absl::StrAppend(&text, ", ", shape.block_count, " multiprocessors with ", shape.warp_count, " warps each");
  for (const std::string& limit : device.limits) absl::StrAppend(&text, "; ", limit);
  return text;
}

DeviceInfo Describe(const Device& device) {
  const MemoryPlan& plan = device.plan;
  return {.name = device.name,
          .kind = DeviceKind::kGpu,
          .model = device.model,
          .code_path = DescribeCode(device),
          .key_memory_bytes = plan.key_bytes,
          .scratchpad_bytes = plan.scratchpad_count * GpuWorker::kBytesPerHash,
          .driver_bytes = kDriverHostBytes,
          .light = DescribeMode(device, {}, "computed=100: light mode keeps only the cache"),
          .fast = plan.fast ? DescribeMode(device, *plan.fast, plan.reason) : ModeInfo{.placement = plan.reason},
          .cache_build = {.max_key_count = MostKeysToBuild(device), .seconds = kArgon2Seconds},
          .uuid = device.uuid,
          .pci_address = device.pci_address,
          .shares_datasets = plan.shares_datasets()};
}

class CudaBackend final : public GpuBackend {
 public:
  CudaBackend(std::shared_ptr<Cluster> cluster, Device& device)
      : cluster_(std::move(cluster)), device_(device), info_(Describe(device)) {}

  const DeviceInfo& info() const override { return info_; }
  absl::Status fault() const override { return device_.health.fault(); }
  KeyKernels key_kernels() const override { return device_.item_compiler.counts(); }
  StageSeconds stage_seconds() const override { return totals_.Read(); }

  absl::StatusOr<std::unique_ptr<DeviceKey>> LoadKey(std::shared_ptr<const randomx::Cache> cache, Mode mode,
                                                     const BuildControl& control) override {
    if (mode == Mode::kLight || !cluster_->shared) return cuda::LoadKey(device_, *cache, mode, control);
    RXHASH_ASSIGN_OR_RETURN(Dataset dataset, cluster_->shared->Build(device_, cache, control));
    return std::make_unique<GpuKey>(std::move(dataset), device_, mode);
  }

  absl::StatusOr<std::vector<std::unique_ptr<DeviceKey>>> BuildKeys(const randomx::CacheParams& params,
                                                                    std::span<const ByteSpan> keys,
                                                                    const BuildControl& control) override {
    return cuda::BuildKeys(device_, params, keys, control);
  }

  absl::StatusOr<std::unique_ptr<DeviceKey>> BuildDataset(const DeviceKey& light,
                                                          const BuildControl& control) override {
    return cuda::BuildDataset(device_, light, control);
  }

  absl::StatusOr<std::unique_ptr<Worker>> NewWorker() override {
    RXHASH_ASSIGN_OR_RETURN(auto worker, GpuWorker::Open(device_, device_.plan.scratchpad_count, totals_));
    RXHASH_RETURN_IF_ERROR(TestVm(*worker, std::min(device_.plan.scratchpad_count, kSelfTestHashes)));
    return worker;
  }

 private:
  const std::shared_ptr<Cluster> cluster_;
  Device& device_;
  const DeviceInfo info_;
  StageTotals totals_;
};

}  // namespace

absl::StatusOr<std::vector<std::unique_ptr<GpuBackend>>> OpenGpus(const Options& options) {
  RXHASH_ASSIGN_OR_RETURN(const std::shared_ptr<Cluster> cluster, OpenCluster(options));
  std::vector<std::unique_ptr<GpuBackend>> backends(cluster->devices.size());
  for (size_t i = 0; i < backends.size(); ++i)
    backends[i] = std::make_unique<CudaBackend>(cluster, *cluster->devices[i]);
  return backends;
}

}  // namespace rxhash::cuda
