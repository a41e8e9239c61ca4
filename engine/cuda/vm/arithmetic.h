// Double-precision arithmetic in a rounding mode that differs from lane to lane. Every result is the one IEEE 754 asks
// for. On the CPU it needs -frounding-math, and starts and ends in round-to-nearest.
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

// Adds to the upper 32 bits, which spares the few floating-point units of most GPUs a multiplication.
inline constexpr int32_t kExponentUnit = 1 << 20;
RXHASH_HOST_DEVICE double AddToHighBits(double value, int32_t amount) {
#ifdef __CUDA_ARCH__
  return __hiloint2double(static_cast<uint32_t>(__double2hiint(value)) + amount, __double2loint(value));
#else
  return Reinterpret<double>(Reinterpret<uint64_t>(value) + (static_cast<uint64_t>(amount) << 32));
#endif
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

  // The root of `x`, or else x / divisor. Both solve value * factor = x, where a root is its own factor. So they take
  // the same steps, and a warp pays for them once although its lanes differ.
  RXHASH_HOST_DEVICE static Candidate For(bool root, double x, double divisor) {
    const auto factor = [&](double estimate) { return Choose(root, estimate, divisor); };
    const double inverse = Choose(root, RoughReciprocalRoot(x), RoughReciprocal(divisor));
    const double rough = x * inverse;
    const double rough_slope = AddToHighBits(inverse, root ? -kExponentUnit : 0);
    const double error = ::fma(-factor(rough), rough_slope, root ? 0.5 : 1.0);
    const double close = ::fma(rough, error, rough);
    const double slope = ::fma(rough_slope, error, rough_slope);
    const double value = ::fma(::fma(-close, factor(close), x), slope, close);
    return {value, ::fma(-value, factor(value), x), slope};
  }

  // Proves that no double is nearer: even an error overstated by 2^-16 or more does not move it. False for infinities
  // and overflows.
  RXHASH_HOST_DEVICE bool IsNearest() const {
    return ::fma(remainder, AddToHighBits(slope, kExponentUnit >> 15), value) == value;
  }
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

  // The root of `x`, or else x / divisor.
  RXHASH_HOST_DEVICE Pair RootOrQuotient(bool root, const Pair& x, const Pair& divisor) const {
    const Candidate low = Candidate::For(root, ::fabs(x.low), divisor.low);
    const Candidate high = Candidate::For(root, ::fabs(x.high), divisor.high);
    if (AreNearest(low, high)) return {Redirect(low), Redirect(high)};
    const auto slowly = [&](double operand, double by) {
      const double nearest = root ? ::sqrt(operand) : operand / by;
      return RedirectSlowly(nearest, ::fma(-nearest, root ? nearest : by, operand));
    };
    return {slowly(::fabs(x.low), divisor.low), slowly(::fabs(x.high), divisor.high)};
  }

 private:
  RXHASH_HOST_DEVICE uint32_t mirror() const { return mode_ == kMirrored ? kSignBit : 0; }

  RXHASH_HOST_DEVICE double Multiply(double x, double y) const {
    return Choose(mode_ == kNearest, x * y, Fused<kDown>(x, y, 0));
  }

  // From the nearest double to the lane's rounding. Any small part of the error does that.
  RXHASH_HOST_DEVICE double Redirect(const Candidate& nearest) const {
    const double part = FlipBits(mode_ == kNearest ? 0 : 0x1p-1022, mirror());
    return Fused<kDown>(nearest.remainder, part, FlipBits(nearest.value, mirror()));
  }

  // The same for a value that may be infinite. An overflow leaves a negative remainder, and an infinite
  // operand leaves a NaN, which moves nothing.
  RXHASH_HOST_DEVICE double RedirectSlowly(double nearest, double remainder) const {
    const int64_t step = mode_ == kUp && remainder > 0 ? 1 : mode_ % 2 != 0 && remainder < 0 ? -1 : 0;
    return FlipBits(Reinterpret<double>(Reinterpret<int64_t>(nearest) + step), mirror());
  }

  uint32_t mode_;
};

}  // namespace rxhash::cuda::vm
