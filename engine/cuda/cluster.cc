#include "engine/cuda/cluster.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "engine/cuda/cache_kernel.h"
#include "engine/cuda/gpu_worker.h"

namespace rxhash::cuda {
namespace {

// Left to the driver, for kernels' code and stacks, page tables and graphs, and to a display.
constexpr size_t kDriverBytes = size_t{512} << 20;

absl::StatusOr<std::vector<int>> ChooseOrdinals(const Options& options) {
  int count = 0;
  const cudaError_t error = cudaGetDeviceCount(&count);
  if (error == cudaErrorInsufficientDriver) {
    return absl::FailedPreconditionError(absl::StrCat("no NVIDIA driver for CUDA ", CUDART_VERSION / 1000,
                                                      " or later is installed; it needs version ",
                                                      CUDART_VERSION >= 13000 ? 580 : 570, " or later"));
  }
  if (error != cudaSuccess) return absl::FailedPreconditionError(cudaGetErrorString(error));
  for (const int ordinal : options.gpus) {
    if (ordinal < 0 || ordinal >= count) {
      return absl::InvalidArgumentError(
          absl::StrCat("there is no GPU ", ordinal, "; this machine has 0 to ", count - 1));
    }
  }
  std::vector<int> all(count);
  std::iota(all.begin(), all.end(), 0);
  return options.gpus.empty() ? all : options.gpus;
}

// NVLink has native atomics and PCIe does not.
Link WorstLink(std::span<const int> ordinals) {
  Link worst = ordinals.size() > 1 ? Link::kFast : Link::kNone;
  for (const int from : ordinals) {
    for (const int to : ordinals) {
      const auto has = [&](cudaDeviceP2PAttr attribute) {
        int value = 0;
        return from == to || (cudaDeviceGetP2PAttribute(&value, attribute, from, to) == cudaSuccess && value != 0);
      };
      if (!has(cudaDevP2PAttrAccessSupported)) return Link::kNone;
      if (!has(cudaDevP2PAttrNativeAtomicSupported)) worst = Link::kPcie;
    }
  }
  return worst;
}

// Reads the card's properties, and says what there is to plan with.
absl::Status Survey(Device& device, const Options& options, std::span<const int> ordinals, PlanInput& input) {
  RXHASH_GPU_TRY(device.Select());
  cudaDeviceProp properties{};
  RXHASH_CUDA_TRY(cudaGetDeviceProperties(&properties, device.ordinal));
  device.model = properties.name;
  device.card = {properties.major * 10 + properties.minor, static_cast<uint32_t>(properties.multiProcessorCount),
                 static_cast<uint32_t>(properties.sharedMemPerBlockOptin)};
  device.tuning = TuningFor(device.card, options.warps_per_multiprocessor);
  device.slice_iterations = options.slice_iterations;
  device.one_shape = options.one_shape;
  if (const absl::Status status = PrepareSweepKernels(); !status.ok()) {
    return absl::FailedPreconditionError(absl::StrCat("this build cannot run on ", device.model,
                                                      ", of compute capability ", properties.major, ".",
                                                      properties.minor, ": ", status.message()));
  }
  RXHASH_GPU_TRY(PrepareExecuteKernel(device.card.shared_bytes));
  RXHASH_GPU_TRY(PrepareItemKernels());
  RXHASH_GPU_TRY(PrepareCacheKernel());
  size_t free = 0;
  size_t total = 0;
  RXHASH_CUDA_TRY(cudaMemGetInfo(&free, &total));
  const size_t available =
      (free - std::min(free, kDriverBytes + free / 50)) / std::ranges::count(ordinals, device.ordinal);
  input = {.budget_bytes = options.memory_bytes != 0 ? std::min(options.memory_bytes, available) : available,
           .bytes_per_hash = GpuWorker::kBytesPerHash,
           .wave_size = FullShape(device.card, device.tuning, randomx::Algorithms().front().vm).resident_hashes(),
           .wave_count = device.tuning.wave_count,
           .gpu_count = static_cast<uint32_t>(ordinals.size()),
           .link = WorstLink(ordinals)};
  return absl::OkStatus();
}

// GPUs share a dataset only if that is what each of them would choose.
absl::StatusOr<std::vector<MemoryPlan>> PlanAll(std::vector<PlanInput> inputs, const Options& options) {
  std::vector<MemoryPlan> plans;
  for (const PlanInput& input : inputs) {
    absl::StatusOr<MemoryPlan> plan = PlanMemory(input, options);
    if (!plan.ok()) return plan.status();
    plans.push_back(*std::move(plan));
  }
  const auto shares = [](const MemoryPlan& plan) { return plan.fast && plan.fast->shared(); };
  if (std::ranges::all_of(plans, shares) || std::ranges::none_of(plans, shares)) return plans;
  for (PlanInput& input : inputs) input.link = Link::kPcie;
  return PlanAll(std::move(inputs), options);
}

// A key that one device holds alone.
absl::StatusOr<std::unique_ptr<DeviceKey>> MakeKey(Device& device, std::shared_ptr<const GpuCache> cache, Mode mode,
                                                   const BuildControl& control) {
  const std::optional<Split> split = mode == Mode::kFast ? device.plan.fast : Split{};
  if (!split) return absl::ResourceExhaustedError(device.plan.reason);
  auto dataset = Dataset::Build(std::array{Dataset::Member{&device, std::move(cache)}}, *split, control);
  if (!dataset.ok()) return dataset.status();
  return std::make_unique<GpuKey>(*std::move(dataset), 0, mode);
}

}  // namespace

size_t MostKeysToBuild(const Device& device) {
  if (device.plan.fast && device.plan.fast->shared()) return 0;
  return std::min<size_t>(kMostCachesAtOnce, device.card.multiprocessor_count);
}

absl::StatusOr<std::shared_ptr<Cluster>> Cluster::Open(const Options& options) {
  const absl::StatusOr<std::vector<int>> ordinals = ChooseOrdinals(options);
  if (!ordinals.ok()) return ordinals.status();
  auto cluster = std::make_shared<Cluster>();
  std::vector<PlanInput> inputs;
  for (const int ordinal : *ordinals) {
    Device& device = *cluster->devices_.emplace_back(std::make_unique<Device>(ordinal, options.most_compilers));
    RXHASH_GPU_TRY(Survey(device, options, *ordinals, inputs.emplace_back()));
  }
  const absl::StatusOr<std::vector<MemoryPlan>> plans = PlanAll(inputs, options);
  if (!plans.ok()) return plans.status();
  for (size_t i = 0; i < cluster->size(); ++i) {
    Device& device = cluster->device(i);
    device.plan = (*plans)[i];
    std::vector<int> readers = device.plan.fast && device.plan.fast->shared() ? *ordinals : std::vector<int>{};
    std::erase(readers, device.ordinal);
    RXHASH_GPU_TRY(device.Select());
    RXHASH_GPU_TRY(device.key_memory.Open(device.ordinal, device.plan.key_bytes, readers));
    device.assembler = options.assemble_keys
                           ? device.item_compiler.OpenAssembler(device.card.architecture, device.key_memory)
                           : absl::CancelledError("the assembler is turned off");
  }
  return cluster;
}

absl::StatusOr<std::unique_ptr<DeviceKey>> Cluster::LoadKey(size_t index, const randomx::Cache& cache, Mode mode,
                                                            const BuildControl& control) {
  Device& own = device(index);
  if (mode == Mode::kFast && own.plan.fast && own.plan.fast->shared()) {
    auto dataset = SharedDataset(*own.plan.fast, cache, control);
    if (!dataset.ok()) return dataset.status();
    return std::make_unique<GpuKey>(*std::move(dataset), index, mode);
  }
  auto uploaded = GpuCache::Upload(own, cache);
  if (!uploaded.ok()) return uploaded.status();
  return MakeKey(own, *std::move(uploaded), mode, control);
}

absl::StatusOr<std::vector<std::unique_ptr<DeviceKey>>> Cluster::BuildKeys(size_t index,
                                                                           const randomx::CacheParams& params,
                                                                           std::span<const ByteSpan> keys,
                                                                           const BuildControl& control) {
  Device& own = device(index);
  if (keys.size() > MostKeysToBuild(own)) {
    return absl::InvalidArgumentError(
        absl::StrCat("this GPU builds ", MostKeysToBuild(own), " caches at once at most"));
  }
  const auto caches = GpuCache::Build(own, params, keys, control);
  if (!caches.ok()) return caches.status();
  std::vector<std::unique_ptr<DeviceKey>> built;
  for (const std::shared_ptr<const GpuCache>& cache : *caches) {
    auto key = MakeKey(own, cache, Mode::kLight, {});
    if (!key.ok()) return key.status();
    built.push_back(*std::move(key));
  }
  if (control.on_progress) control.on_progress(1);
  return built;
}

absl::StatusOr<std::unique_ptr<DeviceKey>> Cluster::BuildDataset(size_t index, const DeviceKey& light,
                                                                 const BuildControl& control) {
  if (light.mode() != Mode::kLight || MostKeysToBuild(device(index)) == 0) {
    return absl::InvalidArgumentError("a dataset is built from a light key, on a GPU that shares no datasets");
  }
  return MakeKey(device(index), static_cast<const GpuKey&>(light).part().cache(), Mode::kFast, control);
}

absl::StatusOr<std::shared_ptr<const Dataset>> Cluster::SharedDataset(const Split& split, const randomx::Cache& cache,
                                                                      const BuildControl& control) {
  std::unique_lock lock(mutex_);
  std::erase_if(shared_,
                [](const auto& entry) { return entry.second.use_count() == 1 && entry.second->dataset.expired(); });
  const std::shared_ptr<Shared> shared =
      shared_.try_emplace({cache.params, cache.key}, std::make_shared<Shared>()).first->second;
  lock.unlock();

  const std::lock_guard building(shared->building);
  if (std::shared_ptr<const Dataset> built = shared->dataset.lock()) return built;
  std::vector<Dataset::Member> members;
  for (const std::unique_ptr<Device>& device : devices_) {
    auto uploaded = GpuCache::Upload(*device, cache);
    if (!uploaded.ok()) return uploaded.status();
    members.push_back({device.get(), *std::move(uploaded)});
  }
  auto dataset = Dataset::Build(members, split, control);
  if (dataset.ok()) shared->dataset = *dataset;
  return dataset;
}

}  // namespace rxhash::cuda
