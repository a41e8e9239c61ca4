// What a GPU must compute as the CPU does before it gets work. These tests take each kernel down the paths that the
// scheduler's known hashes miss, since those run in light mode, in a tiny batch, on a cache from the CPU. A wrong
// result fails with DataLoss.
#pragma once

#include "engine/cuda/hash/gpu_worker.h"

namespace rxhash::cuda {

// Runs Argon2d on a small memory, and both interpreters of SuperscalarHash. It borrows room for one cache.
absl::Status TestKeyKernels(Device& device);

// Runs the VM in fast mode, for both versions of RandomX and in each shape of launch, on `hash_count` hashes. Half of
// their programs are random. In the others, stores follow loads of the same address as closely as they can, and loads
// follow stores, which shows whether the GPU keeps them in order.
absl::Status TestVm(GpuWorker& worker, size_t hash_count);

// What GpuWorker::RunPrograms should give for `program`, with a program count of 1.
Hash256 ExpectedProgramHash(const randomx::VmParams& params, const randomx::ProgramBytes& program);

}  // namespace rxhash::cuda
