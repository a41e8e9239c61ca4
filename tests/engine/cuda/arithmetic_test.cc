// The GPU's floating-point operations against the processor's own, bit for bit, in every rounding mode.

#include <gtest/gtest.h>

#include <random>

#include "absl/strings/str_format.h"
#include "engine/cuda/backend.h"
#include "tests/engine/cuda/arithmetic_cases.h"
#include "tests/engine/cuda/test_gpu.h"

namespace rxhash::cuda::vm {
namespace {

class Operands {
 public:
  std::vector<ArithmeticCase> Cases(size_t count) {
    std::vector<ArithmeticCase> cases(count);
    for (ArithmeticCase& next : cases) {
      next.mode = Below(4);
      std::tie(next.f.low, next.addend.low) = ForSum();
      std::tie(next.f.high, next.addend.high) = ForSum();
      std::tie(next.e.low, next.operand.low) = ForProduct();
      std::tie(next.e.high, next.operand.high) = ForProduct();
    }
    return cases;
  }

 private:
  static constexpr double kLargest = std::numeric_limits<double>::max();

  int Below(int bound) { return static_cast<int>(random_() % bound); }
  double Mantissa() { return std::bit_cast<double>(random_() >> 12 | uint64_t{0x3ff} << 52); }
  double Sign() { return Below(2) * 2 - 1; }

  std::pair<double, double> ForSum() {
    const auto draw = [this] { return Sign() * (Below(4) == 0 ? 0.0 : std::ldexp(Mantissa(), Below(120) - 70)); };
    const double x = draw();
    return {x, Below(4) == 0 ? Sign() * x : draw()};
  }

  // A quotient as close as any can come to a double, or with 54 bits to the midpoint of two.
  std::pair<double, double> HardQuotient(int bits) {
    const uint64_t divisor = random_() >> 11 | uint64_t{1} << 52 | 1;
    uint64_t inverse = divisor;
    for (int i = 0; i < 5; ++i) inverse *= 2 - divisor * inverse;
    const uint64_t quotient = (Below(2) == 0 ? inverse : -inverse) & ((uint64_t{1} << bits) - 1);
    const auto dividend = static_cast<uint64_t>((__uint128_t{quotient} * divisor + 1) >> bits);
    return {static_cast<double>(dividend), std::ldexp(static_cast<double>(divisor), -53 - Below(255))};
  }

  std::pair<double, double> ForProduct() {
    const double operand = Below(8) == 0 ? std::nextafter(1.0, Below(3)) : std::ldexp(Mantissa(), -Below(256));
    const int even_power = 2 * (Below(630) - 128);
    switch (Below(8)) {
      case 0:
        return {std::array{kLargest, std::nextafter(kLargest, 0.0), HUGE_VAL, 1.0, 0x1p-255}[Below(5)], operand};
      case 1:
        return HardQuotient(53 + Below(2));
      case 2:  // Roots just beside a double or a midpoint.
        return {std::ldexp(Below(2) == 0 ? 1 + Below(64) * 0x1p-52 : 1 - Below(64) * 0x1p-53, even_power), operand};
      case 3: {  // Exact results.
        const double small = 1 + Below(1 << 26) * 0x1p-26;
        return {std::ldexp(small * small, even_power), small};
      }
      default:
        return {std::ldexp(Mantissa(), Below(1280) - 256), operand};
    }
  }

  std::mt19937_64 random_{3};
};

testing::AssertionResult HalfIsRight(const ArithmeticCase& done, double Pair::* half) {
  const volatile double f = done.f.*half;
  const volatile double e = done.e.*half;
  std::array<volatile double, 4> expected{};
  {
    const randomx::ScopedRounding rounding(done.mode);
    expected[0] = f + done.addend.*half;
    expected[1] = e * done.operand.*half;
    expected[2] = e / done.operand.*half;
    expected[3] = std::sqrt(e);
  }
  const std::array results = {done.sum.*half, done.product.*half, done.quotient.*half, done.root.*half};
  for (size_t i = 0; i < results.size(); ++i) {
    const double right = expected[i];
    if (std::bit_cast<uint64_t>(results[i]) == std::bit_cast<uint64_t>(right)) continue;
    return testing::AssertionFailure() << absl::StrFormat(
               "the %s of %a and %a in mode %d is %a, not %a", std::array{"sum", "product", "quotient", "root"}[i],
               i == 0 ? f : e, i == 0 ? done.addend.*half : done.operand.*half, done.mode, right, results[i]);
  }
  return testing::AssertionSuccess();
}

void ExpectIeeeResults(const std::vector<ArithmeticCase>& cases) {
  for (const ArithmeticCase& done : cases) {
    ASSERT_TRUE(HalfIsRight(done, &Pair::low));
    ASSERT_TRUE(HalfIsRight(done, &Pair::high));
  }
}

TEST(Arithmetic, RoundsAsIeeeSays) {
  std::vector<ArithmeticCase> cases = Operands().Cases(100000);
  for (ArithmeticCase& next : cases) next.Compute();
  ExpectIeeeResults(cases);
}

TEST(Arithmetic, ProvesOnlyTheNearestDouble) {
  const Candidate third = Candidate::For(false, 1, 3);
  EXPECT_TRUE(third.IsNearest());
  for (const double toward : {0.0, 1.0}) {
    const double neighbour = std::nextafter(third.value, toward);
    EXPECT_FALSE((Candidate{neighbour, std::fma(-neighbour, 3, 1), third.slope}.IsNearest()));
  }
  EXPECT_FALSE(Candidate::For(false, 0x1p1000, 0x1p-100).IsNearest());
  EXPECT_FALSE(Candidate::For(true, HUGE_VAL, 1).IsNearest());
}

TEST(GpuArithmetic, RoundsAsIeeeSays) {
  if (const auto gpus = test::OpenTestGpus({.scratchpad_count = 1}); !gpus.ok()) RXHASH_SKIP_WITHOUT_GPU(gpus.status());
#if RXHASH_HAS_CUDA
  std::vector<ArithmeticCase> cases = Operands().Cases(4000000);
  ASSERT_EQ(ComputeOnGpu(cases), absl::OkStatus());
  ExpectIeeeResults(cases);
#endif
}

}  // namespace
}  // namespace rxhash::cuda::vm
