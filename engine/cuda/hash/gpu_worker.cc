#include "engine/cuda/hash/gpu_worker.h"

#include <algorithm>
#include <numeric>

namespace rxhash::cuda {

namespace {

randomx::Item TestItemAt(uint32_t place) {
  randomx::Item item;
  for (size_t i = 0; i < item.size(); ++i) item[i] = (place * item.size() + i) * randomx::kItemMultiplier;
  return item;
}

}  // namespace

randomx::Item TestItem(uint32_t index) { return TestItemAt(index % kSegmentItemCount + index / kSegmentItemCount); }

absl::StatusOr<std::unique_ptr<GpuWorker>> GpuWorker::Open(Device& device, size_t capacity, StageTotals& totals) {
  std::unique_ptr<GpuWorker> worker(new GpuWorker(device, totals));
  RXHASH_RETURN_IF_ERROR(worker->timeline_.Open(device.gpu));
  RXHASH_RETURN_IF_ERROR(worker->Allocate(capacity));
  return worker;
}

absl::Status GpuWorker::Allocate(size_t capacity) {
  const Gpu gpu = device_.gpu;
  RXHASH_RETURN_IF_ERROR(scratchpads_.Allocate(gpu, capacity * vm::PlaceOf(randomx::kMaxScratchpadSize)));
  RXHASH_RETURN_IF_ERROR(states_.Allocate(gpu, capacity));
  RXHASH_RETURN_IF_ERROR(workspaces_.Allocate(gpu, capacity));
  RXHASH_RETURN_IF_ERROR(measures_.Allocate(gpu, capacity));
  RXHASH_RETURN_IF_ERROR(sorted_.Allocate(gpu, capacity));
  RXHASH_RETURN_IF_ERROR(groups_.Allocate(gpu, capacity));
  RXHASH_RETURN_IF_ERROR(counters_.Allocate(gpu, ProgramRunner::kMostParts));
  RXHASH_RETURN_IF_ERROR(missing_items_.Allocate(gpu, capacity * vm::kMaxLookahead));
  RXHASH_RETURN_IF_ERROR(computed_items_.Allocate(gpu, capacity * vm::kMaxLookahead));
  RXHASH_RETURN_IF_ERROR(item_runs_.Allocate(gpu, capacity));
  RXHASH_RETURN_IF_ERROR(input_bytes_.Allocate(gpu, capacity * kUsualInputSize));
  RXHASH_RETURN_IF_ERROR(inputs_.Allocate(gpu, capacity));
  return results_.Allocate(gpu, capacity);
}

KernelArgs GpuWorker::MakeArgs(const randomx::VmParams& params, uint32_t count) const {
  return {.params = params,
          .count = count,
          .inputs = inputs_.data(),
          .scratchpads = scratchpads_.data(),
          .states = states_.data(),
          .workspaces = workspaces_.data(),
          .measures = measures_.data(),
          .sorted = sorted_.data(),
          .groups = groups_.data(),
          .counters = counters_.data(),
          .computed_items = computed_items_.data(),
          .results = results_.data()};
}

absl::Status GpuWorker::Run(const Batch& batch, std::span<BatchResult> results) {
  std::vector<uint32_t> by_key(batch.items.size());
  std::iota(by_key.begin(), by_key.end(), 0);
  std::ranges::sort(by_key, {}, [&](uint32_t i) { return batch.items[i].key; });
  for (std::span<const uint32_t> rest = by_key; !rest.empty();) {
    size_t count = 1;
    size_t bytes = batch.items[rest[0]].input.size();
    if (bytes > input_bytes_.size()) {
      RXHASH_RETURN_IF_ERROR(input_bytes_.Allocate(device_.gpu, std::max(bytes, inputs_.size() * kUsualInputSize)));
    }
    for (; count < std::min(rest.size(), inputs_.size()); ++count) {
      bytes += batch.items[rest[count]].input.size();
      if (bytes > input_bytes_.size()) break;
    }
    RXHASH_RETURN_IF_ERROR(RunChunk(batch, rest.first(count), results));
    rest = rest.subspan(count);
  }
  return absl::OkStatus();
}

absl::Status GpuWorker::RunChunk(const Batch& batch, std::span<const uint32_t> members,
                                 std::span<BatchResult> results) {
  const randomx::Algorithm& algorithm = *batch.algorithm;
  std::vector<uint8_t> bytes;
  std::vector<HashInput> inputs;
  std::vector<ComputingKey> keys;
  std::vector<const GpuKey*> used;
  for (const uint32_t member : members) {
    const BatchItem& item = batch.items[member];
    const auto* key = static_cast<const GpuKey*>(item.key);
    if (used.empty() || used.back() != key) {
      if (key->PartOn(device_) == nullptr) return absl::InvalidArgumentError("a batch has a key of another GPU");
      RXHASH_RETURN_IF_ERROR(CheckHolders(key->dataset(), device_));
      used.push_back(key);
    }
    const DatasetPart& part = *key->PartOn(device_);
    if (const GpuCache* cache = part.cache().get()) {
      if (inputs.empty() || inputs.back().segments != part.segments()) {
        keys.push_back({cache, static_cast<uint32_t>(inputs.size()), 0});
      }
      ++keys.back().hash_count;
    }
    inputs.push_back({input_bytes_.data() + bytes.size(), item.input.size(), part.segments()});
    bytes.insert(bytes.end(), item.input.begin(), item.input.end());
  }
  if (!bytes.empty()) RXHASH_RETURN_IF_ERROR(Copy(input_bytes_.data(), bytes.data(), bytes.size(), timeline_.stream()));
  RXHASH_RETURN_IF_ERROR(Copy(inputs_.data(), inputs.data(), inputs.size(), timeline_.stream()));

  KernelArgs args = MakeArgs(algorithm.vm, members.size());
  if (!keys.empty()) args.missing_items = missing_items_.data();
  args.on_chip = !device_.one_shape;
  if (!full_shapes_.contains(&algorithm))
    full_shapes_[&algorithm] = FullShape(device_.hardware, device_.tuning, algorithm.vm);
  RXHASH_RETURN_IF_ERROR(Hash(args, full_shapes_[&algorithm], keys, batch.should_stop));
  for (const GpuKey* key : used) RXHASH_RETURN_IF_ERROR(CheckHolders(key->dataset(), device_));
  for (size_t i = 0; i < members.size(); ++i) results[members[i]] = downloaded_[i];
  return absl::OkStatus();
}

absl::Status GpuWorker::RunPrograms(const randomx::VmParams& params, std::span<const randomx::ProgramBytes> programs,
                                    Seating seating, std::span<BatchResult> results) {
  std::vector<randomx::Item> items(kSegmentItemCount + kSegmentCount);
  for (uint32_t i = 0; i < items.size(); ++i) items[i] = TestItemAt(i);
  DeviceBuffer<randomx::Item> dataset;
  DeviceBuffer<SegmentTable> segments;
  RXHASH_RETURN_IF_ERROR(dataset.Allocate(device_.gpu, items.size()));
  RXHASH_RETURN_IF_ERROR(segments.Allocate(device_.gpu, 1));
  RXHASH_RETURN_IF_ERROR(Copy(dataset.data(), items.data(), items.size(), timeline_.stream()));
  SegmentTable table;
  for (uint32_t i = 0; i < table.size(); ++i) table[i] = dataset.data() + i;
  const std::vector<HashInput> inputs(programs.size(), {.segments = segments.data()});
  RXHASH_RETURN_IF_ERROR(Copy(segments.data(), &table, 1, timeline_.stream()));
  RXHASH_RETURN_IF_ERROR(Copy(inputs_.data(), inputs.data(), inputs.size(), timeline_.stream()));
  KernelArgs args = MakeArgs(params, programs.size());
  args.on_chip = seating == Seating::kOnChip;
  ExecuteShape shape = FullShape(device_.hardware, device_.tuning, params);
  if (seating == Seating::kCrowded) {
    shape.block_count = std::clamp(shape.GroupCount(args.count) / (2 * shape.warp_count), 1U, shape.block_count);
  }
  RXHASH_RETURN_IF_ERROR(Hash(args, shape, {}, {}, programs));
  std::ranges::copy(downloaded_, results.begin());
  return absl::OkStatus();
}

// Runs on chip if `args` ask for that and the hashes fit. Leaves the results in downloaded_. Even after an error,
// nothing is still running that could use a key.
absl::Status GpuWorker::Hash(const KernelArgs& args, const ExecuteShape& full_shape, std::span<const ComputingKey> keys,
                             const StopCheck& should_stop, std::span<const randomx::ProgramBytes> programs) {
  ProgramRunner runner(device_, args, full_shape, keys, item_runs_.data(), timeline_, should_stop);
  const absl::Status launched = LaunchStages(args, runner, programs);
  RXHASH_RETURN_IF_ERROR(timeline_.Settle(0));
  RXHASH_RETURN_IF_ERROR(launched);
  downloaded_.resize(args.count);
  RXHASH_RETURN_IF_ERROR(Copy(downloaded_.data(), args.results, args.count, timeline_.stream()));
  return Wait(timeline_.stream());
}

absl::Status GpuWorker::LaunchStages(const KernelArgs& args, ProgramRunner& runner,
                                     std::span<const randomx::ProgramBytes> programs) {
  RXHASH_RETURN_IF_ERROR(timeline_.Launch(&StageSeconds::seed, SeedKernel(args)));
  RXHASH_RETURN_IF_ERROR(timeline_.Launch(&StageSeconds::fill, FillKernel(args)));
  for (uint32_t program = 0; program < args.params.program_count; ++program) {
    if (programs.empty()) {
      RXHASH_RETURN_IF_ERROR(timeline_.Launch(&StageSeconds::generate, GenerateKernel(args, program == 0)));
    } else {
      RXHASH_CUDA_ON(device_.gpu, cudaMemcpy2DAsync(&args.workspaces->program, sizeof(Workspace), programs.data(),
                                                    sizeof programs[0], sizeof programs[0], programs.size(),
                                                    cudaMemcpyDefault, timeline_.stream().get()));
    }
    RXHASH_RETURN_IF_ERROR(runner.Run());
  }
  RXHASH_RETURN_IF_ERROR(timeline_.Launch(&StageSeconds::final_hash, FingerprintKernel(args)));
  return timeline_.Launch(&StageSeconds::final_hash, FinishKernel(args));
}

}  // namespace rxhash::cuda
