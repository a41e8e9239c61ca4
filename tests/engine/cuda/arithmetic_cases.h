// One use of each floating-point operation, to run on the CPU and on a GPU.
#pragma once

#include <vector>

#include "absl/status/status.h"
#include "engine/cuda/vm/arithmetic.h"

namespace rxhash::cuda::vm {

struct ArithmeticCase {
  uint32_t mode;
  Pair f, addend;
  Pair e, operand;
  Pair sum, product, quotient, root;

  RXHASH_HOST_DEVICE void Compute() {
    const uint32_t f_sign = mode == Adder::kMirrored ? kSignBit : 0;
    sum = FlipBits(Adder(mode)(FlipBits(f, f_sign), FlipBits(addend, f_sign)), f_sign);
    const uint32_t e_sign = mode == Multiplier::kMirrored ? kSignBit : 0;
    const Multiplier multiplier(mode);
    product = FlipBits(multiplier.Multiply(FlipBits(e, e_sign), operand), e_sign);
    quotient = FlipBits(multiplier.RootOrQuotient(false, FlipBits(e, e_sign), operand), e_sign);
    root = FlipBits(multiplier.RootOrQuotient(true, FlipBits(e, e_sign), operand), e_sign);
  }
};

absl::Status ComputeOnGpu(std::vector<ArithmeticCase>& cases);

}  // namespace rxhash::cuda::vm
