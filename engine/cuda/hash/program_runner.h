// Runs the turns of a batch's current programs, in launches short enough to cancel.
#pragma once

#include "engine/cuda/hash/hash_kernels.h"
#include "engine/cuda/hash/timeline.h"
#include "engine/cuda/keys/gpu_key.h"

namespace rxhash::cuda {

// Hashes that lie side by side and whose key computes some of its items.
struct ComputingKey {
  const GpuCache* cache;
  uint32_t first_hash;
  uint32_t hash_count;
};

// Serves one batch. Its arguments must outlive it.
//
// If every item is stored, a launch runs as many turns as fit its time. Otherwise the VM's kernel runs only the turns
// whose items' addresses are known, and alternates with the kernels that compute those items. That way a key's kernel
// needs no linking with the VM's. Such a batch runs in parts that do not wait for each other, so that one fills the GPU
// while another's launch ends and its items are computed.
class ProgramRunner {
 public:
  // `args` has counters for kMostParts parts. `device_runs` is device memory for an ItemRun for each hash.
  ProgramRunner(const Device& device, const KernelArgs& args, const ExecuteShape& full_shape,
                std::span<const ComputingKey> keys, ItemRun* device_runs, Timeline& timeline,
                const StopCheck& should_stop);

  static constexpr uint32_t kMostParts = 16;

  // Compiles the hashes' programs and runs them. Returns while the last launch may still be running.
  absl::Status Run();

 private:
  struct Part {
    uint32_t first_hash;
    KernelArgs args;
    ExecuteShape shape;
  };

  absl::Status RunSlices(const Part& part);
  absl::Status RunAlternating();
  absl::Status UpdateGraph();
  absl::StatusOr<std::vector<KernelCall>> ItemCalls(const Part& part) const;
  absl::Status Pace();

  KernelArgs args_;
  const std::span<const ComputingKey> keys_;
  ItemRun* const device_runs_;
  const uint32_t fixed_slice_;
  Timeline& timeline_;
  const StopCheck& should_stop_;

  std::vector<Part> parts_;
  double seconds_per_turn_ = 0;
  GraphExec graph_;
  std::vector<bool> uses_own_kernel_;  // Of each key, in the graph.
};

}  // namespace rxhash::cuda
