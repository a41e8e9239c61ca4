// The cipher of engine/crypto/aes.h on a GPU.
#pragma once

#include "engine/crypto/device.h"
#include "engine/cuda/runtime.h"

namespace rxhash::cuda {

// Belongs to the device that was current when it was opened, which must be current for each call. Not thread-safe.
class GpuAes {
 public:
  // Takes 12 MiB of device memory. Fails if there is no GPU or no kernel for it.
  static absl::StatusOr<GpuAes> Open();

  // Queues the transform of blocks that the GPU can address. `out` is `in`, or does not overlap it.
  absl::Status Launch(const crypto::AesSchedule& schedule, const crypto::AesBlock* in, crypto::AesBlock* out,
                      size_t count, cudaStream_t stream) const;

  // Transforms host memory of any size and alignment, and waits. With pinned memory, uploads and downloads overlap.
  // Fails as crypto::CheckAesBuffers does, or with the GPU's error.
  absl::Status Transform(const crypto::AesSchedule& schedule, ByteSpan in, std::span<uint8_t> out);

 private:
  // Carries one chunk at a time to the GPU and back.
  struct Conveyor {
    Stream stream;
    DeviceBuffer<crypto::AesBlock> chunk;
  };

  GpuAes() = default;
  absl::Status QueueChunks(const crypto::AesSchedule& schedule, ByteSpan in, std::span<uint8_t> out);

  int multiprocessors_ = 0;
  int resident_blocks_ = 0;  // On each multiprocessor.
  std::array<Conveyor, crypto::kDeviceChunkCount> conveyors_;
};

}  // namespace rxhash::cuda
