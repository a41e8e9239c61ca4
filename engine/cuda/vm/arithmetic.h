// Double-precision arithmetic in a rounding mode that differs from lane to lane. Every result is the one IEEE 754 asks
// for. On the host it needs -frounding-math, and starts and ends in round-to-nearest.
//
// A GPU instruction names its rounding mode, so a warp pays for each mode that a lane might want. One is saved by
// mirroring: rounding up is rounding down between two changes of sign, the signs of zeros included. In a class's mode
// `kMirrored` the register and the results are negated, and so is an addend.
#pragma once

#include <cmath>

#include "engine/cuda/vm/branchless.h"
#include "engine/randomx/program.h"
#include "engine/randomx/rounding.h"

namespace rxhash::cuda::vm {

// The values of the fprc register.
enum Rounding : uint32_t { kNearest, kDown, kUp, kTowardZero };

// A floating-point register.
struct alignas(16) Pair {
  double low, high;
};

template <typename To, typename From>
RXHASH_HOST_DEVICE To Reinterpret(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  return LoadBytes<To>(&from);
}

inline constexpr uint32_t kSignBit = 1U << 31;

// XORs the upper 32 bits.
RXHASH_HOST_DEVICE double FlipBits(double value, uint32_t mask) {
#ifdef __CUDA_ARCH__
  return __hiloint2double(__double2hiint(value) ^ mask, __double2loint(value));
#else
  return Reinterpret<double>(Reinterpret<uint64_t>(value) ^ uint64_t{mask} << 32);
#endif
}

RXHASH_HOST_DEVICE Pair FlipBits(const Pair& pair, uint32_t mask) {
  return {FlipBits(pair.low, mask), FlipBits(pair.high, mask)};
}

RXHASH_HOST_DEVICE double Choose(bool condition, double if_true, double otherwise) {
#ifdef __CUDA_ARCH__
  asm("{ .reg .pred p; setp.ne.u32 p,%1,0; selp.f64 %0,%2,%0,p; }"
      : "+d"(otherwise)
      : "r"(uint32_t{condition}), "d"(if_true));
  return otherwise;
#else
  return condition ? if_true : otherwise;
#endif
}

RXHASH_HOST_DEVICE Pair ToGroupF(uint64_t word) {
  return {static_cast<double>(static_cast<int32_t>(word)), static_cast<double>(static_cast<int32_t>(word >> 32))};
}

RXHASH_HOST_DEVICE Pair ToGroupE(uint64_t word, const randomx::FloatBits& mask) {
  const auto force = [](double value, uint64_t bits) {
    return Reinterpret<double>((Reinterpret<uint64_t>(value) & randomx::kGroupEKeptBits) | bits);
  };
  const Pair pair = ToGroupF(word);
  return {force(pair.low, mask[0]), force(pair.high, mask[1])};
}

#ifdef __CUDA_ARCH__

// x * y + z, rounded once.
template <Rounding kMode>
__device__ __forceinline__ double Fused(double x, double y, double z) {
  if constexpr (kMode == kDown) return __fma_rd(x, y, z);
  if constexpr (kMode == kUp) return __fma_ru(x, y, z);
  if constexpr (kMode == kTowardZero) return __fma_rz(x, y, z);
  return __fma_rn(x, y, z);
}

// These two are right to about 20 bits.
__device__ __forceinline__ double RoughReciprocal(double x) {
  asm("rcp.approx.ftz.f64 %0,%0;" : "+d"(x));
  return x;
}

__device__ __forceinline__ double RoughReciprocalRoot(double x) {
  asm("rsqrt.approx.ftz.f64 %0,%0;" : "+d"(x));
  return x;
}

#else

// Volatile keeps the arithmetic between the two changes of mode.
template <Rounding kMode>
double Fused(double x, double y, double z) {
  volatile double held = x;
  if (kMode != kNearest) randomx::ScopedRounding::Set(kMode);
  held = std::fma(held, y, z);
  if (kMode != kNearest) randomx::ScopedRounding::Set(kNearest);
  return held;
}

inline double Roughen(double x) { return Reinterpret<double>(Reinterpret<uint64_t>(x) >> 32 << 32); }
inline double RoughReciprocal(double x) { return Roughen(1 / Roughen(x)); }
inline double RoughReciprocalRoot(double x) { return Roughen(1 / std::sqrt(Roughen(x))); }

#endif

// Adds in three modes in turn, with the addend weighted by zero in all but the lane's own. The result is exact even for
// zeros: a zero of the addend's sign changes only a sum of -0, and only if the whole addend would change it too.
class Adder {
 public:
  static constexpr Rounding kMirrored = kDown;

  RXHASH_HOST_DEVICE explicit Adder(uint32_t mode)
      : nearest_(mode == kNearest ? 1 : 0),
        up_(mode == kUp || mode == kMirrored ? 1 : 0),
        toward_zero_(mode == kTowardZero ? 1 : 0) {}

  RXHASH_HOST_DEVICE Pair operator()(const Pair& x, const Pair& y) const {
    return {Add(x.low, y.low), Add(x.high, y.high)};
  }

 private:
  RXHASH_HOST_DEVICE double Add(double x, double y) const {
    return Fused<kTowardZero>(y, toward_zero_, Fused<kUp>(y, up_, Fused<kNearest>(y, nearest_, x)));
  }

  double nearest_, up_, toward_zero_;
};

// A quotient or root, and what is known of its error. The error is remainder * slope, to far better than 16 bits.
struct Candidate {
  double value, remainder, slope;

  RXHASH_HOST_DEVICE static Candidate Quotient(double x, double divisor) {
    const double rough = RoughReciprocal(divisor);
    const double slope = ::fma(::fma(-divisor, rough, 1.0), rough, rough);
    const double close = x * slope;
    const double value = ::fma(::fma(-close, divisor, x), slope, close);
    return {value, ::fma(-value, divisor, x), slope};
  }

  RXHASH_HOST_DEVICE static Candidate Root(double x) {
    const double inverse = RoughReciprocalRoot(x);
    const double rough = x * inverse;
    const double rough_slope = 0.5 * inverse;
    const double error = ::fma(-rough, rough_slope, 0.5);
    const double close = ::fma(rough, error, rough);
    const double slope = ::fma(rough_slope, error, rough_slope);
    const double value = ::fma(::fma(-close, close, x), slope, close);
    return {value, ::fma(-value, value, x), slope};
  }

  // Proves that no double is nearer: even an overstated error does not move it. False for infinities and overflows.
  RXHASH_HOST_DEVICE bool IsNearest() const { return ::fma(remainder, slope * (1 + 0x1p-16), value) == value; }
};

// Tests both at once, with no branch between.
RXHASH_HOST_DEVICE bool AreNearest(const Candidate& low, const Candidate& high) {
  const bool first = low.IsNearest();
  const bool second = high.IsNearest();
  return first && second;
}

// The values of group E are positive, so rounding toward zero is rounding down. A remainder could underflow below
// 2^-900, but they start above 2^-256: it would take one iteration over 640 divisions by nearly 2 to get there.
class Multiplier {
 public:
  static constexpr Rounding kMirrored = kUp;

  RXHASH_HOST_DEVICE explicit Multiplier(uint32_t mode) : mode_(mode) {}

  RXHASH_HOST_DEVICE Pair Multiply(const Pair& x, const Pair& y) const {
    return {Multiply(x.low, y.low), Multiply(x.high, y.high)};
  }

  RXHASH_HOST_DEVICE Pair Divide(const Pair& x, const Pair& divisor) const {
    const Candidate low = Candidate::Quotient(x.low, divisor.low);
    const Candidate high = Candidate::Quotient(x.high, divisor.high);
    if (AreNearest(low, high)) return {Redirect(low, 0), Redirect(high, 0)};
    const auto slowly = [&](double dividend, double by) {
      const double nearest = dividend / by;
      return RedirectSlowly(nearest, ::fma(-nearest, by, dividend));
    };
    return {slowly(::fabs(x.low), divisor.low), slowly(::fabs(x.high), divisor.high)};
  }

  RXHASH_HOST_DEVICE Pair Root(const Pair& x) const {
    const Candidate low = Candidate::Root(::fabs(x.low));
    const Candidate high = Candidate::Root(::fabs(x.high));
    if (AreNearest(low, high)) return {Redirect(low, mirror()), Redirect(high, mirror())};
    const auto slowly = [&](double square) {
      const double nearest = ::sqrt(square);
      return RedirectSlowly(nearest, ::fma(-nearest, nearest, square));
    };
    return {slowly(::fabs(x.low)), slowly(::fabs(x.high))};
  }

 private:
  RXHASH_HOST_DEVICE uint32_t mirror() const { return mode_ == kMirrored ? kSignBit : 0; }

  RXHASH_HOST_DEVICE double Multiply(double x, double y) const {
    return Choose(mode_ == kNearest, x * y, Fused<kDown>(x, y, 0));
  }

  // From the nearest double to the lane's rounding, with `sign` applied. Any small part of the error does that.
  RXHASH_HOST_DEVICE double Redirect(const Candidate& nearest, uint32_t sign) const {
    const double part = FlipBits(mode_ == kNearest ? 0 : 0x1p-1022, sign);
    return Fused<kDown>(nearest.remainder, part, FlipBits(nearest.value, sign));
  }

  // The same for a positive value, which may be infinite. An overflow leaves a negative remainder, and an infinite
  // operand leaves a NaN, which moves nothing.
  RXHASH_HOST_DEVICE double RedirectSlowly(double nearest, double remainder) const {
    const int64_t step = mode_ == kUp && remainder > 0 ? 1 : mode_ % 2 != 0 && remainder < 0 ? -1 : 0;
    return FlipBits(Reinterpret<double>(Reinterpret<int64_t>(nearest) + step), mirror());
  }

  uint32_t mode_;
};

}  // namespace rxhash::cuda::vm
