// The OpenCL side of librxhash_crypto: AES in bulk, on devices that CUDA does not serve. RandomX does not run on
// OpenCL.
//
// Opening a device compiles the kernel from source and compares it with the CPU. Host memory then passes through the
// device in chunks, several at a time. runtime.h has the owners of OpenCL's handles.
#pragma once

#include "engine/crypto/device.h"
#include "engine/opencl/runtime.h"

namespace rxhash::opencl {

// Not thread-safe.
class Aes final : public crypto::AesDevice {
 public:
  // Compiles the kernel for FindDevice(index), takes 12 MiB of its memory, and checks it against the CPU.
  static absl::StatusOr<std::unique_ptr<Aes>> Open(size_t index);

  std::string name() const override { return NameOf(device_); }
  absl::Status Transform(const crypto::AesSchedule& schedule, ByteSpan in, std::span<uint8_t> out) override;
  absl::StatusOr<std::shared_ptr<uint8_t[]>> AllocateHost(size_t size) override;

  // For data that stays on the device: make its buffers and a queue in this context.
  cl_context context() const { return context_.get(); }
  cl_device_id device() const { return device_; }

  // Queues the transform of the first `count` blocks of `in`. `out` may be `in`.
  absl::Status Launch(const crypto::AesSchedule& schedule, cl_mem in, cl_mem out, size_t count, cl_command_queue queue);

 private:
  // Carries one chunk at a time to the device and back.
  struct Conveyor {
    Queue queue;
    Memory chunk;
  };

  explicit Aes(cl_device_id device) : device_(device) {}
  absl::Status Compile();
  absl::Status Allocate();
  absl::Status QueueChunks(const crypto::AesSchedule& schedule, ByteSpan in, std::span<uint8_t> out);

  cl_device_id device_;
  Context context_;
  Kernel kernel_;
  size_t group_size_ = 0;
  Memory tables_;
  std::array<Conveyor, crypto::kDeviceChunkCount> conveyors_;
};

}  // namespace rxhash::opencl
