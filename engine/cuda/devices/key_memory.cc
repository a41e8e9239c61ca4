#include "engine/cuda/devices/key_memory.h"

#include "absl/strings/str_cat.h"

namespace rxhash::cuda {
namespace {

// For plain allocations. It lasts as long as the two contexts, so an earlier back end may have asked already.
cudaError_t AllowReading(Gpu holder) {
  const cudaError_t error = cudaDeviceEnablePeerAccess(holder.ordinal(), 0);
  if (error != cudaErrorPeerAccessAlreadyEnabled) return error;
  cudaGetLastError();
  return cudaSuccess;
}

}  // namespace

absl::Status KeyMemory::Open(Gpu gpu, size_t limit, std::span<const Gpu> readers, bool wants_pool) {
  limit_ = limit;
  RXHASH_RETURN_IF_ERROR(Create(stream_, gpu));
  if (wants_pool && OpenPool(readers).ok()) return absl::OkStatus();
  for (const Gpu reader : readers) RXHASH_CUDA_ON(reader, AllowReading(gpu));
  return absl::OkStatus();
}

absl::Status KeyMemory::OpenPool(std::span<const Gpu> readers) {
  const Gpu gpu = stream_.gpu();
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, gpu.ordinal()};
  cudaMemPool_t handle = nullptr;
  RXHASH_CUDA_ON(gpu, cudaMemPoolCreate(&handle, &properties));
  MemoryPool pool(gpu, handle);
  uint64_t kept = limit_;
  RXHASH_CUDA_ON(gpu, cudaMemPoolSetAttribute(handle, cudaMemPoolAttrReleaseThreshold, &kept));
  for (const Gpu reader : readers) {
    const cudaMemAccessDesc access{{cudaMemLocationTypeDevice, reader.ordinal()}, cudaMemAccessFlagsProtReadWrite};
    RXHASH_CUDA_ON(gpu, cudaMemPoolSetAccess(handle, &access, 1));
  }
  pool_ = std::move(pool);
  return absl::OkStatus();
}

absl::Status KeyMemory::AllocateBytes(size_t size, void*& memory) {
  absl::Status status = [&] {
    if (used_.fetch_add(size) + size > limit_) {
      return absl::ResourceExhaustedError(absl::StrCat("the GPU's ", limit_ >> 20, " MiB for keys are in use"));
    }
    if (!pool_) {
      RXHASH_CUDA_ON(stream_.gpu(), cudaMalloc(&memory, size));
      return absl::OkStatus();
    }
    RXHASH_CUDA_ON(pool_.gpu(), cudaMallocFromPoolAsync(&memory, size, pool_.get(), stream_.get()));
    return Wait(stream_);
  }();
  if (!status.ok()) used_ -= size;
  return status;
}

absl::Status KeyMemory::Free(void* block) {
  RXHASH_CUDA_ON(stream_.gpu(), pool_ ? cudaFreeAsync(block, stream_.get()) : cudaFree(block));
  return absl::OkStatus();
}

void KeyMemory::Return::operator()(void* block) const {
  memory->Free(block).IgnoreError();  // Only a GPU that has faulted refuses, and its next call says so.
  memory->used_ -= size;
}

}  // namespace rxhash::cuda
