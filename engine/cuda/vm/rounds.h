// The form of a program's floating-point instructions.
//
// Lane i runs stream i on register f_i and stream 4 + i on e_i. A stream is a run of 32-bit rounds. A round has a field
// for each of a fixed sequence of operations, the first in the lowest bits, and a field of zeros does nothing. So a
// place in a stream is a count of bits, and masking a round runs any part of it.
#pragma once

#include "engine/cuda/vm/branchless.h"
#include "engine/randomx/program.h"

namespace rxhash::cuda::vm {

inline constexpr uint32_t kTeamSize = 4;  // The lanes that run one hash.
inline constexpr uint32_t kStreamCount = 2 * kTeamSize;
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

// An operand is one of the four group A registers, or a pair of zeros or ones. It is stored XORed with its idle value.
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

// A floating-point instruction before it has a place.
struct FloatOperation {
  RoundFields fields;
  uint32_t value;
};

// `slot` holds the operand from memory or for CFROUND.
RXHASH_HOST_DEVICE FloatOperation TranslateFloat(const randomx::Instruction& in, uint32_t slot) {
  using randomx::Op;
  const auto tail = [](uint32_t flags, uint32_t operand) {
    return FloatOperation{{1U << kTailStart, kRoundBits - kTailStart}, flags >> kTailStart | operand};
  };
  const uint32_t group_a = in.src % 4;
  switch (in.op) {
    case Op::kFswapR:
      return {{kSwapsHalves, 1}, 1};
    case Op::kFaddR:
      return {{kAdditionStarts, kAdditionBits}, group_a ^ kIdleAddition};
    case Op::kFsubR:
      return {{kAdditionStarts, kAdditionBits}, (group_a | kSubtracts) ^ kIdleAddition};
    case Op::kFaddM:
      return tail(kAddsMemory | kKeepsSign, slot);
    case Op::kFsubM:
      return tail(kAddsMemory, slot);
    case Op::kFscalR:
      return {{kScalingStarts, 1}, 1};
    case Op::kFmulR:
      return {{kMultiplicationStarts, kOperandBits}, group_a ^ kOnesOperand};
    case Op::kFdivM:
      return tail(kDivides, slot);
    case Op::kFsqrtR:
      return tail(kTakesRoot, 0);
    default:
      return tail(kSetsRounding, slot);
  }
}

// A bit for each stream that runs the instruction.
RXHASH_HOST_DEVICE uint32_t StreamsOf(const randomx::Instruction& in) {
  using randomx::Op;
  if (in.op == Op::kCfround) return (1U << kStreamCount) - 1;
  if (in.op == Op::kFswapR) return 1U << in.dst;
  return 1U << (in.dst % kTeamSize + (in.op >= Op::kFmulR ? kTeamSize : 0));
}

}  // namespace rxhash::cuda::vm
