// The cipher and the integers on a CUDA GPU, behind the interfaces that all devices share. Needs no CUDA toolkit.
#pragma once

#include "engine/crypto/device.h"
#include "engine/crypto/wide_arrays.h"

namespace rxhash::cuda {

// Each fails with FailedPrecondition if there is no driver or no such GPU. Opening a device, and each call on it,
// makes its GPU the calling thread's current one.
absl::StatusOr<std::unique_ptr<crypto::AesDevice>> OpenAesDevice(size_t ordinal);
absl::StatusOr<std::unique_ptr<crypto::IntegerDevice>> OpenIntegerDevice(size_t ordinal);

}  // namespace rxhash::cuda
