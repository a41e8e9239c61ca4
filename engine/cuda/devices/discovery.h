// Finds the GPUs that the options name, and says what they are without making a context on any.
#pragma once

#include "engine/cuda/backend.h"
#include "engine/cuda/devices/tuning.h"
#include "engine/cuda/runtime.h"

namespace rxhash::cuda {

struct FoundGpu {
  Gpu gpu;
  std::string name;    // "gpu0", ...: its place among those asked for, whether or not the others are usable.
  absl::Status flaw;   // Why it cannot be used, if that is known already.
  bool had_context{};  // Then another part of this process is using it.
  std::string model, uuid, pci_address;
  Hardware hardware;
};

// In the order of `ids`, or all of them. Fails if there is no driver or GPU, or an id names none or several.
absl::StatusOr<std::vector<FoundGpu>> FindGpus(std::span<const GpuId> ids);

// Its number, model, UUID and address, for a message.
std::string Identify(const FoundGpu& found);

// Destroys the context that the back end has made on a GPU, with its memory and any error that sticks to it. Nothing
// of the back end may be left there. Gives false if the context is somebody else's too, and then leaves it.
bool LetGo(const FoundGpu& found);

}  // namespace rxhash::cuda
