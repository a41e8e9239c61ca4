#include "engine/cuda/runtime.h"

#include "absl/strings/str_cat.h"

namespace rxhash::cuda {
namespace {

absl::Status RecordOn(Gpu gpu, Event& event, cudaStream_t stream) {
  if (!event) {
    cudaEvent_t handle = nullptr;
    RXHASH_CUDA_ON(gpu, cudaEventCreateWithFlags(&handle, cudaEventBlockingSync));
    event = {gpu, handle};
  }
  RXHASH_CUDA_ON(gpu, cudaEventRecord(event.get(), stream));
  return absl::OkStatus();
}

absl::Status WaitOn(Gpu gpu, cudaStream_t stream) {
  Event done;
  RXHASH_RETURN_IF_ERROR(RecordOn(gpu, done, stream));
  return Wait(done);
}

}  // namespace

absl::Status ToStatus(cudaError_t error, const char* call, const char* file, int line) {
  if (error == cudaSuccess) return absl::OkStatus();
  cudaGetLastError();  // Otherwise the next launch would report it again.
  return {error == cudaErrorMemoryAllocation ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInternal,
          absl::StrCat(cudaGetErrorString(error), " in ", call, " (", file, ":", line, ")")};
}

absl::Status Gpu::Select() const {
  RXHASH_CUDA_TRY(cudaSetDevice(ordinal_));
  return absl::OkStatus();
}

absl::Status Create(Stream& stream, Gpu gpu, bool urgent) {
  int least = 0;
  int greatest = 0;
  RXHASH_CUDA_ON(gpu, cudaDeviceGetStreamPriorityRange(&least, &greatest));
  cudaStream_t handle = nullptr;
  RXHASH_CUDA_ON(gpu, cudaStreamCreateWithPriority(&handle, cudaStreamNonBlocking, urgent ? greatest : least));
  stream = {gpu, handle};
  return absl::OkStatus();
}

absl::Status Record(Event& event, const Stream& stream) { return RecordOn(stream.gpu(), event, stream.get()); }

absl::Status Wait(const Event& event) {
  RXHASH_CUDA_ON(event.gpu(), cudaEventSynchronize(event.get()));
  return absl::OkStatus();
}

absl::Status Wait(const Stream& stream) { return WaitOn(stream.gpu(), stream.get()); }

absl::Status RunAndWait(Gpu gpu, absl::FunctionRef<absl::Status(const Stream&)> enqueue) {
  Stream stream;
  RXHASH_RETURN_IF_ERROR(Create(stream, gpu, true));
  absl::Status enqueued = enqueue(stream);
  RXHASH_RETURN_IF_ERROR(Wait(stream));
  return enqueued;
}

absl::Status SetBytes(void* memory, uint8_t value, size_t size, const Stream& stream) {
  RXHASH_CUDA_ON(stream.gpu(), cudaMemsetAsync(memory, value, size, stream.get()));
  return absl::OkStatus();
}

absl::Status LoadNow(Gpu gpu, const void* kernel) {
  cudaFuncAttributes attributes{};
  RXHASH_CUDA_ON(gpu, cudaFuncGetAttributes(&attributes, kernel));
  return absl::OkStatus();
}

Gpu CurrentGpu() {
  int ordinal = 0;
  cudaGetDevice(&ordinal);  // After a failure, selecting the result gives the cause.
  return Gpu(ordinal);
}

absl::Status Wait(cudaStream_t stream) { return WaitOn(CurrentGpu(), stream); }

}  // namespace rxhash::cuda
