// What the back end needs of NVIDIA's driver that the runtime does not offer.
#pragma once

#include <string>
#include <vector>

#include "engine/cuda/runtime.h"

namespace rxhash::cuda {

// How many GPUs there are. Fails with NotFound if there is no GPU or no driver, and with FailedPrecondition if the
// driver is older than the toolkit's major version or does not work.
absl::StatusOr<int> CountGpus();

// Whether this process has a context on the GPU. Makes none.
absl::StatusOr<bool> HasContext(Gpu gpu);

// Gives the GPU's machine code, as a cubin.
absl::StatusOr<std::vector<uint8_t>> CompilePtx(Gpu gpu, std::string ptx);

}  // namespace rxhash::cuda
