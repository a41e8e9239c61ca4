// The form of a program's floating-point instructions.
//
// Lane i runs stream i on register f_i and stream 4 + i on e_i. A stream is a run of 32-bit rounds. A round has a field
// for each of a fixed sequence of operations, the first in the lowest bits, and a field of zeros does nothing. So a
// place in a stream is a count of bits, and masking a round runs any part of it.
#pragma once

#include "engine/cuda/vm/branchless.h"

namespace rxhash::cuda::vm {

inline constexpr uint32_t kRoundBits = 32;

// The fields of one kind in a round.
struct RoundFields {
  uint32_t starts;  // A bit for the first bit of each.
  uint32_t width;

  // The first of them at or after a place in a stream.
  RXHASH_HOST_DEVICE uint32_t Next(uint32_t place) const {
    const uint32_t later = starts >> place % kRoundBits;
    return later != 0 ? place + LowestBit(later) : (place | (kRoundBits - 1)) + 1 + LowestBit(starts);
  }
};

// These name a pair of slots, counted from the first group A register. They are stored XORed with their idle value.
inline constexpr uint32_t kOperandBits = 3;
inline constexpr uint32_t kZerosOperand = 4;
inline constexpr uint32_t kOnesOperand = 5;

// An f round: two additions, a scaling, an addition, a scaling. An idle addition subtracts zero.
inline constexpr uint32_t kAdditionStarts = 1 << 0 | 1 << 4 | 1 << 9;
inline constexpr uint32_t kAdditionBits = kOperandBits + 1;
inline constexpr uint32_t kSubtracts = 1 << kOperandBits;
inline constexpr uint32_t kIdleAddition = kZerosOperand | kSubtracts;
inline constexpr uint32_t kScalingStarts = 1 << 8 | 1 << 13;

// An e round: three multiplications.
inline constexpr uint32_t kMultiplicationStarts = 1 << 0 | 1 << 3 | 1 << 6;

// Both go on with a swap, and end with one operation that may have an operand in a slot of its own.
inline constexpr uint32_t kSwapsHalves = 1 << 19;
inline constexpr uint32_t kTailStart = 20;
inline constexpr uint32_t kTailSlotBits = 9;
enum TailFlag : uint32_t {
  kSetsRounding = 1 << 29,
  kAddsMemory = 1 << 30,  // In an f round.
  kKeepsSign = 1U << 31,  // With kAddsMemory, which subtracts without it.
  kDivides = 1 << 30,     // In an e round.
  kTakesRoot = 1U << 31,
};

}  // namespace rxhash::cuda::vm
