// Integer operations that the GPU's compiler would otherwise turn into branches or long sequences.
#pragma once

#include <bit>
#include <type_traits>

#include "engine/crypto/bytes.h"

namespace rxhash::cuda::vm {

#ifdef __CUDA_ARCH__

__device__ __forceinline__ uint32_t HighHalf(uint64_t value) { return __double2hiint(__longlong_as_double(value)); }

__device__ __forceinline__ uint64_t Join(uint32_t low, uint32_t high) {
  return __double_as_longlong(__hiloint2double(high, low));
}

// Of `a` only the bits that `mask` has in each half.
__device__ __forceinline__ uint64_t MaskedXor(uint64_t a, uint32_t mask, uint64_t b) {
  const auto half = [mask](uint32_t x, uint32_t y) {
    asm("lop3.b32 %0,%0,%1,%2,0x6a;" : "+r"(x) : "r"(mask), "r"(y));
    return x;
  };
  return Join(half(a, b), half(HighHalf(a), HighHalf(b)));
}

__device__ __forceinline__ uint64_t Pick(uint32_t condition, uint64_t if_set, uint64_t otherwise) {
  asm("{ .reg .pred p; setp.ne.u32 p,%1,0; @p mov.b64 %0,%2; }" : "+l"(otherwise) : "r"(condition), "l"(if_set));
  return otherwise;
}

__device__ __forceinline__ uint32_t ShiftLeft(uint32_t value, uint32_t count) {
  return __funnelshift_l(0, value, count);
}

template <uint32_t kByte>
__device__ __forceinline__ int32_t SignedByte(uint32_t value) {
  return __dp4a(static_cast<int32_t>(value), 1 << 8 * kByte, 0);
}

__device__ __forceinline__ uint32_t WeighBytes(uint32_t bytes, uint32_t weights, uint32_t addend) {
  return __dp4a(bytes, weights, addend);
}

__device__ __forceinline__ uint64_t MultiplyAdd(uint64_t value, int32_t factor, uint64_t addend) {
  const auto low = static_cast<uint32_t>(value);
  uint32_t sum = static_cast<uint32_t>(addend);
  uint32_t high = HighHalf(addend);
  asm("mad.lo.cc.u32 %0,%2,%4,%0; madc.hi.u32 %1,%2,%4,%1; mad.lo.u32 %1,%3,%4,%1; mad.lo.u32 %1,%2,%5,%1;"
      : "+r"(sum), "+r"(high)
      : "r"(low), "r"(HighHalf(value)), "r"(factor), "r"(factor >> 31));
  return Join(sum, high);
}

// Hides the mask from the optimiser, which would move it after a shift and so keep the shift from fusing with an add.
template <uint32_t kMask>
__device__ __forceinline__ uint32_t Masked(uint32_t value) {
  asm("and.b32 %0,%0,%1;" : "+r"(value) : "n"(kMask));
  return value;
}

__device__ __forceinline__ uint64_t Rotate(uint64_t value, uint32_t count) {
  const uint32_t low = (count & 32) != 0 ? HighHalf(value) : static_cast<uint32_t>(value);
  const uint32_t high = (count & 32) != 0 ? static_cast<uint32_t>(value) : HighHalf(value);
  return Join(__funnelshift_r(low, high, count), __funnelshift_r(high, low, count));
}

__device__ __forceinline__ uint32_t LowestBit(uint32_t value) { return __ffs(value) - 1; }

__device__ __forceinline__ uint32_t BitRun(uint32_t first, uint32_t count) {
  asm("bmsk.clamp.b32 %0,%0,%1;" : "+r"(first) : "r"(count));
  return first;
}

#else

inline uint32_t HighHalf(uint64_t value) { return value >> 32; }

inline uint64_t MaskedXor(uint64_t a, uint32_t mask, uint64_t b) { return (a & (uint64_t{mask} << 32 | mask)) ^ b; }

inline uint64_t Pick(uint32_t condition, uint64_t if_set, uint64_t otherwise) {
  return condition != 0 ? if_set : otherwise;
}

template <uint32_t kByte>
int32_t SignedByte(uint32_t value) {
  return static_cast<int8_t>(value >> 8 * kByte);
}

// Adds each byte times its weight. That takes a field out of a word on the GPU's multiplier, where a shift would load
// the adder, which is its busiest unit.
inline uint32_t WeighBytes(uint32_t bytes, uint32_t weights, uint32_t addend) {
  for (uint32_t shift = 0; shift < 32; shift += 8) addend += (bytes >> shift & 255) * (weights >> shift & 255);
  return addend;
}

inline uint64_t MultiplyAdd(uint64_t value, int32_t factor, uint64_t addend) {
  return value * static_cast<uint64_t>(int64_t{factor}) + addend;
}

// The count is taken modulo 32.
inline uint32_t ShiftLeft(uint32_t value, uint32_t count) { return value << (count & 31); }

template <uint32_t kMask>
uint32_t Masked(uint32_t value) {
  return value & kMask;
}

// To the right, by the count modulo 64.
inline uint64_t Rotate(uint64_t value, uint32_t count) { return RotateRight(value, count); }

// The number of the lowest bit that is set.
inline uint32_t LowestBit(uint32_t value) { return std::countr_zero(value); }

// Those of `count` bits from `first` on that lie in a word.
inline uint32_t BitRun(uint32_t first, uint32_t count) { return (count < 32 ? (1U << count) - 1 : ~0U) << first; }

#endif

// A field of bits, times a power of two.
template <uint32_t kFirstBit, uint32_t kBitCount, uint32_t kScale>
RXHASH_HOST_DEVICE uint32_t Field(uint32_t value) {
  const uint32_t field = Masked<((1U << kBitCount) - 1) << kFirstBit>(value);
  if constexpr ((1U << kFirstBit) < kScale) {
    return field * (kScale >> kFirstBit);
  } else {
    return field / ((1U << kFirstBit) / kScale);
  }
}

// Calls `action` with the number of each bit of kBits, as a constant, from the lowest up.
template <uint32_t kBits, typename Action>
RXHASH_HOST_DEVICE void ForEachBit(Action action) {
  if constexpr (kBits != 0) {
    constexpr uint32_t kLowest = std::countr_zero(kBits);
    action(std::integral_constant<uint32_t, kLowest>());
    ForEachBit<kBits&(kBits - 1)>(action);
  }
}

}  // namespace rxhash::cuda::vm
