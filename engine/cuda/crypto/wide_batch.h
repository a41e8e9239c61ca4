// The operations of engine/crypto/wide_uint.h over arrays, on a GPU.
#pragma once

#include "engine/crypto/wide_uint.h"
#include "engine/cuda/runtime.h"

namespace rxhash::cuda {

// Each call queues `out[i] = operation(a[i], b[i])` for every i below `count` on `stream`, and fails only if the launch
// does. All arrays must be addressable by the GPU, and `out` must overlap no operand.
//
// The library holds widths of 1, 2, 4, 8, 16, 32 and 64 words. For another, include wide_batch.cuh in a .cu file.
template <size_t kWords>
struct WideBatch {
  using Uint = crypto::WideUint<kWords>;

  size_t count = 0;
  cudaStream_t stream = nullptr;

  absl::Status Compare(const Uint* a, const Uint* b, int* out) const;  // Gives -1, 0 or 1.
  absl::Status Add(const Uint* a, const Uint* b, crypto::Wrapped<kWords>* out) const;
  absl::Status Subtract(const Uint* a, const Uint* b, crypto::Wrapped<kWords>* out) const;
  absl::Status Multiply(const Uint* a, const Uint* b, crypto::WideUint<2 * kWords>* out) const;
  absl::Status ShiftLeft(const Uint* a, const size_t* b, Uint* out) const;
  absl::Status ShiftRight(const Uint* a, const size_t* b, Uint* out) const;
  absl::Status Divide(const Uint* a, const Uint* b, crypto::Division<kWords, kWords>* out) const;
};

}  // namespace rxhash::cuda
