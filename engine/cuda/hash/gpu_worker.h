// Hashing a batch on a GPU.
//
// A GpuWorker owns the scratchpads, one for each hash in flight, and takes all the hashes of a batch through the same
// stages together (hash_kernels.h). It seeds them and fills their scratchpads. For each of the eight programs it
// generates the program, compiles it to an image, sorts the hashes into groups of like length, and runs the VM. Last it
// hashes the scratchpads. The VM takes 95% of the time: launch_shape.h says how many warps run it, and program_runner.h
// cuts it into launches that are short enough to cancel.
#pragma once

#include <map>

#include "engine/cuda/hash/program_runner.h"

namespace rxhash::cuda {

// An item of a made-up dataset, whose segments differ although they share their memory: each starts one item later.
randomx::Item TestItem(uint32_t index);

class GpuWorker final : public Worker {
 public:
  // Device memory for each hash in flight. An input of more than kUsualInputSize bytes takes the room of several.
  static constexpr size_t kUsualInputSize = 1024;
  static constexpr size_t kBytesPerHash =
      vm::PlaceOf(randomx::kMaxScratchpadSize) + sizeof(Workspace) + sizeof(vm::HashState) + sizeof(HashInput) +
      sizeof(BatchResult) + sizeof(ItemRun) + kUsualInputSize +
      vm::kMaxLookahead * (sizeof(randomx::Item) + sizeof(uint32_t)) + 2 * sizeof(Measure) + sizeof(Group);

  // `device` and `totals` must outlive it.
  static absl::StatusOr<std::unique_ptr<GpuWorker>> Open(Device& device, size_t capacity, StageTotals& totals);

  absl::Status Run(const Batch& batch, std::span<BatchResult> results) override;

  // How RunPrograms launches the VM: over the whole GPU, on so few multiprocessors that the warps are full and the
  // hashes take turns in them, or on chip if the hashes fit there.
  enum class Seating { kSpreadOut, kCrowded, kOnChip };

  // For tests of the VM: gives hash i the empty input, a dataset of TestItem's, and programs[i] in place of the ones
  // that it would generate. There may be no more programs than scratchpads.
  absl::Status RunPrograms(const randomx::VmParams& params, std::span<const randomx::ProgramBytes> programs,
                           Seating seating, std::span<BatchResult> results);

 private:
  GpuWorker(Device& device, StageTotals& totals) : device_(device), timeline_(totals) {}

  absl::Status Allocate(size_t capacity);
  KernelArgs MakeArgs(const randomx::VmParams& params, uint32_t count) const;
  absl::Status RunChunk(const Batch& batch, std::span<const uint32_t> members, std::span<BatchResult> results);
  absl::Status Hash(const KernelArgs& args, const ExecuteShape& full_shape, std::span<const ComputingKey> keys,
                    const StopCheck& should_stop, std::span<const randomx::ProgramBytes> programs = {});
  absl::Status LaunchStages(const KernelArgs& args, ProgramRunner& runner,
                            std::span<const randomx::ProgramBytes> programs);

  Device& device_;
  Timeline timeline_;
  std::map<const randomx::Algorithm*, ExecuteShape> full_shapes_;

  DeviceBuffer<uint8_t> scratchpads_;
  DeviceBuffer<vm::HashState> states_;
  DeviceBuffer<Workspace> workspaces_;
  DeviceBuffer<Measure> measures_, sorted_;
  DeviceBuffer<Group> groups_;
  DeviceBuffer<Counters> counters_;
  DeviceBuffer<uint32_t> missing_items_;
  DeviceBuffer<randomx::Item> computed_items_;
  DeviceBuffer<ItemRun> item_runs_;
  DeviceBuffer<uint8_t> input_bytes_;
  DeviceBuffer<HashInput> inputs_;
  DeviceBuffer<BatchResult> results_;
  std::vector<BatchResult> downloaded_;
};

}  // namespace rxhash::cuda
