// Computing dataset items on the GPU, by interpreting a key's SuperscalarHash programs or by code compiled for the key.
#pragma once

#include "engine/cuda/items/item_code.h"
#include "engine/cuda/items/segments.h"
#include "engine/cuda/kernel_call.h"

namespace rxhash::cuda {

// The threads in a block of a kernel that has one for each item. A spot check has single warps, which find room beside
// the VM's kernel and so need not wait for the end of its launch.
inline uint32_t ItemBlockSize(uint32_t item_count) { return item_count <= 512 ? 32 : 64; }

// `runs` is in device memory, and the longest of them has `longest` items.
KernelCall InterpretItemsKernel(std::span<const ItemRun> runs, uint32_t longest);

// The same for many consecutive items, where throughput counts and latency does not.
KernelCall InterpretManyItemsKernel(const ItemRun& run);

// Copies to run.items the items that `segments` has, and sets their indices to kNoItem.
KernelCall GatherItemsKernel(const ItemRun& run, const SegmentTable* segments);

// Loads these kernels on a GPU.
absl::Status PrepareItemKernels(Gpu gpu);

}  // namespace rxhash::cuda
