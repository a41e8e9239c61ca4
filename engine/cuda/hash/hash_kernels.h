// The stages of a hash on the GPU, in the order in which they run.
#pragma once

#include "engine/backend.h"
#include "engine/cuda/hash/launch_shape.h"
#include "engine/cuda/kernel_call.h"
#include "engine/cuda/vm/compiler.h"
#include "engine/cuda/vm/hash_state.h"

namespace rxhash::cuda {

// What one hash starts from.
struct HashInput {
  const uint8_t* bytes;
  size_t size;
  const SegmentTable* segments;
};

// What a hash needs beside its scratchpad and state.
struct Workspace {
  vm::CompiledProgram compiled;
  vm::CompilerScratch scratch;
  randomx::ProgramBytes program;
  randomx::AesState seed;
};

// What decides which hashes run together.
struct alignas(8) Measure {
  uint32_t hash;
  uint16_t row_count;
  uint16_t size;  // Of what it keeps in shared memory, in units of 16 bytes.
};

// A team's place in a group, which is the hashes that one warp runs together.
struct alignas(8) Seat {
  uint32_t hash;
  uint16_t offset;  // Of its image in the warp's region of shared memory, in units of 16 bytes.
  uint16_t size;    // The same. Zero if the seat is empty.
};
struct Group {
  std::array<Seat, vm::kTeamsPerWarp> seats;
  uint32_t visit_count;  // In this launch. Zero between launches.
};

struct Counters {
  uint32_t group_count;
  uint32_t next_visit;  // Zero between launches.
};

// What every stage gets: a view of device memory for `count` hashes. Each array has an element for each hash unless it
// says otherwise.
struct KernelArgs {
  randomx::VmParams params;
  bool on_chip;  // As the shape of its VM kernel is.
  uint32_t count;
  const HashInput* inputs;
  uint8_t* scratchpads;
  vm::HashState* states;
  Workspace* workspaces;
  Measure* measures;
  Measure* sorted;
  Group* groups;                  // Most are unused.
  Counters* counters;             // One for each part.
  uint32_t* missing_items;        // Lookahead(params) each. Null if every item is stored.
  randomx::Item* computed_items;  // The same.
  BatchResult* results;

  RXHASH_HOST_DEVICE uint8_t* Scratchpad(uint32_t hash) const {
    return scratchpads + size_t{hash} * vm::PlaceOf(params.l3_size);
  }
};

KernelCall SeedKernel(const KernelArgs& args);
KernelCall FillKernel(const KernelArgs& args);

// For each program:
KernelCall GenerateKernel(const KernelArgs& args, bool first_program);
KernelCall CompileKernel(const KernelArgs& args);
KernelCall GroupKernel(const KernelArgs& args, const ExecuteShape& shape);
KernelCall ExecuteKernel(const KernelArgs& args, const ExecuteShape& shape,
                         uint32_t turn_count);  // Until all turns have run.

KernelCall FingerprintKernel(const KernelArgs& args);
KernelCall FinishKernel(const KernelArgs& args);

// These let the kernels use a GPU's shared memory, and fail if the build has no code for it. The second gives the
// architecture that the code was written for, such as 80.
absl::Status PrepareSweepKernels(Gpu gpu);
absl::StatusOr<int> PrepareExecuteKernel(Gpu gpu, size_t shared_bytes);

}  // namespace rxhash::cuda
