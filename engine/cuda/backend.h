// The CUDA back end, as other folders see it. This header needs no CUDA toolkit; a build without one reports that from
// OpenGpus.
//
// Every stage of a hash runs on the GPU, and so does building a key's cache and dataset. The files beside this one wrap
// CUDA's own interface. Each folder below uses only those files and the folders above it in this list:
//
//   items/    SuperscalarHash, which computes dataset items, and the assembler that gives each key its own kernel
//   vm/       the RandomX virtual machine, written so that it also runs on a simulated warp
//   devices/  one GPU: what it is, how it is tuned, and how its memory is divided
//   keys/     caches and datasets, on one GPU or between several
//   hash/     the launches that hash a batch
//   cluster/  a server's GPUs together: opening them, testing them, and serving Backend's calls
//
// crypto/ is no part of the back end. It has the GPU's side of rxhash/crypto.h.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "engine/backend.h"

namespace rxhash::cuda {

// Where the items of a fast-mode dataset are, in percent. The four add up to 100.
struct Placement {
  uint32_t local = 100;      // On the GPU that hashes.
  uint32_t peer = 0;         // On the server's other GPUs.
  uint32_t host = 0;         // In pinned host memory.
  uint32_t computed = 0;     // Nowhere: computed from the cache when needed.
  bool partitioned = false;  // Instead of the four: an equal part on each of the server's GPUs.
  friend bool operator==(const Placement&, const Placement&) = default;
};

// Reads "partitioned", or percentages such as "local=75,host=25". "auto" gives no placement.
absl::StatusOr<std::optional<Placement>> ParsePlacement(std::string_view text);
std::string ToString(const Placement& placement);

// A GPU, by its CUDA device number or by the start of its UUID.
using GpuId = std::variant<int, std::string>;

// Reads a list such as "0,GPU-8f6c". "all" gives an empty one.
absl::StatusOr<std::vector<GpuId>> ParseGpus(std::string_view text);

// Something that makes the GPUs serve less than they might.
struct Warning {
  enum class Kind {
    kSkipped,       // The GPU cannot be used, or with the device "all", none can.
    kLimited,       // It lacks something, and does without.
    kKernelFailed,  // A key has no kernel of its own, so its items are interpreted.
  };
  Kind kind;
  std::string device;  // "gpu0", ...
  std::string cause;
};

struct Options {
  std::vector<GpuId> gpus;                // One given twice makes two logical devices. Empty means all that are usable.
  size_t memory_bytes = 0;                // The budget of each logical device. Zero means nearly all that is free.
  bool light_only = false;                // Keep no memory for datasets.
  std::optional<Placement> placement;     // Chosen from the budget and the links if absent.
  size_t scratchpad_count = 0;            // Hashes in flight on each device. Zero means chosen from the budget.
  uint32_t warps_per_multiprocessor = 0;  // The launch shape. Zero means the tuning table's.
  uint32_t slice_iterations = 0;          // VM iterations in a launch. Zero means as many as keep it short.
  bool assemble_keys = true;              // False leaves every key to the driver's compiler.
  uint32_t most_compilers = 4;            // Threads of each device that compile keys, where they are not assembled.

  // For tests and benchmarks.
  bool one_shape = false;                   // Runs small batches as it does large ones.
  bool use_memory_pool = true;              // False allocates as on a GPU that has no pools.
  uint32_t most_shared_bytes = UINT32_MAX;  // For a block, as on an older GPU.
  double patience_seconds = 10;             // How far a GPU may lag behind the others in building a shared dataset.

  // Called from any thread for as long as a back end lives, but with kSkipped only during OpenGpus. May be empty.
  std::function<void(const Warning&)> on_warning;
};

// Where a device's time has gone since it was opened.
struct StageSeconds {
  double seed = 0, fill = 0, generate = 0, compile = 0, execute = 0, final_hash = 0;
  double longest_launch = 0;
};

// What has become of the kernels that a device makes for its keys, since it was opened.
struct KeyKernels {
  uint64_t assembled_count = 0;
  uint64_t compiled_count = 0;
  uint64_t failed_count = 0;
  std::string last_failure;
};

class GpuBackend : public Backend {
 public:
  virtual KeyKernels key_kernels() const = 0;
  virtual StageSeconds stage_seconds() const = 0;
};

// One back end for each logical device. They are named gpu0, gpu1, ... by their places in Options::gpus, or by their
// CUDA device numbers if that is empty. A GPU cannot be used if it is too old, held by another process, or has too
// little memory for light mode or for what the options ask. Such a GPU is skipped with a warning, unless it was named.
// Fails with the cause if there is no driver, a named GPU cannot be used, or none can.
//
// This, and every call of a back end or its keys and workers, may change the calling thread's current CUDA device.
absl::StatusOr<std::vector<std::unique_ptr<GpuBackend>>> OpenGpus(const Options& options);

}  // namespace rxhash::cuda
