#include "engine/cuda/item_compiler.h"

#include <cuda.h>
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <ranges>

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

absl::StatusOr<std::vector<uint8_t>> CompilePtx(std::string ptx) {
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
  return std::vector(static_cast<const uint8_t*>(cubin), static_cast<const uint8_t*>(cubin) + size);
}

KernelCall CallWith(cudaKernel_t kernel, const ItemRun& run, uint32_t threads) {
  return {static_cast<const void*>(kernel), CeilDiv(run.count, threads), threads, 0, run};
}

}  // namespace

KernelCall ItemKernel::Call(const ItemRun& run) const { return CallWith(kernel_, run, ItemBlockSize(run.count)); }

// Warps mostly wait for instructions. Half the code at a time is 4% quicker on an H100, and less gains no more.
absl::Status ItemKernel::LaunchInPasses(ItemRun run, cudaStream_t stream) const {
  constexpr uint32_t kThreadsInPass = 256;
  constexpr uint32_t kProgramsInPass = 4;
  for (uint32_t first = 0; first < programs_.size(); first += kProgramsInPass) {
    run.programs = ((1U << kProgramsInPass) - 1) << first;
    if (first != 0) run.address_register = programs_[first - 1].address_register;
    RXHASH_GPU_TRY(CallWith(kernel_, run, kThreadsInPass).Launch(stream));
  }
  return absl::OkStatus();
}

void ItemKernel::Abandon() {
  const std::lock_guard lock(mutex_);
  abandoned_ = true;
}

absl::Status ItemKernel::Try() {
  const std::lock_guard lock(mutex_);
  if (abandoned_) return absl::CancelledError("the key is gone");
  ItemRun second = trial_;
  second.items += trial_.count;
  std::vector<randomx::Item> items(2 * trial_.count);
  RXHASH_GPU_TRY(RunAndWait([&](cudaStream_t stream) {
    RXHASH_GPU_TRY(InterpretManyItemsKernel(trial_).Launch(stream));
    RXHASH_GPU_TRY(LaunchInPasses(second, stream));
    RXHASH_GPU_TRY(Wait(stream));  // A copy to ordinary host memory would wait by spinning.
    return Copy(items.data(), trial_.items, items.size(), stream);
  }));
  const bool same = std::equal(items.begin(), items.begin() + trial_.count, items.begin() + trial_.count);
  return same ? absl::OkStatus() : absl::InternalError("a key's kernel disagrees with the interpreter");
}

absl::Status ItemCompiler::OpenAssembler(int architecture, KeyMemory& memory) {
  if (!CanAssembleFor(architecture)) return absl::UnimplementedError("the assembler does not know this architecture");
  absl::StatusOr<std::vector<uint8_t>> cubin = CompilePtx(BlankItemKernelPtx());
  if (!cubin.ok()) return cubin.status();
  absl::StatusOr<BlankKernel> blank = BlankKernel::Read(*std::move(cubin));
  if (!blank.ok()) return blank.status();
  RXHASH_GPU_TRY(TryAssembler(*blank, memory));
  blank_ = *std::move(blank);
  return absl::OkStatus();
}

// A trial has one warp on a multiprocessor, so no other warp hides a stall that is too short.
absl::Status ItemCompiler::TryAssembler(const BlankKernel& blank, KeyMemory& memory) {
  constexpr uint8_t kKeyCount = 4;
  KeyMemory::Block<randomx::Item> cache;
  KeyMemory::Block<randomx::Item> items;
  RXHASH_GPU_TRY(memory.Allocate(cache, randomx::kCacheItemCount));
  RXHASH_GPU_TRY(memory.Allocate(items, 2 * kTrialItemCount));
  for (uint8_t key = 0; key < kKeyCount; ++key) {
    const auto programs =
        randomx::GenerateSuperscalarPrograms({&key, 1}, randomx::Algorithms().front().cache.superscalar_latency);
    const std::vector<ItemInstruction> encoded = EncodeItemCode(programs);
    KeyMemory::Block<ItemInstruction> code;
    RXHASH_GPU_TRY(memory.Allocate(code, encoded.size()));
    RXHASH_GPU_TRY(RunAndWait([&](cudaStream_t stream) {
      RXHASH_GPU_TRY(Copy(code.get(), encoded.data(), encoded.size(), stream));
      // Items computed in place make some of the lines differ, so that a wrong address shows. Any values will do.
      RXHASH_CUDA_TRY(cudaMemsetAsync(cache.get(), key, randomx::kCacheSize, stream));
      const ItemRun lines{code.get(), cache.get(), nullptr, cache.get(), 0, randomx::kCacheItemCount / 16};
      return InterpretManyItemsKernel(lines).Launch(stream);
    }));
    ItemKernel kernel(programs, {code.get(), cache.get(), nullptr, items.get(), 0, kTrialItemCount});
    absl::StatusOr<std::vector<uint8_t>> cubin = blank.Fill(programs);
    if (!cubin.ok()) return cubin.status();
    RXHASH_GPU_TRY(Load(std::array{Loadable{&kernel, *std::move(cubin)}}));
    RXHASH_GPU_TRY(kernel.Try());
  }
  return absl::OkStatus();
}

// Loading or unloading code waits for every launch on the card. So all of it is done in one pause.
absl::Status ItemCompiler::Load(std::span<const Loadable> loadables) {
  if (loadables.empty()) return absl::OkStatus();
  const std::lock_guard pause(LaunchGate());
  std::erase_if(libraries_, [](const auto& library) { return library.use_count() == 1; });
  for (const auto& [kernel, cubin] : loadables) {
    cudaLibrary_t handle = nullptr;
    RXHASH_CUDA_TRY(cudaLibraryLoadData(&handle, cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    kernel->library_ = libraries_.emplace_back(std::make_shared<Library>(handle));
    RXHASH_CUDA_TRY(cudaLibraryGetKernel(&kernel->kernel_, handle, kItemKernelName));
    RXHASH_GPU_TRY(LoadNow(kernel->kernel_));
  }
  return absl::OkStatus();
}

void ItemCompiler::Request(std::span<const std::shared_ptr<ItemKernel>> kernels) {
  std::vector<Loadable> assembled;
  for (const std::shared_ptr<ItemKernel>& kernel : kernels) {
    if (!blank_) break;
    absl::StatusOr<std::vector<uint8_t>> cubin = blank_->Fill(kernel->programs_);
    if (cubin.ok()) assembled.push_back({kernel.get(), *std::move(cubin)});
  }
  if (Load(assembled).ok()) {
    for (const Loadable& loaded : assembled) loaded.kernel->ready_ = true;
  }

  const std::lock_guard lock(mutex_);
  std::erase_if(requests_, [](const auto& request) { return request.expired(); });
  // Keys that come together are wanted in their order.
  for (const std::shared_ptr<ItemKernel>& kernel : kernels | std::views::reverse) {
    if (!kernel->ready()) requests_.push_back(kernel);
  }
  const size_t most = std::max(1U, std::min(std::thread::hardware_concurrency(), most_threads_));
  while (threads_.size() < std::min(most, requests_.size())) {
    threads_.emplace_back([this](const std::stop_token& stop) { Serve(stop); });
  }
  requested_.notify_all();
}

absl::Status ItemCompiler::Compile(ItemKernel& kernel) {
  absl::StatusOr<std::vector<uint8_t>> cubin = CompilePtx(ItemKernelPtx(kernel.programs_));
  if (!cubin.ok()) return cubin.status();
  RXHASH_GPU_TRY(Load(std::array{Loadable{&kernel, *std::move(cubin)}}));
  RXHASH_GPU_TRY(kernel.Try());
  kernel.ready_ = true;
  return absl::OkStatus();
}

void ItemCompiler::Serve(const std::stop_token& stop) {
  if (cudaSetDevice(ordinal_) != cudaSuccess) return;
  setpriority(PRIO_PROCESS, gettid(), PRIO_MAX);
  for (;;) {
    std::unique_lock lock(mutex_);
    requested_.wait(lock, stop, [&] { return !requests_.empty(); });
    if (stop.stop_requested()) return;
    const std::shared_ptr<ItemKernel> kernel = requests_.back().lock();
    requests_.pop_back();
    lock.unlock();
    if (kernel) Compile(*kernel).IgnoreError();
  }
}

}  // namespace rxhash::cuda
