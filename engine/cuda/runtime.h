// Owners of CUDA resources. Each is move-only and carries its GPU, which it selects whenever it is used or released.
// So no code depends on which device is current, and any thread may use any owner.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <span>
#include <type_traits>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "engine/system/status.h"

// Makes a CUDA call on a Gpu. If it fails, returns from the enclosing function with a status that names the call.
#define RXHASH_CUDA_ON(gpu, call)           \
  do {                                      \
    RXHASH_RETURN_IF_ERROR((gpu).Select()); \
    RXHASH_CUDA_TRY(call);                  \
  } while (false)

// The same for a call that concerns no GPU, or the caller's current one.
#define RXHASH_CUDA_TRY(call) RXHASH_RETURN_IF_ERROR(::rxhash::cuda::ToStatus((call), #call, __FILE_NAME__, __LINE__))

namespace rxhash::cuda {

// ResourceExhausted where memory ran out, and Internal for any other error.
absl::Status ToStatus(cudaError_t error, const char* call, const char* file, int line);

// A GPU, by its CUDA device number.
class Gpu {
 public:
  explicit Gpu(int ordinal) : ordinal_(ordinal) {}
  friend bool operator==(const Gpu&, const Gpu&) = default;

  int ordinal() const { return ordinal_; }

  // Makes it the calling thread's current device. The earlier one is never put back: for a new thread that is GPU 0,
  // and selecting a GPU makes a context there.
  absl::Status Select() const;

 private:
  int ordinal_;
};

template <typename Handle, auto kRelease>
class Owner {
 public:
  Owner() = default;
  Owner(Gpu gpu, Handle handle) : handle_(handle, Releaser{gpu.ordinal()}) {}

  explicit operator bool() const { return handle_ != nullptr; }
  Handle get() const { return handle_.get(); }
  Gpu gpu() const { return Gpu(handle_.get_deleter().ordinal); }

 private:
  struct Releaser {
    int ordinal;
    void operator()(Handle handle) const {
      if (Gpu(ordinal).Select().ok() && kRelease(handle) != cudaSuccess) cudaGetLastError();
    }
  };

  std::unique_ptr<std::remove_pointer_t<Handle>, Releaser> handle_{nullptr, Releaser{-1}};
};

using Stream = Owner<cudaStream_t, cudaStreamDestroy>;
using Event = Owner<cudaEvent_t, cudaEventDestroy>;
using Graph = Owner<cudaGraph_t, cudaGraphDestroy>;
using GraphExec = Owner<cudaGraphExec_t, cudaGraphExecDestroy>;
using Library = Owner<cudaLibrary_t, cudaLibraryUnload>;
using MemoryPool = Owner<cudaMemPool_t, cudaMemPoolDestroy>;

// A stream that does not wait for the default one. An urgent stream's blocks start before those of others.
absl::Status Create(Stream& stream, Gpu gpu, bool urgent = false);

// Marks the end of the stream's work so far with an event that can be timed. An empty `event` is created.
absl::Status Record(Event& event, const Stream& stream);

// These wait without spinning.
absl::Status Wait(const Event& event);
absl::Status Wait(const Stream& stream);

// Gives `enqueue` a new urgent stream, and waits for what it has put there, even if it fails.
absl::Status RunAndWait(Gpu gpu, absl::FunctionRef<absl::Status(const Stream&)> enqueue);

// Copies `count` elements in either direction, in stream order.
template <typename T>
absl::Status Copy(T* to, const T* from, size_t count, const Stream& stream) {
  RXHASH_CUDA_ON(stream.gpu(), cudaMemcpyAsync(to, from, count * sizeof(T), cudaMemcpyDefault, stream.get()));
  return absl::OkStatus();
}

absl::Status SetBytes(void* memory, uint8_t value, size_t size, const Stream& stream);

// Loads a kernel on a GPU. Otherwise its first launch would, and wait for all running kernels to do so.
absl::Status LoadNow(Gpu gpu, const void* kernel);

// For code that works on its caller's current device and streams, as engine/cuda/crypto does. The back end never does.
Gpu CurrentGpu();
inline absl::Status Create(Stream& stream) { return Create(stream, CurrentGpu()); }
absl::Status Wait(cudaStream_t stream);
template <typename T>
absl::Status Copy(T* to, const T* from, size_t count, cudaStream_t stream) {
  RXHASH_CUDA_TRY(cudaMemcpyAsync(to, from, count * sizeof(T), cudaMemcpyDefault, stream));
  return absl::OkStatus();
}

// Uninitialised memory for `size()` elements. Freeing it waits for the whole device.
template <typename T, cudaError_t (*kAllocate)(void**, size_t), cudaError_t (*kFree)(void*)>
  requires std::is_trivially_copyable_v<T>
class Buffer {
 public:
  // Replaces the contents. Fails with ResourceExhausted, leaving it empty, if `count` elements do not fit.
  absl::Status Allocate(Gpu gpu, size_t count) {
    memory_ = {};
    void* memory = nullptr;
    RXHASH_CUDA_ON(gpu, kAllocate(&memory, count * sizeof(T)));
    memory_ = {gpu, memory};
    size_ = count;
    return absl::OkStatus();
  }
  absl::Status Allocate(size_t count) { return Allocate(CurrentGpu(), count); }

  T* data() const { return static_cast<T*>(memory_.get()); }
  size_t size() const { return memory_ ? size_ : 0; }
  std::span<T> span() const { return {data(), size()}; }

 private:
  Owner<void*, kFree> memory_;
  size_t size_ = 0;
};

inline cudaError_t AllocatePinned(void** memory, size_t size) {
  return cudaHostAlloc(memory, size, cudaHostAllocPortable | cudaHostAllocMapped);
}

template <typename T>
using DeviceBuffer = Buffer<T, cudaMalloc, cudaFree>;

// Host memory that every GPU can read and write at the same address.
template <typename T>
using PinnedBuffer = Buffer<T, AllocatePinned, cudaFreeHost>;

}  // namespace rxhash::cuda
