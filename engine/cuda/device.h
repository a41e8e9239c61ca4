// One logical GPU: a card, or a share of one.
#pragma once

#include <chrono>

#include "absl/cleanup/cleanup.h"
#include "engine/cuda/item_compiler.h"
#include "engine/cuda/key_memory.h"
#include "engine/cuda/memory_plan.h"
#include "engine/cuda/tuning.h"

namespace rxhash::cuda {

// Knows whether a device has other work. Thread-safe.
class Activity {
 public:
  // Hold the result for the length of a batch or a build.
  [[nodiscard]] auto Begin() {
    ++user_count_;
    return absl::Cleanup([this] { --user_count_; });
  }

  // Interpreting a dataset takes five times the card's time that compiled code does, but compiling takes a core for
  // over a second first. So only builds that crowd a busy card compile. The caller has begun.
  bool MayInterpretDataset() {
    const auto now = std::chrono::steady_clock::now();
    const bool alone = user_count_ <= 1;
    return now - last_build_.exchange(now) > std::chrono::seconds(2) || alone;
  }

 private:
  std::atomic<int> user_count_ = 0;
  std::atomic<std::chrono::steady_clock::time_point> last_build_{};
};

// Constant once opened, but for the thread-safe members at its end.
struct Device {
  Device(int cuda_ordinal, uint32_t most_compilers)
      : ordinal(cuda_ordinal), item_compiler(cuda_ordinal, most_compilers) {}

  // Makes it the calling thread's current device.
  absl::Status Select() const {
    RXHASH_CUDA_TRY(cudaSetDevice(ordinal));
    return absl::OkStatus();
  }

  int ordinal;
  std::string model;
  Card card;
  Tuning tuning{};
  MemoryPlan plan;
  uint32_t slice_iterations = 0;
  bool one_shape = false;

  Activity activity;
  KeyMemory key_memory;
  ItemCompiler item_compiler;
};

}  // namespace rxhash::cuda
