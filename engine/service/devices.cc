#include "engine/service/devices.h"

#include "absl/strings/str_cat.h"
#include "engine/system/status.h"

namespace rxhash::service {

absl::StatusOr<Devices> OpenDevices(const EngineSettings& settings, absl::string_view choice) {
  Devices devices{.build_cache = cpu::BuildCache, .reason = absl::StrCat("CPU only, as ", choice, " asks")};
  RXHASH_ASSIGN_OR_RETURN(devices.backends.emplace_back(), cpu::OpenCpu(settings.cpu));
  if (settings.backend == BackendChoice::kCpu) return devices;

  cuda::Options gpu_options = settings.gpu;
  gpu_options.light_only = settings.engine.mode == scheduler::ModePolicy::kLight;
  // A compiler at work takes tens of MiB, so a small budget has one for each GiB.
  if (const size_t budget = settings.engine.host_memory_bytes; budget != 0) {
    gpu_options.most_compilers = std::min<size_t>(gpu_options.most_compilers, budget >> 30);
  }
  const auto skipped = std::make_shared<std::vector<std::string>>();
  gpu_options.on_warning = [skipped, tell = settings.gpu.on_warning](const cuda::Warning& warning) {
    if (warning.kind == cuda::Warning::Kind::kSkipped) skipped->push_back(warning.cause);
    if (tell) tell(warning);
  };
  auto gpus = cuda::OpenGpus(gpu_options);
  devices.skipped_gpu_count = skipped->size();
  if (!gpus.ok()) {
    const absl::string_view cause = gpus.status().message();
    if (settings.NeedsGpu()) return absl::FailedPreconditionError(absl::StrCat(choice, " needs a GPU: ", cause));
    devices.reason = absl::StrCat("CPU only, since no GPU can be used: ", cause);
    return devices;
  }
  devices.reason =
      absl::StrCat(gpus->size(), gpus->size() == 1 ? " GPU" : " GPUs",
                   settings.backend == BackendChoice::kCuda
                       ? absl::StrCat(", as ", choice, " asks; the CPU rechecks, and takes the work that asks for it")
                       : " and the CPU");
  for (const std::string& cause : *skipped) absl::StrAppend(&devices.reason, "; skipped ", cause);
  for (auto& gpu : *gpus) devices.backends.push_back(std::move(gpu));
  return devices;
}

}  // namespace rxhash::service
