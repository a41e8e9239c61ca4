// Argon2d on the GPU, for the caches of many keys at once.
#pragma once

#include "engine/cuda/kernel_call.h"
#include "engine/randomx/cache.h"

namespace rxhash::cuda {

inline constexpr size_t kMostCachesAtOnce = 64;

// Blocks to fill in every lane of some caches. Everything before them is filled, and they lie in one slice.
struct CacheStep {
  std::array<crypto::Argon2Block*, kMostCachesAtOnce> caches;  // In device memory.
  uint32_t cache_count;
  crypto::Argon2Shape shape;
  uint32_t pass;
  uint32_t first_column, end_column;
};

// Each block depends on the one before, so a lane has just one warp, and many caches take no longer than one.
KernelCall FillCachesKernel(const CacheStep& step);

// Loads the kernel on a GPU, since loading it later would wait for running kernels.
absl::Status PrepareCacheKernel(Gpu gpu);

}  // namespace rxhash::cuda
