#include "engine/cuda/runtime.h"

#include <array>

#include "absl/strings/str_cat.h"

namespace rxhash::cuda {

absl::Status ToStatus(cudaError_t error, const char* call, const char* file, int line) {
  if (error == cudaSuccess) return absl::OkStatus();
  cudaGetLastError();  // Otherwise the next launch would report it again.
  return {error == cudaErrorMemoryAllocation ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInternal,
          absl::StrCat(cudaGetErrorString(error), " in ", call, " (", file, ":", line, ")")};
}

absl::Status Create(Stream& stream, bool urgent) {
  int least = 0;
  int greatest = 0;
  RXHASH_CUDA_TRY(cudaDeviceGetStreamPriorityRange(&least, &greatest));
  cudaStream_t handle = nullptr;
  RXHASH_CUDA_TRY(cudaStreamCreateWithPriority(&handle, cudaStreamNonBlocking, urgent ? greatest : least));
  stream.reset(handle);
  return absl::OkStatus();
}

absl::Status Create(Event& event) {
  cudaEvent_t handle = nullptr;
  RXHASH_CUDA_TRY(cudaEventCreateWithFlags(&handle, cudaEventBlockingSync));
  event.reset(handle);
  return absl::OkStatus();
}

absl::Status Wait(cudaStream_t stream) {
  Event done;
  RXHASH_GPU_TRY(Create(done));
  RXHASH_CUDA_TRY(cudaEventRecord(done.get(), stream));
  RXHASH_CUDA_TRY(cudaEventSynchronize(done.get()));
  return absl::OkStatus();
}

absl::Status RunAndWait(absl::FunctionRef<absl::Status(cudaStream_t)> enqueue) {
  Stream stream;
  RXHASH_GPU_TRY(Create(stream, true));
  absl::Status enqueued = enqueue(stream.get());
  RXHASH_GPU_TRY(Wait(stream.get()));
  return enqueued;
}

std::shared_mutex& LaunchGate() {
  static std::array<std::shared_mutex, 16> gates;  // Further cards share one, at no cost but a little waiting.
  int ordinal = 0;
  cudaGetDevice(&ordinal);
  return gates[ordinal % gates.size()];
}

absl::Status LoadNow(const void* kernel) {
  cudaFuncAttributes attributes{};
  RXHASH_CUDA_TRY(cudaFuncGetAttributes(&attributes, kernel));
  return absl::OkStatus();
}

}  // namespace rxhash::cuda
