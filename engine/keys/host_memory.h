// How much host memory keys may take when nobody says.
#pragma once

#include "engine/randomx/algorithm.h"
#include "engine/system/memory_limit.h"

namespace rxhash::keys {

// Half of `limit`; more, up to three quarters, if that makes room for a dataset and the next key's cache. Never less
// than one cache.
inline size_t DefaultHostBudget(size_t limit = HostMemoryLimit()) {
  constexpr size_t kDatasetAndNextKey = randomx::kDatasetSize + 5 * randomx::kCacheSize / 2;
  return std::max(limit / 2, limit / 4 * 3 >= kDatasetAndNextKey ? kDatasetAndNextKey : randomx::kCacheSize);
}

}  // namespace rxhash::keys
