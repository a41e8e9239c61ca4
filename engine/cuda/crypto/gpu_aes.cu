#include "engine/cuda/crypto/gpu_aes.h"

#include <algorithm>

#include "engine/cuda/ceil_div.h"

namespace rxhash::cuda {
namespace {

using crypto::AesBlock;
using crypto::AesSchedule;

constexpr int kWarp = 32;
constexpr size_t kMinAesThreads = 256;  // Fewer would spend their time filling the tables.
constexpr size_t kMaxAesThreads = 1024;

// Shared memory has a row for each byte value: the round table's entry once for each lane, then the last round's.
// So every lane reads only its own bank. The 64 KiB are all that Turing has.
constexpr int kTableStride = 2 * kWarp;
constexpr int kTableWords = 256 * kTableStride;
constexpr int kTableBytes = kTableWords * sizeof(uint32_t);

__device__ const crypto::AesTables kDeviceTables[2] = {crypto::kAesTables, crypto::kAesLastRoundTables};

template <bool kDecrypt>
__global__ void __launch_bounds__(kMaxAesThreads)
    AesKernel(const __grid_constant__ AesSchedule schedule, const AesBlock* in, AesBlock* out, size_t count) {
  extern __shared__ uint32_t tables[];
  for (uint32_t i = threadIdx.x; i < kTableWords; i += blockDim.x) {
    const crypto::AesTables& source = kDeviceTables[i / kWarp % 2];
    tables[i] = (kDecrypt ? source.decrypt : source.encrypt)[i / kTableStride];
  }
  __syncthreads();

  const uint32_t* table = tables + threadIdx.x % kWarp;
  for (size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += size_t{gridDim.x} * blockDim.x) {
    out[i] = crypto::AesCipher<kDecrypt, kTableStride>(in[i], schedule, table, table + kWarp);
  }
}

}  // namespace

absl::StatusOr<GpuAes> GpuAes::Open() {
  GpuAes aes;
  int device = 0;
  RXHASH_CUDA_TRY(cudaGetDevice(&device));
  RXHASH_CUDA_TRY(cudaDeviceGetAttribute(&aes.multiprocessors_, cudaDevAttrMultiProcessorCount, device));
  for (const auto kernel : {AesKernel<false>, AesKernel<true>}) {
    RXHASH_CUDA_TRY(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kTableBytes));
  }
  RXHASH_CUDA_TRY(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&aes.resident_blocks_, AesKernel<false>, kMaxAesThreads,
                                                                kTableBytes));
  for (Conveyor& conveyor : aes.conveyors_) {
    RXHASH_RETURN_IF_ERROR(Create(conveyor.stream));
    RXHASH_RETURN_IF_ERROR(conveyor.chunk.Allocate(crypto::kDeviceChunkBytes / sizeof(AesBlock)));
  }
  return aes;
}

absl::Status GpuAes::Launch(const AesSchedule& schedule, const AesBlock* in, AesBlock* out, size_t count,
                            cudaStream_t stream) const {
  if (count == 0) return absl::OkStatus();
  // A short input is spread over every multiprocessor. A long one gets just the blocks that fit on the GPU at once,
  // which fill their tables once and then stride over it.
  const size_t threads =
      std::clamp<size_t>(CeilDiv(count, multiprocessors_ * kWarp) * kWarp, kMinAesThreads, kMaxAesThreads);
  const size_t blocks = std::min<size_t>(CeilDiv(count, threads), multiprocessors_ * resident_blocks_);
  const auto kernel = schedule.direction == crypto::AesDirection::kDecrypt ? AesKernel<true> : AesKernel<false>;
  kernel<<<blocks, threads, kTableBytes, stream>>>(schedule, in, out, count);
  RXHASH_CUDA_TRY(cudaGetLastError());
  return absl::OkStatus();
}

absl::Status GpuAes::Transform(const AesSchedule& schedule, ByteSpan in, std::span<uint8_t> out) {
  RXHASH_RETURN_IF_ERROR(crypto::CheckAesBuffers(in, out));
  absl::Status status = QueueChunks(schedule, in, out);
  // Wait even after a failure, so that no copy outlives the caller's memory.
  for (const Conveyor& conveyor : conveyors_) {
    status.Update(
        ToStatus(cudaStreamSynchronize(conveyor.stream.get()), "cudaStreamSynchronize", __FILE_NAME__, __LINE__));
  }
  return status;
}

absl::Status GpuAes::QueueChunks(const AesSchedule& schedule, ByteSpan in, std::span<uint8_t> out) {
  for (size_t at = 0; at < in.size(); at += crypto::kDeviceChunkBytes) {
    const auto& [stream, chunk] = conveyors_[at / crypto::kDeviceChunkBytes % conveyors_.size()];
    const size_t size = std::min(crypto::kDeviceChunkBytes, in.size() - at);
    auto* bytes = reinterpret_cast<uint8_t*>(chunk.data());
    RXHASH_RETURN_IF_ERROR(Copy(bytes, &in[at], size, stream.get()));
    RXHASH_RETURN_IF_ERROR(Launch(schedule, chunk.data(), chunk.data(), size / sizeof(AesBlock), stream.get()));
    RXHASH_RETURN_IF_ERROR(Copy(&out[at], bytes, size, stream.get()));
  }
  return absl::OkStatus();
}

}  // namespace rxhash::cuda
