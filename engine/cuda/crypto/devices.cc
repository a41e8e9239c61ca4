#include "engine/cuda/crypto/devices.h"

#include "absl/strings/str_cat.h"
#include "engine/cuda/crypto/gpu_aes.h"
#include "engine/cuda/crypto/wide_batch.h"

namespace rxhash::cuda {
namespace {

using crypto::WideJob;
using crypto::WideOperation;

// Makes the GPU current, and gives its name.
absl::StatusOr<std::string> SelectGpu(size_t ordinal) {
  int count = 0;
  if (const cudaError_t error = cudaGetDeviceCount(&count); error != cudaSuccess) {
    return absl::FailedPreconditionError(
        error == cudaErrorInsufficientDriver
            ? absl::StrCat("no NVIDIA driver for CUDA ", CUDART_VERSION / 1000, " or later is installed")
            : cudaGetErrorString(error));
  }
  if (ordinal >= static_cast<size_t>(count)) {
    return absl::FailedPreconditionError(absl::StrCat("there is no GPU ", ordinal, "; this machine has ", count));
  }
  cudaDeviceProp properties{};
  RXHASH_CUDA_TRY(cudaSetDevice(ordinal));
  RXHASH_CUDA_TRY(cudaGetDeviceProperties(&properties, ordinal));
  return properties.name;
}

class CudaAes final : public crypto::AesDevice {
 public:
  CudaAes(int ordinal, std::string name, GpuAes aes)
      : ordinal_(ordinal), name_(std::move(name)), aes_(std::move(aes)) {}

  std::string name() const override { return name_; }

  absl::Status Transform(const crypto::AesSchedule& schedule, ByteSpan in, std::span<uint8_t> out) override {
    RXHASH_CUDA_TRY(cudaSetDevice(ordinal_));
    return aes_.Transform(schedule, in, out);
  }

  absl::StatusOr<std::shared_ptr<uint8_t[]>> AllocateHost(size_t size) override {
    RXHASH_CUDA_TRY(cudaSetDevice(ordinal_));
    const auto buffer = std::make_shared<PinnedBuffer<uint8_t>>();
    RXHASH_RETURN_IF_ERROR(buffer->Allocate(size));
    return std::shared_ptr<uint8_t[]>(buffer, buffer->data());
  }

 private:
  const int ordinal_;
  const std::string name_;
  GpuAes aes_;
};

// Carries one chunk of each array at a time to the GPU and back.
struct Conveyor {
  Stream stream;
  DeviceBuffer<uint8_t> a, b, out;
};

template <size_t kWords>
absl::Status LaunchWide(WideOperation operation, const Conveyor& on, size_t count) {
  using Batch = WideBatch<kWords>;
  const auto launch = [&]<typename A, typename B, typename Result>(absl::Status (Batch::*method)(A*, B*, Result*)
                                                                       const) {
    return (Batch{count, on.stream.get()}.*method)(reinterpret_cast<A*>(on.a.data()), reinterpret_cast<B*>(on.b.data()),
                                                   reinterpret_cast<Result*>(on.out.data()));
  };
  switch (operation) {
    case WideOperation::kCompare:
      return launch(&Batch::Compare);
    case WideOperation::kAdd:
      return launch(&Batch::Add);
    case WideOperation::kSubtract:
      return launch(&Batch::Subtract);
    case WideOperation::kMultiply:
      return launch(&Batch::Multiply);
    case WideOperation::kShiftLeft:
      return launch(&Batch::ShiftLeft);
    case WideOperation::kShiftRight:
      return launch(&Batch::ShiftRight);
    case WideOperation::kDivide:
      return launch(&Batch::Divide);
  }
  return absl::InvalidArgumentError("unknown operation");
}

// By the logarithm of the width.
constexpr std::array kWideLaunchers = {LaunchWide<1>,  LaunchWide<2>,  LaunchWide<4>, LaunchWide<8>,
                                       LaunchWide<16>, LaunchWide<32>, LaunchWide<64>};

class CudaIntegers final : public crypto::IntegerDevice {
 public:
  CudaIntegers(int ordinal, std::string name) : ordinal_(ordinal), name_(std::move(name)) {}

  absl::Status Allocate() {
    for (Conveyor& conveyor : conveyors_) {
      RXHASH_RETURN_IF_ERROR(Create(conveyor.stream));
      for (DeviceBuffer<uint8_t>* chunk : {&conveyor.a, &conveyor.b, &conveyor.out}) {
        RXHASH_RETURN_IF_ERROR(chunk->Allocate(crypto::kDeviceChunkBytes));
      }
    }
    return absl::OkStatus();
  }

  std::string name() const override { return name_; }

  absl::Status Run(const WideJob& job) override {
    if (!std::has_single_bit(job.words) || job.words >= 1 << kWideLaunchers.size()) {
      return absl::InvalidArgumentError(
          absl::StrCat("a GPU takes integers of 1, 2, 4, 8, 16, 32 or 64 words, not ", job.words));
    }
    RXHASH_CUDA_TRY(cudaSetDevice(ordinal_));
    absl::Status status = QueueChunks(job);
    // Wait even after a failure, so that no copy outlives the caller's memory.
    for (const Conveyor& conveyor : conveyors_) status.Update(Wait(conveyor.stream.get()));
    return status;
  }

 private:
  absl::Status QueueChunks(const WideJob& job) {
    const size_t a_size = job.a.size() / job.count;
    const size_t b_size = job.b.size() / job.count;
    const size_t out_size = job.out.size() / job.count;
    const size_t chunk_count = crypto::kDeviceChunkBytes / std::max({a_size, b_size, out_size});
    for (size_t first = 0; first < job.count; first += chunk_count) {
      const Conveyor& on = conveyors_[first / chunk_count % conveyors_.size()];
      const size_t count = std::min(chunk_count, job.count - first);
      RXHASH_RETURN_IF_ERROR(Copy(on.a.data(), &job.a[first * a_size], count * a_size, on.stream.get()));
      RXHASH_RETURN_IF_ERROR(Copy(on.b.data(), &job.b[first * b_size], count * b_size, on.stream.get()));
      RXHASH_RETURN_IF_ERROR(kWideLaunchers[std::countr_zero(job.words)](job.operation, on, count));
      RXHASH_RETURN_IF_ERROR(Copy(&job.out[first * out_size], on.out.data(), count * out_size, on.stream.get()));
    }
    return absl::OkStatus();
  }

  const int ordinal_;
  const std::string name_;
  std::array<Conveyor, crypto::kDeviceChunkCount> conveyors_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<crypto::AesDevice>> OpenAesDevice(size_t ordinal) {
  RXHASH_ASSIGN_OR_RETURN(const std::string name, SelectGpu(ordinal));
  RXHASH_ASSIGN_OR_RETURN(GpuAes aes, GpuAes::Open());
  auto device = std::make_unique<CudaAes>(ordinal, name, std::move(aes));
  RXHASH_RETURN_IF_ERROR(device->CheckAgainstCpu());
  return device;
}

absl::StatusOr<std::unique_ptr<crypto::IntegerDevice>> OpenIntegerDevice(size_t ordinal) {
  RXHASH_ASSIGN_OR_RETURN(const std::string name, SelectGpu(ordinal));
  auto device = std::make_unique<CudaIntegers>(ordinal, name);
  RXHASH_RETURN_IF_ERROR(device->Allocate());
  return device;
}

}  // namespace rxhash::cuda
