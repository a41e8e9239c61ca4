// Checks of the GPU's VM against the plain interpreter, on programs of the caller's choice.
#pragma once

#include "engine/cuda/gpu_worker.h"

namespace rxhash::cuda {

// What GpuWorker::RunPrograms should give for `program`, with a program count of 1.
Hash256 ExpectedProgramHash(const randomx::VmParams& params, const randomx::ProgramBytes& program);

// Runs `hash_count` hashes in which stores follow loads of the same address as closely as they can, and loads follow
// stores, on lines that are and are not in the card's caches. Fails with Internal if any is seen out of order.
absl::Status CheckMemoryOrder(GpuWorker& worker, size_t hash_count);

}  // namespace rxhash::cuda
