#include "engine/cuda/cluster/cluster.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "engine/cuda/cluster/self_test.h"
#include "engine/cuda/keys/cache_kernel.h"

namespace rxhash::cuda {
namespace {

// Left to the driver, for kernels' code and stacks, page tables and graphs, and to a display.
constexpr size_t kDriverBytes = size_t{512} << 20;

// NVLink has native atomics and PCIe does not.
Link WorstLink(std::span<const Gpu> gpus) {
  Link worst = gpus.size() > 1 ? Link::kFast : Link::kNone;
  for (const Gpu from : gpus) {
    for (const Gpu to : gpus) {
      const auto has = [&](cudaDeviceP2PAttr attribute) {
        int value = 0;
        return from == to ||
               (cudaDeviceGetP2PAttribute(&value, attribute, from.ordinal(), to.ordinal()) == cudaSuccess &&
                value != 0);
      };
      if (!has(cudaDevP2PAttrAccessSupported)) return Link::kNone;
      if (!has(cudaDevP2PAttrNativeAtomicSupported)) worst = Link::kPcie;
    }
  }
  return worst;
}

absl::Status PrepareKernels(Device& device) {
  const absl::StatusOr<int> architecture = PrepareExecuteKernel(device.gpu, device.hardware.shared_bytes);
  if (absl::IsResourceExhausted(architecture.status())) return architecture.status();
  if (!architecture.ok()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "this build cannot run on ", device.model, ", of compute capability ", device.hardware.architecture / 10, ".",
        device.hardware.architecture % 10, ": ", architecture.status().message()));
  }
  device.code_architecture = *architecture;
  RXHASH_RETURN_IF_ERROR(PrepareSweepKernels(device.gpu));
  RXHASH_RETURN_IF_ERROR(PrepareItemKernels(device.gpu));
  return PrepareCacheKernel(device.gpu);
}

// One attempt to open a list of GPUs together. A GPU's plan depends on the others, so when one fails, the rest need
// another attempt.
class Attempt {
 public:
  // `crashes` has, by name, the devices that the assembler's trial has crashed before.
  Attempt(std::span<const FoundGpu> found, const Options& options, const std::map<std::string, absl::Status>& crashes)
      : options_(options), crashes_(crashes), inputs_(found.size()), free_bytes_(found.size()) {
    for (const FoundGpu& one : found) {
      devices.push_back(std::make_unique<Device>(one, options));
      gpus_.push_back(one.gpu);
    }
    link_ = WorstLink(gpus_);
  }

  absl::Status Run() {
    RXHASH_RETURN_IF_ERROR(ForEach(&Attempt::Survey));
    RXHASH_RETURN_IF_ERROR(ForEach(&Attempt::Plan));
    // GPUs share a dataset only if that is what each of them would choose.
    const auto shares = [](const std::unique_ptr<Device>& device) { return device->plan.shares_datasets(); };
    if (std::ranges::any_of(devices, shares) && !std::ranges::all_of(devices, shares)) {
      link_ = Link::kPcie;
      RXHASH_RETURN_IF_ERROR(ForEach(&Attempt::Plan));
    }
    RXHASH_RETURN_IF_ERROR(ForEach(&Attempt::Test));
    RXHASH_RETURN_IF_ERROR(ForEach(&Attempt::OpenMemory));
    return ForEach(&Attempt::OpenAssembler);
  }

  std::vector<std::unique_ptr<Device>> devices;
  size_t current = 0;    // After a failure, the device that failed,
  bool crashed = false;  // and whether the assembler's trial has left its context unusable.

 private:
  absl::Status ForEach(absl::Status (Attempt::*step)(Device&)) {
    for (current = 0; current < devices.size(); ++current) RXHASH_RETURN_IF_ERROR((this->*step)(*devices[current]));
    return absl::OkStatus();
  }

  // Says what there is to plan with.
  absl::Status Survey(Device& device) {
    RXHASH_RETURN_IF_ERROR(device.flaw);
    if (const absl::Status selected = device.gpu.Select(); !selected.ok()) {
      return {selected.code(), absl::StrCat("it is full, or held by another process: ", selected.message())};
    }
    device.hardware.shared_bytes = std::min(device.hardware.shared_bytes, options_.most_shared_bytes);
    device.tuning = TuningFor(device.hardware, options_.warps_per_multiprocessor);
    RXHASH_RETURN_IF_ERROR(PrepareKernels(device));
    size_t& free = free_bytes_[current];
    size_t total = 0;
    RXHASH_CUDA_ON(device.gpu, cudaMemGetInfo(&free, &total));
    const size_t available = (free - std::min(free, kDriverBytes + free / 50)) / std::ranges::count(gpus_, device.gpu);
    if (available < options_.memory_bytes) {
      device.limits.push_back(absl::StrCat("its budget is ", available >> 20, " MiB and not ",
                                           options_.memory_bytes >> 20, ", since no more is free"));
    }
    inputs_[current] = {
        .budget_bytes = options_.memory_bytes != 0 ? std::min(options_.memory_bytes, available) : available,
        .bytes_per_hash = GpuWorker::kBytesPerHash,
        .wave_size = FullShape(device.hardware, device.tuning, randomx::Algorithms().front().vm).resident_hashes(),
        .wave_count = device.tuning.wave_count,
        .gpu_count = static_cast<uint32_t>(gpus_.size())};
    return absl::OkStatus();
  }

  absl::Status Plan(Device& device) {
    inputs_[current].link = link_;
    absl::StatusOr<MemoryPlan> plan = PlanMemory(inputs_[current], options_);
    if (!plan.ok()) {
      return {plan.status().code(),
              absl::StrCat(plan.status().message(), "; the GPU has ", free_bytes_[current] >> 20, " MiB free")};
    }
    device.plan = *std::move(plan);
    return absl::OkStatus();
  }

  absl::Status Test(Device& device) { return TestKeyKernels(device); }

  absl::Status OpenMemory(Device& device) {
    device.limits.insert(device.limits.end(), device.plan.shortfalls.begin(), device.plan.shortfalls.end());
    std::vector<Gpu> readers = device.plan.shares_datasets() ? gpus_ : std::vector<Gpu>();
    std::erase(readers, device.gpu);
    RXHASH_RETURN_IF_ERROR(
        device.key_memory.Open(device.gpu, device.plan.key_bytes, readers, options_.use_memory_pool));
    if (!device.key_memory.has_pool()) {
      device.limits.emplace_back("freeing a key waits for running kernels, since it has no memory pool");
    }
    return absl::OkStatus();
  }

  absl::Status OpenAssembler(Device& device) {
    absl::Status status = absl::CancelledError("the assembler is turned off");
    if (crashes_.contains(device.name)) {
      status = crashes_.at(device.name);
    } else if (options_.assemble_keys) {
      status = device.item_compiler.OpenAssembler(device.hardware.architecture);
      crashed = !status.ok() && !RunAndWait(device.gpu, [](const Stream&) { return absl::OkStatus(); }).ok();
      if (!status.ok() && !absl::IsUnimplemented(status)) {
        status = {status.code(), absl::StrCat("the assembler's trial failed: ", status.message())};
      }
    }
    if (!status.ok()) device.limits.push_back(absl::StrCat("keys are slower to start, since ", status.message()));
    return crashed ? status : absl::OkStatus();
  }

  const Options& options_;
  const std::map<std::string, absl::Status>& crashes_;
  std::vector<Gpu> gpus_;
  Link link_;
  std::vector<PlanInput> inputs_;
  std::vector<size_t> free_bytes_;
};

std::shared_ptr<Cluster> Gather(std::vector<std::unique_ptr<Device>> devices, const Options& options) {
  auto cluster = std::make_shared<Cluster>();
  cluster->devices = std::move(devices);
  std::vector<Device*> members;
  for (const std::unique_ptr<Device>& device : cluster->devices) {
    for (const std::string& limit : device->limits) device->health.Warn(Warning::Kind::kLimited, limit);
    if (device->plan.shares_datasets()) members.push_back(device.get());
  }
  if (!members.empty()) cluster->shared.emplace(std::move(members), options.patience_seconds);
  return cluster;
}

}  // namespace

absl::StatusOr<std::shared_ptr<Cluster>> OpenCluster(const Options& options) {
  static Mutex mutex;  // Or one opening could let go of a GPU that another has just taken.
  const MutexLock lock(mutex);
  absl::StatusOr<std::vector<FoundGpu>> found = FindGpus(options.gpus);
  if (!found.ok()) {
    // A machine that has no GPU, and was not said to have one, lacks nothing.
    if (!absl::IsNotFound(found.status()) || !options.gpus.empty()) {
      Health("all", options.on_warning).Warn(Warning::Kind::kSkipped, std::string(found.status().message()));
    }
    return found.status();
  }
  std::map<std::string, absl::Status> crashes;
  std::string causes;
  while (!found->empty()) {
    Attempt attempt(*found, options, crashes);
    const absl::Status status = attempt.Run();
    if (status.ok()) return Gather(std::move(attempt.devices), options);
    attempt.devices.clear();
    const FoundGpu failed = (*found)[attempt.current];
    if (LetGo(failed) && attempt.crashed) {
      crashes[failed.name] = status;
      continue;
    }
    // CUDA does not promise that a process can use a GPU again after a kernel has crashed there.
    const bool has_crashed = attempt.crashed || crashes.contains(failed.name);
    const std::string cause =
        absl::StrCat(Identify(failed), ": ", status.message(),
                     has_crashed ? "; the assembler's trial crashed on it, so try with the GPU assembler off" : "");
    Health(failed.name, options.on_warning).Warn(Warning::Kind::kSkipped, cause);
    absl::StrAppend(&causes, causes.empty() ? "" : "; ", cause);
    found->erase(found->begin() + static_cast<ptrdiff_t>(attempt.current));
    if (!options.gpus.empty()) break;  // GPUs that were named are all needed.
  }
  for (const FoundGpu& one : *found) LetGo(one);
  return absl::FailedPreconditionError(causes);
}

}  // namespace rxhash::cuda
