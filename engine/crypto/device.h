// The primitives that RandomX is made of: AES, Blake2b, Argon2d and wide integers.
//
// Most are headers that compile for the CPU and for a GPU, so both back ends run the same code and it can be tested
// without a GPU. librxhash_crypto also offers AES and the integers in bulk, over host memory. This file and
// wide_arrays.h have the interfaces for that, which the CPU, engine/cuda/crypto and engine/opencl each implement.
#pragma once

#include <memory>
#include <string>

#include "engine/crypto/aes.h"

namespace rxhash::crypto {

// Not thread-safe: open one for each thread.
class AesDevice {
 public:
  virtual ~AesDevice() = default;

  virtual std::string name() const = 0;

  // Transforms each block of `in` into `out`, and waits. They may have any size and alignment, and pass through a
  // device's own memory a chunk at a time. Fails as CheckAesBuffers does, or with the device's error.
  virtual absl::Status Transform(const AesSchedule& schedule, ByteSpan in, std::span<uint8_t> out) = 0;

  // Uninitialised host memory of the kind that this device copies fastest. It may outlive the device.
  virtual absl::StatusOr<std::shared_ptr<uint8_t[]>> AllocateHost(size_t size) = 0;

  // Transforms a few blocks both ways, and fails with DataLoss unless the CPU gets the same. Opening a device calls it.
  absl::Status CheckAgainstCpu();
};

// A device with memory of its own takes data from host memory in chunks of this size. It has so many chunks under way,
// so that an upload, a kernel and a download overlap.
inline constexpr size_t kDeviceChunkBytes = 4 << 20;
inline constexpr size_t kDeviceChunkCount = 3;

}  // namespace rxhash::crypto
