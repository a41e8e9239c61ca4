// Computing dataset items on the GPU.
//
// An item is eight SuperscalarHash programs run over lines of the key's cache, and each key has programs of its own.
// item_kernels.h interprets them, which serves any key at once. Machine code for the key is six times as fast, and this
// header gets each key such a kernel. The driver's compiler needs 1.5 s of a core for one, while a chain's history
// meets eight new keys a second. So where we know the GPU's machine language, item_assembler.h writes the kernel in 2.5
// ms.
#pragma once

#include <atomic>
#include <condition_variable>
#include <optional>
#include <thread>

#include "engine/cuda/health.h"
#include "engine/cuda/items/item_assembler.h"
#include "engine/cuda/items/item_kernels.h"

namespace rxhash::cuda {

inline constexpr uint32_t kTrialItemCount = 256;

// A key's kernel, once it is ready. Thread-safe.
class ItemKernel {
 public:
  // `trial` points into the key's memory, with room for twice its count of items.
  ItemKernel(std::vector<randomx::SuperscalarProgram> programs, const ItemRun& trial)
      : programs_(std::move(programs)), trial_(trial) {}

  bool ready() const { return ready_; }

  // Only when ready. The second, launched in its order, is quicker for millions of items in device memory.
  KernelCall Call(const ItemRun& run) const;
  std::vector<KernelCall> Passes(ItemRun run) const;

  // Call it before the key's memory is freed.
  void Abandon();

 private:
  friend class ItemCompiler;

  // Has the loaded kernel and the interpreter compute the same items. The end fails with DataLoss if they differ.
  absl::Status StartTrial(const Stream& stream, const MutexLock& pause) const;
  absl::Status EndTrial(const Stream& stream) const;

  const std::vector<randomx::SuperscalarProgram> programs_;
  const ItemRun trial_;
  Mutex mutex_;  // Held while a compiler's thread uses the key's memory.
  bool abandoned_ ABSL_GUARDED_BY(mutex_) = false;
  std::shared_ptr<Library> library_;
  cudaKernel_t kernel_ = nullptr;
  std::atomic<bool> ready_ = false;
};

// Assembles kernels where it can, which takes milliseconds. Otherwise the driver compiles them on threads of the lowest
// priority, newest request first, which takes a core 1.5 s for each. Thread-safe once opened.
//
// No kernel serves before a trial against the interpreter. One that disagrees is a fault of the device. Any other
// failure is a warning, and the interpreter goes on serving that key.
class ItemCompiler {
 public:
  // `health` must outlive it.
  ItemCompiler(Gpu gpu, uint32_t most_threads, Health& health)
      : gpu_(gpu), most_threads_(most_threads), health_(health) {}
  ItemCompiler(const ItemCompiler&) = delete;
  ItemCompiler& operator=(const ItemCompiler&) = delete;
  ~ItemCompiler();

  // Makes the blank kernel and tries it, which borrows memory for a cache. A failure here is blamed on the
  // assembler and not on the GPU, and the driver then compiles every kernel.
  absl::Status OpenAssembler(int architecture);
  bool assembles() const { return blank_.has_value(); }

  // The keys' caches must be complete. Kernels that can be assembled are ready when it returns.
  void Request(std::span<const std::shared_ptr<ItemKernel>> kernels);

  KeyKernels counts() const;

 private:
  struct Candidate {
    ItemKernel* kernel;
    std::vector<uint8_t> cubin;
    Stream stream;
    absl::Status status;
  };

  absl::Status TryAssembler(const BlankKernel& blank);
  void LoadAndTry(std::span<Candidate> candidates);
  absl::Status Load(Candidate& candidate);
  absl::Status Compile(ItemKernel& kernel);
  void Settle(ItemKernel& kernel, const absl::Status& status, uint64_t KeyKernels::* successes);
  std::shared_ptr<ItemKernel> AwaitRequest();
  void Serve();

  const Gpu gpu_;
  const uint32_t most_threads_;
  Health& health_;
  std::optional<BlankKernel> blank_;
  std::vector<std::shared_ptr<Library>> libraries_;  // Changed only while the GPU is paused.

  mutable Mutex mutex_;
  KeyKernels counts_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::condition_variable requested_;
  std::vector<std::weak_ptr<ItemKernel>> requests_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::jthread> threads_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace rxhash::cuda
