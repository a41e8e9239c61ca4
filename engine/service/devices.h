// Opens the back ends that a program's settings ask for.
#pragma once

#include "engine/cpu/backend.h"
#include "engine/cuda/backend.h"
#include "engine/scheduler/types/options.h"
#include "engine/service/items.h"

namespace rxhash::service {

enum class BackendChoice {
  kAuto,  // The CPU, and any GPU that can be used. If GPUs are named, it is kBoth.
  kCpu,
  kCuda,  // Needs a GPU. The CPU takes only its checks of the GPUs, and the work that asks for it.
  kBoth,  // Needs a GPU, and uses the CPU as kAuto does.
};

struct EngineSettings {
  BackendChoice backend = BackendChoice::kAuto;
  cpu::Options cpu;
  cuda::Options gpu;
  scheduler::Options engine;
  ItemLimits item_limits;
  std::vector<scheduler::KnownAnswer> defined_algorithms;  // From algorithm files. They are always tested.

  bool NeedsGpu() const { return backend == BackendChoice::kAuto ? !gpu.gpus.empty() : backend != BackendChoice::kCpu; }
};

struct Devices {
  std::vector<std::unique_ptr<Backend>> backends;
  keys::CacheBuilder build_cache;
  std::string reason;            // Which kinds of device are in use, and why.
  size_t skipped_gpu_count = 0;  // GPUs that cannot be used. `reason` names them.
};

// The CPU is always among them. Fails with the cause if it cannot be opened, or if a GPU is needed and none found.
// `choice` is how the user spelled the setting that decides this, for messages.
absl::StatusOr<Devices> OpenDevices(const EngineSettings& settings, absl::string_view choice);

}  // namespace rxhash::service
