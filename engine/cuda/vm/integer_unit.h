// One lane's part in running the integer rows of an image. machine.h says what a Warp is.
#pragma once

#include <algorithm>

#include "engine/cuda/vm/branchless.h"
#include "engine/cuda/vm/image.h"

namespace rxhash::cuda::vm {

inline constexpr uint32_t kNoBranch = ~0U;

// Computes every kind of result that the row may ask for and picks one, so that lanes do not diverge.
template <bool kOddRow>
RXHASH_HOST_DEVICE uint64_t Evaluate(uint32_t signals, uint64_t a, uint64_t b, uint64_t sum) {
  const auto factor = static_cast<uint32_t>(SignedByte<kFactorByte>(signals));
  uint64_t result = Pick(signals & kPickXor, MaskedXor(a, factor, b), sum);
  if constexpr (kOddRow) {
    result = Pick(signals & kPickRotation, Rotate(a, static_cast<uint32_t>(b) * factor), result);
    return Pick(signals & kPickProduct, a * b, result);
  } else {
    const __uint128_t product = __uint128_t{a} * b;
    auto high = static_cast<uint64_t>(product >> 64);
    // A signed product is less by the other factor for each factor that is negative.
    high = MultiplyAdd(a, static_cast<int32_t>(HighHalf(b) & factor) >> 31, high);
    high = MultiplyAdd(b, static_cast<int32_t>(HighHalf(a) & factor) >> 31, high);
    result = Pick(signals & kPickProduct, static_cast<uint64_t>(product), result);
    return Pick(signals & kPickHighProduct, high, result);
  }
}

// A step runs one row. Positions are addresses in shared memory.
struct IntegerUnit {
  uint32_t row = 0;
  uint32_t end = 0;  // The empty row that closes the program, and on which the unit stays.
  // Only words whose control is in this range run. It narrows around a taken branch.
  uint32_t first = 0;
  uint32_t limit = kNoBranch;

  uint32_t head = 0;  // The control of the row's first word.
  uint32_t next_control = 0;

  // From Read to Write.
  uint32_t control = 0;
  uint32_t kind_signals = 0;
  uint32_t signals = 0;
  uint32_t source = 0;
  uint32_t destination = 0;
  uint32_t target = 0;
  uint64_t a = 0;
  uint64_t slot = 0;
  uint64_t b = 0;

  template <typename Warp>
  RXHASH_HOST_DEVICE void Seek(const Warp& warp, uint32_t lane, uint32_t address) {
    row = address;
    head = warp.template Load<uint32_t>(row);
    next_control = warp.template Load<uint32_t>(row + lane * kCellSize);
  }

  // The first part of a step: reads the operands, stores, and fetches the next row.
  template <bool kOnChip, typename Warp>
  RXHASH_HOST_DEVICE void Read(Warp& warp, uint32_t lane, uint32_t image, const Scratchpad& scratchpad) {
    control = next_control;
    const uint32_t own_cell = row + lane * kCellSize;
    const uint32_t last_cell = Word::LastCell(head, row);
    const uint32_t before_immediate = Word::LastControl(head, own_cell);
    const bool seated = (own_cell <= Word::LastControl(head, row)) & (control >= first);
    Word now{control, 0};
    source = now.B(image);
    destination = now.A(image);
    warp.LoadIf(seated, source, slot);
    warp.LoadOrZero(before_immediate < last_cell, before_immediate + kCellSize, now.immediate);
    warp.LoadIf(seated, warp.signal_table() | now.signals_offset(), kind_signals);
    warp.LoadIf(seated, destination, a);
    Seek(warp, lane, std::min(last_cell + kCellSize, end));
    b = slot + SignExtend(now.immediate);
    signals = (seated & (control < limit)) ? kind_signals : 0;
    target = now.Target(image);
    const uint32_t offset = ScratchpadOffset();
    const bool near = kOnChip && IsSpread(offset);
    if (kOnChip) warp.StoreIf(near & ((signals & kStores) != 0), scratchpad.on_chip + offset, a);
    warp.StoreWordIf(near ? 0 : signals & kStores, kOnChip ? kSpreadSize : offset, scratchpad.At<uint8_t>(offset), a);
  }

  // The second part, once every lane of the team has read.
  template <bool kOnChip, bool kOddRow, typename Warp>
  RXHASH_HOST_DEVICE void Write(Warp& warp, uint32_t image, const Scratchpad& scratchpad) {
    const uint32_t offset = ScratchpadOffset();
    const bool near = kOnChip && IsSpread(offset);
    const bool loads_near = near & ((signals & kLoads) != 0);
    uint64_t loaded = 0;
    if (kOnChip) warp.LoadIf(loads_near, scratchpad.on_chip + offset, loaded);
    warp.StartLoadIf(near ? 0 : signals & kLoads, target, scratchpad.At<uint8_t>(offset));
    const uint64_t sum = MultiplyAdd(b, SignedByte<kFactorByte>(signals), a);
    const uint32_t condition = ShiftLeft(static_cast<uint32_t>(sum), signals);
    if (kOddRow) warp.StoreIf(signals & kSwaps, source, a);
    if (kOddRow && (signals & kWritesTarget) != 0) destination = target;
    warp.StoreIf(signals & kWritesResult, destination, Evaluate<kOddRow>(signals, a, b, sum));
    warp.StoreIfBelow(signals & kBranches, condition, 1U << (32 - randomx::kJumpBits), image + kTakenSlot * kSlotSize,
                      control);
    if (kOnChip) warp.StoreIf(loads_near, target, loaded);
    warp.template AwaitLoads<LoadLatency(kOnChip) - 1>();
  }

  // Between steps. After a taken branch the team runs only the words that precede it.
  template <typename Warp>
  RXHASH_HOST_DEVICE void ReadLimit(const Warp& warp, uint32_t image) {
    limit = warp.template Load<uint32_t>(image + kTakenSlot * kSlotSize);
  }

 private:
  RXHASH_HOST_DEVICE uint32_t ScratchpadOffset() const {
    return static_cast<uint32_t>(b) & signals & (randomx::kMaxScratchpadSize - 8);
  }
};

}  // namespace rxhash::cuda::vm
