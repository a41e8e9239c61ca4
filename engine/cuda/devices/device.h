// One logical GPU: a whole one, or a share of one that the options name twice.
//
// A Device gathers what the other folders need to know of a GPU. discovery.h says which GPU it is, and tuning.h what to
// expect of its architecture. memory_plan.h divides its budget between scratchpads and keys and says where a dataset
// goes, and key_memory.h hands out the keys' part. cluster/ fills these in as it opens the GPU.
#pragma once

#include "engine/cuda/devices/discovery.h"
#include "engine/cuda/devices/key_memory.h"
#include "engine/cuda/devices/memory_plan.h"
#include "engine/cuda/items/item_compiler.h"

namespace rxhash::cuda {

// Constant once opened, but for the thread-safe members at its end.
struct Device : FoundGpu {
  Device(const FoundGpu& found, const Options& options)
      : FoundGpu(found),
        slice_iterations(options.slice_iterations),
        one_shape(options.one_shape),
        health(name, options.on_warning),
        item_compiler(gpu, options.most_compilers, health) {}

  int code_architecture = 0;  // The one that its kernels were written for, which may be older than the GPU's.
  Tuning tuning{};
  MemoryPlan plan;
  uint32_t slice_iterations;
  bool one_shape;
  std::vector<std::string> limits;  // What it does without, and why.

  Health health;
  KeyMemory key_memory;
  ItemCompiler item_compiler;
};

}  // namespace rxhash::cuda
