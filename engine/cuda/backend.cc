#include "engine/cuda/backend.h"

#include "absl/strings/str_cat.h"
#include "engine/cuda/cluster.h"
#include "engine/cuda/self_test.h"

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
  const double peak = device.tuning.hashes_per_second_per_multiprocessor * device.card.multiprocessor_count / slowdown;
  const double segment_seconds =
      device.item_compiler.assembles() ? kAssembledSegmentSeconds : kInterpretedSegmentSeconds;
  const double build = segment_seconds * (split.local + split.host) / device.card.multiprocessor_count;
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
  const ExecuteShape shape = FullShape(device.card, device.tuning, randomx::Algorithms().front().vm);
  std::string text = absl::StrCat("CUDA device ", device.gpu.ordinal(), ", sm_", device.card.architecture);
  if (device.code_architecture != device.card.architecture) {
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
  CudaBackend(std::shared_ptr<Cluster> cluster, size_t index)
      : cluster_(std::move(cluster)), index_(index), info_(Describe(cluster_->device(index))) {}

  const DeviceInfo& info() const override { return info_; }
  absl::Status fault() const override { return cluster_->device(index_).health.fault(); }
  KeyKernels key_kernels() const override { return cluster_->device(index_).item_compiler.counts(); }
  StageSeconds stage_seconds() const override { return totals_.Read(); }

  absl::StatusOr<std::unique_ptr<DeviceKey>> LoadKey(std::shared_ptr<const randomx::Cache> cache, Mode mode,
                                                     const BuildControl& control) override {
    return cluster_->LoadKey(index_, cache, mode, control);
  }

  absl::StatusOr<std::vector<std::unique_ptr<DeviceKey>>> BuildKeys(const randomx::CacheParams& params,
                                                                    std::span<const ByteSpan> keys,
                                                                    const BuildControl& control) override {
    return cluster_->BuildKeys(index_, params, keys, control);
  }

  absl::StatusOr<std::unique_ptr<DeviceKey>> BuildDataset(const DeviceKey& light,
                                                          const BuildControl& control) override {
    return cluster_->BuildDataset(index_, light, control);
  }

  absl::StatusOr<std::unique_ptr<Worker>> NewWorker() override {
    Device& device = cluster_->device(index_);
    auto worker = GpuWorker::Open(device, device.plan.scratchpad_count, totals_);
    if (!worker.ok()) return worker.status();
    RXHASH_GPU_TRY(TestVm(**worker, std::min(device.plan.scratchpad_count, kSelfTestHashes)));
    return *std::move(worker);
  }

 private:
  const std::shared_ptr<Cluster> cluster_;
  const size_t index_;
  const DeviceInfo info_;
  StageTotals totals_;
};

}  // namespace

absl::StatusOr<std::vector<std::unique_ptr<GpuBackend>>> OpenGpus(const Options& options) {
  const absl::StatusOr<std::shared_ptr<Cluster>> cluster = Cluster::Open(options);
  if (!cluster.ok()) return cluster.status();
  std::vector<std::unique_ptr<GpuBackend>> backends((*cluster)->size());
  for (size_t i = 0; i < backends.size(); ++i) backends[i] = std::make_unique<CudaBackend>(*cluster, i);
  return backends;
}

}  // namespace rxhash::cuda
