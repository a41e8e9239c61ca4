// Unsigned integers of a fixed number of 64-bit words, for the CPU and a GPU. Nothing here allocates, fails or runs in
// constant time.
#pragma once

#include <compare>

#include "engine/crypto/bytes.h"

namespace rxhash::crypto {

// The least significant word comes first, as in GMP's mpn functions.
template <size_t kWords>
struct WideUint {
  static_assert(kWords > 0);

  std::array<uint64_t, kWords> words{};

  RXHASH_HOST_DEVICE static constexpr WideUint Max() {
    WideUint max;
    for (uint64_t& word : max.words) word = ~uint64_t{0};
    return max;
  }

  RXHASH_HOST_DEVICE constexpr bool IsZero() const {
    uint64_t any = 0;
    for (const uint64_t word : words) any |= word;
    return any == 0;
  }

  // The position of the highest set bit plus one; 0 for zero.
  RXHASH_HOST_DEVICE size_t BitWidth() const {
    size_t width = 0;
    for (size_t i = 0; i < kWords; ++i) {
      if (words[i] != 0) width = 64 * (i + 1) - LeadingZeros(words[i]);
    }
    return width;
  }

  RXHASH_HOST_DEVICE friend constexpr std::strong_ordering operator<=>(const WideUint& a, const WideUint& b) {
    for (size_t i = kWords; i-- > 0;) {
      if (a.words[i] != b.words[i]) return a.words[i] <=> b.words[i];
    }
    return std::strong_ordering::equal;
  }
  RXHASH_HOST_DEVICE friend constexpr bool operator==(const WideUint& a, const WideUint& b) { return (a <=> b) == 0; }
};

// -1, 0 or 1.
template <size_t kWords>
RXHASH_HOST_DEVICE constexpr int Order(const WideUint<kWords>& a, const WideUint<kWords>& b) {
  const std::strong_ordering order = a <=> b;
  return (order > 0) - (order < 0);
}

// Extends with zeros, or drops the high words.
template <size_t kTo, size_t kFrom>
RXHASH_HOST_DEVICE constexpr WideUint<kTo> Resize(const WideUint<kFrom>& a) {
  WideUint<kTo> resized;
  for (size_t i = 0; i < (kTo < kFrom ? kTo : kFrom); ++i) resized.words[i] = a.words[i];
  return resized;
}

// A result modulo 2^(64 kWords), and whether it wrapped: the carry of a sum or the borrow of a difference.
template <size_t kWords>
struct Wrapped {
  WideUint<kWords> value;
  bool overflow = false;
};

template <size_t kWords>
RXHASH_HOST_DEVICE constexpr Wrapped<kWords> Add(const WideUint<kWords>& a, const WideUint<kWords>& b) {
  Wrapped<kWords> sum;
  for (size_t i = 0; i < kWords; ++i) {
    const __uint128_t word = __uint128_t{a.words[i]} + b.words[i] + sum.overflow;
    sum.value.words[i] = static_cast<uint64_t>(word);
    sum.overflow = word >> 64 != 0;
  }
  return sum;
}

template <size_t kWords>
RXHASH_HOST_DEVICE constexpr Wrapped<kWords> Subtract(const WideUint<kWords>& a, const WideUint<kWords>& b) {
  Wrapped<kWords> difference;
  for (size_t i = 0; i < kWords; ++i) {
    const __uint128_t word = __uint128_t{a.words[i]} - b.words[i] - difference.overflow;
    difference.value.words[i] = static_cast<uint64_t>(word);
    difference.overflow = word >> 64 != 0;
  }
  return difference;
}

// The whole product.
template <size_t kLeft, size_t kRight>
RXHASH_HOST_DEVICE constexpr WideUint<kLeft + kRight> Multiply(const WideUint<kLeft>& a, const WideUint<kRight>& b) {
  WideUint<kLeft + kRight> product;
  // The unfinished words move down after each row. Their indices are then constants, and a GPU keeps them in registers.
  WideUint<kLeft> high;
  for (size_t j = 0; j < kRight; ++j) {
    const __uint128_t factor = b.words[j];
    __uint128_t sum = factor * a.words[0] + high.words[0];
    product.words[j] = static_cast<uint64_t>(sum);
    RXHASH_UNROLL
    for (size_t i = 1; i < kLeft; ++i) {
      sum = factor * a.words[i] + high.words[i] + (sum >> 64);
      high.words[i - 1] = static_cast<uint64_t>(sum);
    }
    high.words[kLeft - 1] = static_cast<uint64_t>(sum >> 64);
  }
  for (size_t i = 0; i < kLeft; ++i) product.words[kRight + i] = high.words[i];
  return product;
}

// Any count is allowed. Bits that leave are lost.
template <size_t kWords>
RXHASH_HOST_DEVICE constexpr WideUint<kWords> ShiftLeft(const WideUint<kWords>& a, size_t count) {
  WideUint<kWords> shifted;
  uint64_t below = 0;
  for (size_t from = 0; from + count / 64 < kWords; ++from) {
    shifted.words[from + count / 64] = a.words[from] << count % 64 | below >> 1 >> (63 - count % 64);
    below = a.words[from];
  }
  return shifted;
}

template <size_t kWords>
RXHASH_HOST_DEVICE constexpr WideUint<kWords> ShiftRight(const WideUint<kWords>& a, size_t count) {
  WideUint<kWords> shifted;
  uint64_t above = 0;
  for (size_t from = kWords; from-- > count / 64;) {
    shifted.words[from - count / 64] = a.words[from] >> count % 64 | above << 1 << (63 - count % 64);
    above = a.words[from];
  }
  return shifted;
}

template <size_t kDividend, size_t kDivisor>
struct Division {
  WideUint<kDividend> quotient;
  WideUint<kDivisor> remainder;
};

namespace wide_uint_internal {

// One step of long division (Knuth's algorithm D): reduces the `size` + 1 words at `rest` modulo the `size` words at
// `divisor` and returns the quotient. The divisor's top bit must be set, and the quotient must fit a word.
RXHASH_HOST_DEVICE uint64_t DivideStep(uint64_t* rest, const uint64_t* divisor, size_t size) {
  // The leading words give a quotient that is too large by 2 at most.
  const uint64_t top = divisor[size - 1];
  uint64_t quotient = ~uint64_t{0};
  if (rest[size] < top) quotient = static_cast<uint64_t>((__uint128_t{rest[size]} << 64 | rest[size - 1]) / top);

  uint64_t borrow = 0;
  for (size_t i = 0; i < size; ++i) {
    const __uint128_t product = __uint128_t{divisor[i]} * quotient + borrow;
    borrow = static_cast<uint64_t>(product >> 64) + (rest[i] < static_cast<uint64_t>(product));
    rest[i] -= static_cast<uint64_t>(product);
  }
  // A top word that is not zero means that the rest has gone negative.
  for (rest[size] -= borrow; rest[size] != 0; --quotient) {
    __uint128_t sum = 0;
    for (size_t i = 0; i < size; ++i) {
      sum = (sum >> 64) + rest[i] + divisor[i];
      rest[i] = static_cast<uint64_t>(sum);
    }
    rest[size] += static_cast<uint64_t>(sum >> 64);
  }
  return quotient;
}

}  // namespace wide_uint_internal

// Rounds down. A divisor of zero gives the largest quotient, and the dividend's low words as the remainder.
template <size_t kDividend, size_t kDivisor>
RXHASH_HOST_DEVICE Division<kDividend, kDivisor> Divide(const WideUint<kDividend>& dividend,
                                                        const WideUint<kDivisor>& divisor) {
  const size_t bits = divisor.BitWidth();
  if (bits == 0) return {WideUint<kDividend>::Max(), Resize<kDivisor>(dividend)};
  const size_t size = (bits + 63) / 64;
  if (size > kDividend) return {{}, Resize<kDivisor>(dividend)};

  const size_t shift = 64 * size - bits;
  const WideUint<kDivisor> normalized = ShiftLeft(divisor, shift);
  WideUint<kDividend + 1> rest = ShiftLeft(Resize<kDividend + 1>(dividend), shift);
  WideUint<kDividend> quotient;
  for (size_t i = kDividend - size + 1; i-- > 0;) {
    quotient.words[i] = wide_uint_internal::DivideStep(&rest.words[i], normalized.words.data(), size);
  }
  return {quotient, Resize<kDivisor>(ShiftRight(rest, shift))};
}

}  // namespace rxhash::crypto
