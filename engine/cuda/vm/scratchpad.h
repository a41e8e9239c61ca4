// How a scratchpad lies in device memory.
//
// Device memory is written in sectors of 32 bytes, so storing a word costs a read as well as a write. Two stores in
// three go to the first 16 KiB. That part is spread: each word has a sector to itself, which a store can write whole.
//
// A small batch leaves room to hold the same part on chip, in shared memory and unspread, while a launch runs.
#pragma once

#include <algorithm>

#include "engine/randomx/algorithm.h"

namespace rxhash::cuda::vm {

inline constexpr uint32_t kSectorSize = 32;
inline constexpr uint32_t kSpreadSize = 16 << 10;

RXHASH_HOST_DEVICE constexpr bool IsSpread(uint32_t offset) { return offset < kSpreadSize; }

// Where the word at an offset lies. Of the scratchpad's size, it gives the memory that the scratchpad takes.
RXHASH_HOST_DEVICE constexpr uint32_t PlaceOf(uint32_t offset) {
  return offset + (kSectorSize / 8 - 1) * std::min(offset, uint32_t{kSpreadSize});
}

// Two words at an offset that is a multiple of their size: a lane's quarter of a 64-byte line.
struct alignas(16) Quarter {
  uint64_t low, high;
  RXHASH_HOST_DEVICE Quarter operator^(const Quarter& other) const { return {low ^ other.low, high ^ other.high}; }
};

}  // namespace rxhash::cuda::vm
