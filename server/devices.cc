#include "server/devices.h"

#include "absl/strings/str_cat.h"

namespace rxhash::server {

absl::StatusOr<Devices> OpenDevices(const Options& options) {
  absl::StatusOr<std::unique_ptr<Backend>> cpu = cpu::OpenCpu(options.cpu);
  if (!cpu.ok()) return cpu.status();
  Devices devices{.build_cache = cpu::BuildCache, .reason = "CPU only, as --backend cpu asks"};
  devices.backends.push_back(*std::move(cpu));
  if (options.backend == BackendChoice::kCpu) return devices;

  const bool required = options.backend == BackendChoice::kCuda;
  cuda::Options gpu_options = options.gpu;
  gpu_options.light_only = options.engine.mode == scheduler::ModePolicy::kLight;
  // A compiler at work takes tens of MiB, so a small budget has one for each GiB.
  if (const size_t budget = options.engine.host_memory_bytes; budget != 0) {
    gpu_options.most_compilers = std::min<size_t>(gpu_options.most_compilers, budget >> 30);
  }
  auto gpus = cuda::OpenGpus(gpu_options);
  if (!gpus.ok()) {
    const absl::string_view cause = gpus.status().message();
    if (required) return absl::FailedPreconditionError(absl::StrCat("--backend cuda needs a GPU: ", cause));
    devices.reason = absl::StrCat("CPU only, since no GPU can be used: ", cause);
    return devices;
  }
  devices.reason = absl::StrCat(gpus->size(), gpus->size() == 1 ? " GPU" : " GPUs",
                                required ? ", as --backend cuda asks; the CPU only rechecks" : " and the CPU");
  for (auto& gpu : *gpus) devices.backends.push_back(std::move(gpu));
  return devices;
}

}  // namespace rxhash::server
