// Division that rounds up.
#pragma once

#include <cstdint>

namespace rxhash::cuda {

constexpr uint32_t CeilDiv(uint64_t count, uint64_t unit) { return static_cast<uint32_t>((count + unit - 1) / unit); }

}  // namespace rxhash::cuda
