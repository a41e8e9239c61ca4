#include "engine/cuda/item_compiler.h"

#include <cuda.h>
#include <malloc.h>

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"

namespace rxhash::cuda {
namespace {

// The driver's library is not linked, so that the programs start on a machine without one.
template <typename Function, typename... Arguments>
absl::Status CallDriver(const char* name, Arguments... arguments) {
  void* function = nullptr;
  RXHASH_CUDA_TRY(cudaGetDriverEntryPointByVersion(name, &function, CUDA_VERSION, cudaEnableDefault));
  const CUresult result =
      function != nullptr ? reinterpret_cast<Function*>(function)(arguments...) : CUDA_ERROR_NOT_FOUND;
  return result == CUDA_SUCCESS ? absl::OkStatus()
                                : absl::InternalError(absl::StrCat(name, " failed with error ", result));
}
#define RXHASH_DRIVER(name, ...) CallDriver<decltype(name)>(#name, __VA_ARGS__)

// Compiling and loading are two steps because loading holds up other threads' launches.
absl::Status LoadPtx(std::string ptx, Library& library) {
  CUlinkState link = nullptr;
  RXHASH_GPU_TRY(RXHASH_DRIVER(cuLinkCreate, 0U, nullptr, nullptr, &link));
  const absl::Cleanup destroy = [&] {
    RXHASH_DRIVER(cuLinkDestroy, link).IgnoreError();
    malloc_trim(0);  // Or each thread that has compiled would keep the compiler's heap.
  };
  RXHASH_GPU_TRY(
      RXHASH_DRIVER(cuLinkAddData, link, CU_JIT_INPUT_PTX, ptx.data(), ptx.size() + 1, "items", 0U, nullptr, nullptr));
  void* cubin = nullptr;
  size_t size = 0;
  RXHASH_GPU_TRY(RXHASH_DRIVER(cuLinkComplete, link, &cubin, &size));
  cudaLibrary_t handle = nullptr;
  RXHASH_CUDA_TRY(cudaLibraryLoadData(&handle, cubin, nullptr, nullptr, 0, nullptr, nullptr, 0));
  library.reset(handle);
  return absl::OkStatus();
}

KernelCall CompiledKernel(cudaKernel_t kernel, const ItemRun& run) {
  return {static_cast<const void*>(kernel), CeilDiv(run.count, kItemKernelThreads), kItemKernelThreads, 0, run};
}

}  // namespace

KernelCall CompiledItems::Kernel(const ItemRun& run) const { return CompiledKernel(kernel_, run); }

void CompiledItems::Abandon() {
  const std::lock_guard lock(mutex_);
  abandoned_ = true;
}

absl::Status CompiledItems::Compile() {
  RXHASH_GPU_TRY(LoadPtx(ItemKernelPtx(programs_), library_));
  const std::lock_guard lock(mutex_);
  if (abandoned_) return absl::CancelledError("the key is gone");
  cudaKernel_t kernel = nullptr;
  RXHASH_CUDA_TRY(cudaLibraryGetKernel(&kernel, library_.get(), kItemKernelName));
  RXHASH_GPU_TRY(Try(kernel));
  kernel_ = kernel;
  return absl::OkStatus();
}

absl::Status CompiledItems::Try(cudaKernel_t kernel) const {
  Stream stream;
  RXHASH_GPU_TRY(Create(stream, true));
  ItemRun second = trial_;
  second.items += trial_.count;
  RXHASH_GPU_TRY(InterpretManyItemsKernel(trial_).Launch(stream.get()));
  RXHASH_GPU_TRY(CompiledKernel(kernel, second).Launch(stream.get()));
  RXHASH_GPU_TRY(Wait(stream.get()));
  std::vector<randomx::Item> items(2 * trial_.count);
  RXHASH_GPU_TRY(Copy(items.data(), trial_.items, items.size(), stream.get()));
  RXHASH_GPU_TRY(Wait(stream.get()));
  const bool same = std::equal(items.begin(), items.begin() + trial_.count, items.begin() + trial_.count);
  return same ? absl::OkStatus() : absl::InternalError("a compiled kernel disagrees with the interpreter");
}

// A quarter of the cores at most, so that many new keys leave room for shares and for Argon2.
ItemCompiler::ItemCompiler(int ordinal, uint32_t most_threads)
    : threads_(std::max(1U, std::min(std::thread::hardware_concurrency() / 4, most_threads))) {
  for (std::jthread& thread : threads_)
    thread = std::jthread([this, ordinal](const std::stop_token& stop) { Serve(stop, ordinal); });
}

void ItemCompiler::Request(std::weak_ptr<CompiledItems> items) {
  const std::lock_guard lock(mutex_);
  std::erase_if(requests_, [](const auto& request) { return request.expired(); });
  requests_.push_back(std::move(items));
  requested_.notify_one();
}

void ItemCompiler::Serve(const std::stop_token& stop, int ordinal) {
  if (cudaSetDevice(ordinal) != cudaSuccess) return;
  for (;;) {
    std::unique_lock lock(mutex_);
    requested_.wait(lock, stop, [&] { return !requests_.empty(); });
    if (stop.stop_requested()) return;
    const std::shared_ptr<CompiledItems> items = requests_.back().lock();
    requests_.pop_back();
    lock.unlock();
    if (items) items->Compile().IgnoreError();
  }
}

}  // namespace rxhash::cuda
