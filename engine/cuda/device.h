// One logical GPU: a card, or a part of one.
#pragma once

#include "engine/cuda/item_compiler.h"
#include "engine/cuda/key_memory.h"
#include "engine/cuda/memory_plan.h"
#include "engine/cuda/tuning.h"

namespace rxhash::cuda {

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
  absl::Status assembler;  // Why the keys' kernels are not assembled, if they are not.

  KeyMemory key_memory;
  ItemCompiler item_compiler;
};

}  // namespace rxhash::cuda
