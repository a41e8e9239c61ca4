// Compiles SuperscalarHash programs to machine code that advances several dataset items at once.
#pragma once

#include <vector>

#include "engine/randomx/cache.h"

namespace rxhash::cpu {

// The items that one pass of a kernel advances. Its vector sets and its scalar items are woven into one instruction
// stream, so that they hide each other's latency and use both kinds of execution unit.
struct KernelShape {
  uint32_t vector_lanes = 0;      // 4 for AVX2, 8 for AVX-512.
  uint32_t vector_sets = 0;       // Of eight registers each: at most 1 with AVX2, and 3 with AVX-512.
  uint32_t scalar_items = 1;      // In general registers: on x86-64 in turn, and on ARM64 up to 3 side by side.
  uint32_t worthwhile_items = 1;  // With fewer, a narrower kernel is faster than this one padded.
  // About this many items go through each program together. Their cache lines are asked for in one burst, in which the
  // page walks overlap, and a core keeps some 16 misses in flight. More pay where decoding the kernel is the limit.
  uint32_t chunk_items = 16;
  // Whether the kernel is an ItemKernel. Such a shape has no scalar items, and is never in a chunk.
  bool whole_items = false;
  bool ifma = false;  // Whether it multiplies with AVX-512 IFMA.

  constexpr uint32_t width() const { return vector_lanes * vector_sets + scalar_items; }
};

// Runs one program on `group_count` (at least 1) times width() items.
using SuperscalarKernel = void(randomx::Item* items, size_t group_count);

// Appends a SuperscalarKernel to `code`, whose size is and stays a multiple of 64.
void CompileSuperscalar(const randomx::SuperscalarProgram& program, const KernelShape& shape,
                        std::vector<uint8_t>& code);

// Computes width() items from start to end. They stay in vector registers throughout, and the kernel asks for their
// cache lines one by one as it goes, since a burst of them stalls Intel's cores for as long as one takes to arrive.
using ItemKernel = void(const uint32_t* indices, randomx::Item* out);

// Appends an ItemKernel that reads `cache`. Only x86-64 has these.
void CompileItemKernel(const randomx::Cache& cache, const KernelShape& shape, std::vector<uint8_t>& code);

}  // namespace rxhash::cpu
