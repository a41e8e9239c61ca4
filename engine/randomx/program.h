// Decoding of a VM program's bytes, for the CPU and the GPU (specification, chapters 4.3 to 5).
#pragma once

#include <algorithm>

#include "engine/randomx/algorithm.h"

namespace rxhash::randomx {

inline constexpr uint64_t kScaleMask = 0x80F0000000000000;  // FSCAL_R
inline constexpr uint64_t kGroupEKeptBits = ((uint64_t{1} << 56) - 1) & ~((uint64_t{1} << 22) - 1);

// The output of AesGenerator4R. An algorithm uses the first program_size instruction words.
struct alignas(16) ProgramBytes {
  std::array<uint64_t, 16> configuration;
  std::array<uint64_t, kMaxProgramSize> instructions;
};

// The bits of a floating-point register, low half first.
using FloatBits = std::array<uint64_t, 2>;

// Laid out as it is hashed.
struct alignas(16) RegisterFile {
  std::array<uint64_t, 8> r;
  std::array<FloatBits, 4> f;
  std::array<FloatBits, 4> e;
  std::array<FloatBits, 4> a;
  friend bool operator==(const RegisterFile&, const RegisterFile&) = default;
};

struct Configuration {
  std::array<FloatBits, 4> a;
  FloatBits e_mask;  // A group E value is the converted integer's kGroupEKeptBits, ORed with this.
  uint32_t ma;
  uint32_t mx;
  uint32_t dataset_offset;  // In items.
  std::array<uint8_t, 4> address_registers;
};

RXHASH_HOST_DEVICE Configuration Configure(const std::array<uint64_t, 16>& words) {
  Configuration config{};
  for (int i = 0; i < 8; ++i) {
    config.a[i / 2][i % 2] = ((words[i] >> 59) + 1023) << 52 | (words[i] & ((uint64_t{1} << 52) - 1));
  }
  for (int half = 0; half < 2; ++half) {
    config.e_mask[half] = (0x30 | words[14 + half] >> 60) << 56 | (words[14 + half] & ((1 << 22) - 1));
  }
  config.ma = static_cast<uint32_t>(words[8]);
  config.mx = static_cast<uint32_t>(words[10]);
  config.dataset_offset = static_cast<uint32_t>(words[13] % (kDatasetExtraItemCount + 1));
  for (int i = 0; i < 4; ++i) config.address_registers[i] = static_cast<uint8_t>(2 * i + (words[12] >> i & 1));
  return config;
}

// The dataset item that a value of ma or mx selects.
RXHASH_HOST_DEVICE uint32_t DatasetIndex(uint32_t dataset_offset, uint32_t address) {
  return dataset_offset + static_cast<uint32_t>(address / kItemSize) % kDatasetBaseItemCount;
}

// 2^x / divisor for the largest x that keeps it below 2^64. The divisor is neither 0 nor a power of two.
RXHASH_HOST_DEVICE uint64_t Reciprocal(uint32_t divisor) {
  uint32_t bits = 0;
#ifdef __CUDA_ARCH__
  bits = 32 - __clz(divisor);
#else
  bits = std::bit_width(divisor);
#endif
  const uint64_t top = uint64_t{1} << (31 + bits);
  return (top / divisor) << 32 | ((top % divisor) << 32) / divisor;
}

enum class Level : uint8_t { kL1, kL2, kL3 };

// Turns an address into the offset of an aligned word in a scratchpad level.
RXHASH_HOST_DEVICE uint32_t AddressMask(const VmParams& params, Level level) {
  return (level == Level::kL1 ? params.l1_size : level == Level::kL2 ? params.l2_size : params.l3_size) - 8;
}

struct Instruction {
  Op op;
  uint8_t dst;  // Modulo 8. Floating-point instructions but FSWAP_R use it modulo 4.
  uint8_t src;  // Modulo 8. As a group A register it is used modulo 4.
  uint8_t mod;
  uint32_t imm;

  RXHASH_HOST_DEVICE uint32_t shift() const { return mod >> 2 & 3; }
  RXHASH_HOST_DEVICE uint32_t condition() const { return mod >> 4; }

  RXHASH_HOST_DEVICE bool LoadsInteger() const {
    return op == Op::kIaddM || op == Op::kIsubM || op == Op::kImulM || op == Op::kImulhM || op == Op::kIsmulhM ||
           op == Op::kIxorM;
  }

  // The level of an instruction that reads or writes memory. An integer load from L3 uses no address register.
  RXHASH_HOST_DEVICE Level level() const {
    if (op == Op::kIstore ? condition() >= 14 : LoadsInteger() && src == dst) return Level::kL3;
    return (mod & 3) == 0 ? Level::kL2 : Level::kL1;
  }

  // CBRANCH adds this (sign-extended) to its register, and jumps if the bits of the mask are then all zero.
  RXHASH_HOST_DEVICE uint32_t branch_addend() const {
    const uint32_t bit = uint32_t{1} << (condition() + kJumpOffset);
    return (imm | bit) & ~(bit >> 1);
  }
  RXHASH_HOST_DEVICE uint32_t branch_mask() const { return ((1U << kJumpBits) - 1) << (condition() + kJumpOffset); }
};

RXHASH_HOST_DEVICE Instruction Decode(const VmParams& params, uint64_t word) {
  Instruction in{params.ops[word & 255], static_cast<uint8_t>(word >> 8 & 7), static_cast<uint8_t>(word >> 16 & 7),
                 static_cast<uint8_t>(word >> 24), static_cast<uint32_t>(word >> 32)};
  if ((in.op == Op::kImulRcp && (in.imm & (in.imm - 1)) == 0) || (in.op == Op::kIswapR && in.src == in.dst)) {
    in.op = Op::kNop;
  }
  return in;
}

// A word that decodes to `in`, for crafting programs. Op::kNop becomes an ISWAP_R of a register with itself.
inline uint64_t Encode(const VmParams& params, const Instruction& in) {
  const bool nop = in.op == Op::kNop;
  const uint64_t opcode =
      std::find(params.ops.begin(), params.ops.end(), nop ? Op::kIswapR : in.op) - params.ops.begin();
  return opcode | uint64_t{in.dst} << 8 | uint64_t{nop ? in.dst : in.src} << 16 | uint64_t{in.mod} << 24 |
         uint64_t{in.imm} << 32;
}

// Finds where each CBRANCH jumps to. Give it a program's instructions in order.
class BranchTargets {
 public:
  // Notes the instruction at `index`. For a CBRANCH the result is the index that it jumps to.
  RXHASH_HOST_DEVICE uint32_t Next(const Instruction& in, uint32_t index) {
    const uint32_t target = after_last_write_[in.dst];
    const auto next = static_cast<uint16_t>(index + 1);
    if (in.op <= Op::kIswapR) after_last_write_[in.dst] = next;
    if (in.op == Op::kIswapR) after_last_write_[in.src] = next;
    if (in.op == Op::kCbranch) after_last_write_ = {next, next, next, next, next, next, next, next};
    return target;
  }

 private:
  std::array<uint16_t, 8> after_last_write_{};
};

// The rounding mode after a CFROUND whose rotated source is `value`.
RXHASH_HOST_DEVICE uint32_t NextRoundingMode(bool v2, uint32_t mode, uint64_t value) {
  return v2 && (value & 60) != 0 ? mode : static_cast<uint32_t>(value & 3);
}

}  // namespace rxhash::randomx
