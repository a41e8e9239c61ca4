// Gives each key a kernel of its own for SuperscalarHash, which is six times as fast as the interpreter.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>

#include "engine/cuda/item_assembler.h"
#include "engine/cuda/item_kernels.h"
#include "engine/cuda/key_memory.h"

namespace rxhash::cuda {

inline constexpr uint32_t kTrialItemCount = 256;

// A key's kernel, once it is ready. Thread-safe.
class ItemKernel {
 public:
  // `trial` points into the key's memory, with room for twice its count of items.
  ItemKernel(std::vector<randomx::SuperscalarProgram> programs, const ItemRun& trial)
      : programs_(std::move(programs)), trial_(trial) {}

  bool ready() const { return ready_; }

  // Only when ready. The second is quicker for millions of items in device memory.
  KernelCall Call(const ItemRun& run) const;
  absl::Status LaunchInPasses(ItemRun run, cudaStream_t stream) const;

  // Call it before the key's memory is freed.
  void Abandon();

 private:
  friend class ItemCompiler;

  // Fails unless the loaded kernel gives the interpreter's items.
  absl::Status Try();

  const std::vector<randomx::SuperscalarProgram> programs_;
  const ItemRun trial_;
  std::mutex mutex_;  // Held while the key's memory is in use.
  bool abandoned_ = false;
  std::shared_ptr<Library> library_;
  cudaKernel_t kernel_ = nullptr;
  std::atomic<bool> ready_ = false;
};

// Assembles kernels where it can, which takes milliseconds. Otherwise the driver compiles them on threads of the lowest
// priority, newest request first, which takes a core 1.5 s for each. Thread-safe once opened.
class ItemCompiler {
 public:
  ItemCompiler(int ordinal, uint32_t most_threads) : ordinal_(ordinal), most_threads_(most_threads) {}

  // Makes the blank kernel and tries it on the current device, borrowing room for a cache from `memory`. After a
  // failure the driver compiles every kernel.
  absl::Status OpenAssembler(int architecture, KeyMemory& memory);
  bool assembles() const { return blank_.has_value(); }

  // The keys' caches must be complete. Kernels that can be assembled are ready when it returns. After any failure the
  // interpreter goes on serving.
  void Request(std::span<const std::shared_ptr<ItemKernel>> kernels);

 private:
  struct Loadable {
    ItemKernel* kernel;
    std::vector<uint8_t> cubin;
  };

  absl::Status TryAssembler(const BlankKernel& blank, KeyMemory& memory);
  absl::Status Load(std::span<const Loadable> loadables);
  absl::Status Compile(ItemKernel& kernel);
  void Serve(const std::stop_token& stop);

  const int ordinal_;
  const uint32_t most_threads_;
  std::optional<BlankKernel> blank_;
  std::vector<std::shared_ptr<Library>> libraries_;  // Guarded by the device's LaunchGate.

  std::mutex mutex_;
  std::condition_variable_any requested_;
  std::vector<std::weak_ptr<ItemKernel>> requests_;
  std::vector<std::jthread> threads_;
};

}  // namespace rxhash::cuda
