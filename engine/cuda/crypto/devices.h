// The CUDA side of librxhash_crypto: AES and wide integers in bulk. The RandomX back end does not use it.
//
// gpu_aes.h and wide_batch.h launch kernels on data that is already on the GPU. This header, which needs no CUDA
// toolkit, wraps them in the interfaces that all devices share, and carries host memory to the GPU and back in chunks.
#pragma once

#include "engine/crypto/device.h"
#include "engine/crypto/wide_arrays.h"

namespace rxhash::cuda {

// Each fails with FailedPrecondition if there is no driver or no such GPU. Opening a device, and each call on it,
// makes its GPU the calling thread's current one.
absl::StatusOr<std::unique_ptr<crypto::AesDevice>> OpenAesDevice(size_t ordinal);
absl::StatusOr<std::unique_ptr<crypto::IntegerDevice>> OpenIntegerDevice(size_t ordinal);

}  // namespace rxhash::cuda
