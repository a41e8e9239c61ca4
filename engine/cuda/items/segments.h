// How a kernel finds a dataset's items.
#pragma once

#include "engine/randomx/superscalar.h"

namespace rxhash::cuda {

// A dataset is placed in segments of 16 MiB.
inline constexpr uint32_t kSegmentItemCount = 1 << 18;
inline constexpr uint32_t kSegmentCount = (randomx::kDatasetItemCount + kSegmentItemCount - 1) / kSegmentItemCount;

// Where each segment is: on this GPU, on a peer or in host memory. Null if its items are computed.
using SegmentTable = std::array<const randomx::Item*, kSegmentCount>;

// In a list of items to compute, a place to leave alone.
inline constexpr uint32_t kNoItem = ~0U;

}  // namespace rxhash::cuda
