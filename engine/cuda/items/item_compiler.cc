#include "engine/cuda/items/item_compiler.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <ranges>

#include "engine/cuda/driver.h"

namespace rxhash::cuda {
namespace {

KernelCall CallWith(cudaKernel_t kernel, const ItemRun& run, uint32_t threads) {
  return {static_cast<const void*>(kernel), CeilDiv(run.count, threads), threads, 0, run};
}

}  // namespace

KernelCall ItemKernel::Call(const ItemRun& run) const { return CallWith(kernel_, run, ItemBlockSize(run.count)); }

// Warps mostly wait for instructions. Half the code at a time is 4% quicker on an H100, and less gains no more.
std::vector<KernelCall> ItemKernel::Passes(ItemRun run) const {
  constexpr uint32_t kThreadsInPass = 256;
  constexpr uint32_t kProgramsInPass = 4;
  std::vector<KernelCall> passes;
  for (uint32_t first = 0; first < programs_.size(); first += kProgramsInPass) {
    run.programs = ((1U << kProgramsInPass) - 1) << first;
    if (first != 0) run.address_register = programs_[first - 1].address_register;
    passes.push_back(CallWith(kernel_, run, kThreadsInPass));
  }
  return passes;
}

void ItemKernel::Abandon() {
  const MutexLock lock(mutex_);
  abandoned_ = true;
}

absl::Status ItemKernel::StartTrial(const Stream& stream, const MutexLock& pause) const {
  ItemRun second = trial_;
  second.items += trial_.count;
  for (const KernelCall& pass : Passes(second)) RXHASH_RETURN_IF_ERROR(pass.Launch(stream, pause));
  return InterpretManyItemsKernel(trial_).Launch(stream, pause);
}

absl::Status ItemKernel::EndTrial(const Stream& stream) const {
  std::vector<randomx::Item> items(2 * size_t{trial_.count});
  RXHASH_RETURN_IF_ERROR(Copy(items.data(), trial_.items, items.size(), stream));
  RXHASH_RETURN_IF_ERROR(Wait(stream));
  const bool same = std::equal(items.begin(), items.begin() + trial_.count, items.begin() + trial_.count);
  return same ? absl::OkStatus() : absl::DataLossError("a key's kernel disagrees with the interpreter");
}

ItemCompiler::~ItemCompiler() {
  const MutexLock lock(mutex_);
  stopping_ = true;
  requested_.notify_all();
}

absl::Status ItemCompiler::OpenAssembler(int architecture) {
  if (!CanAssembleFor(architecture)) return absl::UnimplementedError("the assembler does not know this architecture");
  RXHASH_ASSIGN_OR_RETURN(std::vector<uint8_t> cubin, CompilePtx(gpu_, BlankItemKernelPtx()));
  RXHASH_ASSIGN_OR_RETURN(BlankKernel blank, BlankKernel::Read(std::move(cubin)));
  RXHASH_RETURN_IF_ERROR(TryAssembler(blank));
  blank_ = std::move(blank);
  return absl::OkStatus();
}

// A trial has one warp on a multiprocessor, so no other warp hides a stall that is too short.
absl::Status ItemCompiler::TryAssembler(const BlankKernel& blank) {
  constexpr uint8_t kKeyCount = 4;
  DeviceBuffer<randomx::Item> cache;
  DeviceBuffer<randomx::Item> items;
  RXHASH_RETURN_IF_ERROR(cache.Allocate(gpu_, randomx::kCacheItemCount));
  RXHASH_RETURN_IF_ERROR(items.Allocate(gpu_, 2 * kTrialItemCount));
  for (uint8_t key = 0; key < kKeyCount; ++key) {
    const auto programs =
        randomx::GenerateSuperscalarPrograms({&key, 1}, randomx::Algorithms().front().cache.superscalar_latency);
    const std::vector<ItemInstruction> encoded = EncodeItemCode(programs);
    DeviceBuffer<ItemInstruction> code;
    RXHASH_RETURN_IF_ERROR(code.Allocate(gpu_, encoded.size()));
    RXHASH_RETURN_IF_ERROR(RunAndWait(gpu_, [&](const Stream& stream) {
      RXHASH_RETURN_IF_ERROR(Copy(code.data(), encoded.data(), encoded.size(), stream));
      // Items computed in place make some of the lines differ, so that a wrong address shows. Any values will do.
      RXHASH_RETURN_IF_ERROR(SetBytes(cache.data(), key, randomx::kCacheSize, stream));
      const ItemRun lines{code.data(), cache.data(), nullptr, cache.data(), 0, randomx::kCacheItemCount / 16};
      return InterpretManyItemsKernel(lines).Launch(stream);
    }));
    ItemKernel kernel(programs, {code.data(), cache.data(), nullptr, items.data(), 0, kTrialItemCount});
    Candidate candidate{&kernel};
    RXHASH_ASSIGN_OR_RETURN(candidate.cubin, blank.Fill(programs));
    LoadAndTry({&candidate, 1});
    RXHASH_RETURN_IF_ERROR(candidate.status);
  }
  return absl::OkStatus();
}

// Loading or unloading code waits for every launch on the GPU, and a trial would wait for room beside the next. So
// all of it is done in one pause, with the trials side by side.
void ItemCompiler::LoadAndTry(std::span<Candidate> candidates) {
  if (candidates.empty()) return;
  {
    const MutexLock pause(LaunchMutex(gpu_));
    std::erase_if(libraries_, [](const auto& library) { return library.use_count() == 1; });
    for (Candidate& candidate : candidates) candidate.status = Load(candidate);
    for (Candidate& candidate : candidates) {
      if (candidate.status.ok()) candidate.status = candidate.kernel->StartTrial(candidate.stream, pause);
    }
    for (Candidate& candidate : candidates) {
      if (candidate.stream) candidate.status.Update(Wait(candidate.stream));
    }
  }
  for (Candidate& candidate : candidates) {
    if (candidate.status.ok()) candidate.status = candidate.kernel->EndTrial(candidate.stream);
  }
}

absl::Status ItemCompiler::Load(Candidate& candidate) {
  ItemKernel& kernel = *candidate.kernel;
  cudaLibrary_t handle = nullptr;
  RXHASH_CUDA_ON(gpu_, cudaLibraryLoadData(&handle, candidate.cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  kernel.library_ = libraries_.emplace_back(std::make_shared<Library>(gpu_, handle));
  RXHASH_CUDA_ON(gpu_, cudaLibraryGetKernel(&kernel.kernel_, handle, kItemKernelName));
  RXHASH_RETURN_IF_ERROR(LoadNow(gpu_, kernel.kernel_));
  return Create(candidate.stream, gpu_, true);
}

void ItemCompiler::Settle(ItemKernel& kernel, const absl::Status& status, uint64_t KeyKernels::* successes) {
  if (absl::IsCancelled(status)) return;
  if (absl::IsDataLoss(status)) {
    health_.Fail(status);
  } else if (!status.ok()) {
    health_.Warn(Warning::Kind::kKernelFailed, std::string(status.message()));
  }
  const MutexLock lock(mutex_);
  ++(status.ok() ? counts_.*successes : counts_.failed_count);
  if (!status.ok()) counts_.last_failure = std::string(status.message());
  kernel.ready_ = status.ok();
}

KeyKernels ItemCompiler::counts() const {
  const MutexLock lock(mutex_);
  return counts_;
}

void ItemCompiler::Request(std::span<const std::shared_ptr<ItemKernel>> kernels) {
  std::vector<Candidate> assembled;
  for (const std::shared_ptr<ItemKernel>& kernel : kernels) {
    if (!blank_) break;
    // The rare program that is too long for its gap is left to the driver.
    absl::StatusOr<std::vector<uint8_t>> cubin = blank_->Fill(kernel->programs_);
    if (cubin.ok()) assembled.push_back({kernel.get(), *std::move(cubin)});
  }
  LoadAndTry(assembled);
  for (const Candidate& tried : assembled) Settle(*tried.kernel, tried.status, &KeyKernels::assembled_count);
  if (!health_.fault().ok()) return;

  const MutexLock lock(mutex_);
  std::erase_if(requests_, [](const auto& request) { return request.expired(); });
  // Keys that come together are wanted in their order.
  for (const std::shared_ptr<ItemKernel>& kernel : kernels | std::views::reverse) {
    if (!kernel->ready()) requests_.push_back(kernel);
  }
  const size_t most = std::max(1U, std::min(std::thread::hardware_concurrency(), most_threads_));
  while (threads_.size() < std::min(most, requests_.size())) {
    threads_.emplace_back([this] { Serve(); });
  }
  requested_.notify_all();
}

absl::Status ItemCompiler::Compile(ItemKernel& kernel) try {
  Candidate candidate{&kernel};
  RXHASH_ASSIGN_OR_RETURN(candidate.cubin, CompilePtx(gpu_, ItemKernelPtx(kernel.programs_)));
  const MutexLock lock(kernel.mutex_);
  if (kernel.abandoned_) return absl::CancelledError("the key is gone");
  LoadAndTry({&candidate, 1});
  return candidate.status;
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("host memory ran out");
}

// Null when it is time to stop.
std::shared_ptr<ItemKernel> ItemCompiler::AwaitRequest() {
  MutexLock lock(mutex_);
  std::shared_ptr<ItemKernel> kernel;
  while (!kernel && !stopping_) {
    if (requests_.empty()) {
      lock.Wait(requested_);
    } else {
      kernel = requests_.back().lock();
      requests_.pop_back();
    }
  }
  return kernel;
}

void ItemCompiler::Serve() {
  setpriority(PRIO_PROCESS, gettid(), PRIO_MAX);
  while (const std::shared_ptr<ItemKernel> kernel = AwaitRequest()) {
    Settle(*kernel, Compile(*kernel), &KeyKernels::compiled_count);
  }
}

}  // namespace rxhash::cuda
