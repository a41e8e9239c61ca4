// Byte strings and words, for code that runs on both the CPU and a GPU.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#ifdef __CUDACC__
#define RXHASH_HOST_DEVICE __host__ __device__ __forceinline__
#define RXHASH_UNROLL _Pragma("unroll")
#else
#define RXHASH_HOST_DEVICE inline
#define RXHASH_UNROLL _Pragma("GCC unroll 16")
#endif

namespace rxhash {

static_assert(std::endian::native == std::endian::little, "Words are read from memory as RandomX orders them");

using ByteSpan = std::span<const uint8_t>;
using Hash256 = std::array<uint8_t, 32>;
using Hash512 = std::array<uint8_t, 64>;

inline ByteSpan AsBytes(std::string_view text) { return {reinterpret_cast<const uint8_t*>(text.data()), text.size()}; }
inline std::string_view AsText(ByteSpan bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

// The bytes of `object` in memory.
template <typename T>
RXHASH_HOST_DEVICE ByteSpan BytesOf(const T& object) {
  return {reinterpret_cast<const uint8_t*>(&object), sizeof object};
}

// Reads a T from any address, aligned or not.
template <typename T>
RXHASH_HOST_DEVICE T LoadBytes(const void* from) {
  T value;
  memcpy(static_cast<void*>(&value), from, sizeof value);
  return value;
}

template <typename T>
RXHASH_HOST_DEVICE void StoreBytes(void* to, const T& value) {
  memcpy(to, &value, sizeof value);
}

// The count is taken modulo 64.
RXHASH_HOST_DEVICE constexpr uint64_t RotateRight(uint64_t value, uint32_t count) {
  return value >> (count & 63) | value << (-count & 63);
}

RXHASH_HOST_DEVICE constexpr uint64_t SignExtend(uint32_t value) {
  return static_cast<uint64_t>(int64_t{static_cast<int32_t>(value)});
}

// 64 for zero.
RXHASH_HOST_DEVICE uint32_t LeadingZeros(uint64_t value) {
#ifdef __CUDA_ARCH__
  return __clzll(static_cast<int64_t>(value));
#else
  return std::countl_zero(value);
#endif
}

// The upper half of the 128-bit product.
RXHASH_HOST_DEVICE uint64_t MulHigh(uint64_t a, uint64_t b) {
#ifdef __CUDA_ARCH__
  return __umul64hi(a, b);
#else
  return static_cast<uint64_t>(__uint128_t{a} * b >> 64);
#endif
}

// The same with both factors read as two's complement.
RXHASH_HOST_DEVICE uint64_t SignedMulHigh(uint64_t a, uint64_t b) {
  return static_cast<uint64_t>(__int128_t{static_cast<int64_t>(a)} * static_cast<int64_t>(b) >> 64);
}

}  // namespace rxhash
