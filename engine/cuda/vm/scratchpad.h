// Where a scratchpad lies.
//
// Device memory is written in sectors of 32 bytes, so storing a word costs a read as well as a write. Two stores in
// three go to the first 16 KiB. That part is spread: each word has a sector to itself, which a store can write whole.
// That gains rx/0 9% on an H100.
//
// A small batch leaves room to hold the same part on chip, in shared memory and unspread, while a launch runs.
#pragma once

#include <algorithm>

#include "engine/cuda/vm/rounds.h"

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

// One hash's scratchpad, as the VM's loop uses it between steps. machine.h says what a Warp is.
struct Scratchpad {
  uint8_t* memory = nullptr;
  uint32_t on_chip = 0;  // Where in shared memory the spread part is, for code that runs with kOnChip.

  template <bool kOnChip, typename Warp>
  RXHASH_HOST_DEVICE uint64_t LoadWord(const Warp& warp, uint32_t offset) const {
    if (kOnChip && IsSpread(offset)) return warp.template Load<uint64_t>(on_chip + offset);
    return warp.LoadGlobal(At<uint64_t>(offset));
  }

  // Few lines are spread, so this does not trouble to fill their sectors.
  template <bool kOnChip, typename Warp>
  RXHASH_HOST_DEVICE void StoreQuarter(Warp& warp, uint32_t offset, const Quarter& value) const {
    if (kOnChip && IsSpread(offset)) return warp.Store(on_chip + offset, value);
    warp.StoreGlobal(At<Quarter>(offset), value);
    if (IsSpread(offset)) warp.StoreGlobal(At<Quarter>(offset + 8), {value.high, 0});
  }

  // These two move one lane's quarter of the spread part of a scratchpad of `size` bytes.
  template <typename Warp>
  RXHASH_HOST_DEVICE void BringOnChip(Warp& warp, uint32_t lane, uint32_t size) const {
    for (uint32_t offset = 8 * lane; offset < size && IsSpread(offset); offset += 8 * kTeamSize) {
      warp.StartLoadIf(1, on_chip + offset, At<uint8_t>(offset));
    }
    warp.template AwaitLoads<0>();
  }

  template <typename Warp>
  RXHASH_HOST_DEVICE void TakeOffChip(Warp& warp, uint32_t lane, uint32_t size) const {
    for (uint32_t offset = 8 * lane; offset < size && IsSpread(offset); offset += 8 * kTeamSize) {
      warp.StoreWordIf(1, offset, At<uint8_t>(offset), warp.template Load<uint64_t>(on_chip + offset));
    }
  }

  template <typename T>
  RXHASH_HOST_DEVICE T* At(uint32_t offset) const {
    return reinterpret_cast<T*>(memory + PlaceOf(offset));
  }
};

}  // namespace rxhash::cuda::vm
