#include "engine/cuda/gpu_worker.h"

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

randomx::Item TestItem(uint32_t index) {
  return TestItemAt(index % vm::kSegmentItemCount + index / vm::kSegmentItemCount);
}

absl::StatusOr<std::unique_ptr<GpuWorker>> GpuWorker::Open(Device& device, size_t capacity, StageTotals& totals) {
  std::unique_ptr<GpuWorker> worker(new GpuWorker(device, totals));
  RXHASH_GPU_TRY(worker->timeline_.Open(device.gpu));
  RXHASH_GPU_TRY(worker->Allocate(capacity));
  return worker;
}

absl::Status GpuWorker::Allocate(size_t capacity) {
  const Gpu gpu = device_.gpu;
  RXHASH_GPU_TRY(scratchpads_.Allocate(gpu, capacity * vm::PlaceOf(randomx::kMaxScratchpadSize)));
  RXHASH_GPU_TRY(states_.Allocate(gpu, capacity));
  RXHASH_GPU_TRY(workspaces_.Allocate(gpu, capacity));
  RXHASH_GPU_TRY(order_.Allocate(gpu, capacity));
  RXHASH_GPU_TRY(group_visits_.Allocate(gpu, capacity));
  RXHASH_GPU_TRY(counters_.Allocate(gpu, ProgramRunner::kMostParts));
  RXHASH_GPU_TRY(missing_items_.Allocate(gpu, capacity * vm::kMaxLookahead));
  RXHASH_GPU_TRY(computed_items_.Allocate(gpu, capacity * vm::kMaxLookahead));
  RXHASH_GPU_TRY(item_runs_.Allocate(gpu, capacity));
  RXHASH_GPU_TRY(inputs_.Allocate(gpu, capacity * kUsualInputSize));
  RXHASH_GPU_TRY(tasks_.Allocate(gpu, capacity));
  return results_.Allocate(gpu, capacity);
}

Job GpuWorker::MakeJob(const randomx::VmParams& params, uint32_t count) const {
  return {.params = params,
          .count = count,
          .tasks = tasks_.data(),
          .scratchpads = scratchpads_.data(),
          .states = states_.data(),
          .workspaces = workspaces_.data(),
          .order = order_.data(),
          .group_visits = group_visits_.data(),
          .counters = counters_.data(),
          .computed_items = computed_items_.data(),
          .results = results_.data()};
}

absl::Status GpuWorker::Run(const Batch& batch, std::span<WorkResult> results) {
  std::vector<uint32_t> by_key(batch.items.size());
  std::iota(by_key.begin(), by_key.end(), 0);
  std::ranges::sort(by_key, {}, [&](uint32_t i) { return batch.items[i].key; });
  for (std::span<const uint32_t> rest = by_key; !rest.empty();) {
    size_t count = 1;
    size_t bytes = batch.items[rest[0]].input.size();
    if (bytes > inputs_.size()) {
      RXHASH_GPU_TRY(inputs_.Allocate(device_.gpu, std::max(bytes, tasks_.size() * kUsualInputSize)));
    }
    for (; count < std::min(rest.size(), tasks_.size()); ++count) {
      bytes += batch.items[rest[count]].input.size();
      if (bytes > inputs_.size()) break;
    }
    RXHASH_GPU_TRY(RunPart(batch, rest.first(count), results));
    rest = rest.subspan(count);
  }
  return absl::OkStatus();
}

absl::Status GpuWorker::RunPart(const Batch& batch, std::span<const uint32_t> members, std::span<WorkResult> results) {
  const randomx::Algorithm& algorithm = *batch.algorithm;
  std::vector<uint8_t> inputs;
  std::vector<Task> tasks;
  std::vector<ComputingKey> keys;
  std::vector<const GpuKey*> used;
  for (const uint32_t member : members) {
    const WorkItem& item = batch.items[member];
    const auto* key = static_cast<const GpuKey*>(item.key);
    if (used.empty() || used.back() != key) {
      if (key->PartOn(device_) == nullptr) return absl::InvalidArgumentError("a batch has a key of another GPU");
      RXHASH_GPU_TRY(CheckHolders(key->dataset(), device_));
      used.push_back(key);
    }
    const DatasetPart& part = *key->PartOn(device_);
    if (const GpuCache* cache = part.cache().get()) {
      if (tasks.empty() || tasks.back().segments != part.segments()) {
        keys.push_back({cache, static_cast<uint32_t>(tasks.size()), 0});
      }
      ++keys.back().hash_count;
    }
    tasks.push_back({inputs_.data() + inputs.size(), item.input.size(), part.segments()});
    inputs.insert(inputs.end(), item.input.begin(), item.input.end());
  }
  if (!inputs.empty()) RXHASH_GPU_TRY(Copy(inputs_.data(), inputs.data(), inputs.size(), timeline_.stream()));
  RXHASH_GPU_TRY(Copy(tasks_.data(), tasks.data(), tasks.size(), timeline_.stream()));

  Job job = MakeJob(algorithm.vm, members.size());
  if (!keys.empty()) job.missing_items = missing_items_.data();
  job.on_chip = !device_.one_shape;
  if (!full_shapes_.contains(&algorithm))
    full_shapes_[&algorithm] = FullShape(device_.card, device_.tuning, algorithm.vm);
  RXHASH_GPU_TRY(Hash(job, full_shapes_[&algorithm], keys, batch.should_stop));
  for (const GpuKey* key : used) RXHASH_GPU_TRY(CheckHolders(key->dataset(), device_));
  for (size_t i = 0; i < members.size(); ++i) results[members[i]] = host_results_[i];
  return absl::OkStatus();
}

absl::Status GpuWorker::RunPrograms(const randomx::VmParams& params, std::span<const randomx::ProgramBytes> programs,
                                    Seating seating, std::span<WorkResult> results) {
  std::vector<randomx::Item> items(vm::kSegmentItemCount + vm::kSegmentCount);
  for (uint32_t i = 0; i < items.size(); ++i) items[i] = TestItemAt(i);
  DeviceBuffer<randomx::Item> dataset;
  DeviceBuffer<vm::SegmentTable> segments;
  RXHASH_GPU_TRY(dataset.Allocate(device_.gpu, items.size()));
  RXHASH_GPU_TRY(segments.Allocate(device_.gpu, 1));
  RXHASH_GPU_TRY(Copy(dataset.data(), items.data(), items.size(), timeline_.stream()));
  vm::SegmentTable table;
  for (uint32_t i = 0; i < table.size(); ++i) table[i] = dataset.data() + i;
  const std::vector<Task> tasks(programs.size(), {.segments = segments.data()});
  RXHASH_GPU_TRY(Copy(segments.data(), &table, 1, timeline_.stream()));
  RXHASH_GPU_TRY(Copy(tasks_.data(), tasks.data(), tasks.size(), timeline_.stream()));
  Job job = MakeJob(params, programs.size());
  job.on_chip = seating == Seating::kOnChip;
  ExecuteShape shape = FullShape(device_.card, device_.tuning, params);
  if (seating == Seating::kCrowded) {
    shape.block_count = std::clamp(shape.GroupCount(job.count) / (2 * shape.warp_count), 1U, shape.block_count);
  }
  RXHASH_GPU_TRY(Hash(job, shape, {}, {}, programs));
  std::ranges::copy(host_results_, results.begin());
  return absl::OkStatus();
}

// Runs on chip if the job asks for that and fits. Leaves the results in host_results_. Even after an error, nothing is
// still running that could use a key.
absl::Status GpuWorker::Hash(const Job& job, const ExecuteShape& full_shape, std::span<const ComputingKey> keys,
                             const StopCheck& should_stop, std::span<const randomx::ProgramBytes> programs) {
  ProgramRunner runner(device_, job, full_shape, keys, item_runs_.data(), timeline_, should_stop);
  const absl::Status launched = LaunchStages(job, runner, programs);
  RXHASH_GPU_TRY(timeline_.Settle(0));
  RXHASH_GPU_TRY(launched);
  host_results_.resize(job.count);
  RXHASH_GPU_TRY(Copy(host_results_.data(), job.results, job.count, timeline_.stream()));
  return Wait(timeline_.stream());
}

absl::Status GpuWorker::LaunchStages(const Job& job, ProgramRunner& runner,
                                     std::span<const randomx::ProgramBytes> programs) {
  RXHASH_GPU_TRY(timeline_.Launch(&StageSeconds::seed, SeedKernel(job)));
  RXHASH_GPU_TRY(timeline_.Launch(&StageSeconds::fill, FillKernel(job)));
  for (uint32_t program = 0; program < job.params.program_count; ++program) {
    if (programs.empty()) {
      RXHASH_GPU_TRY(timeline_.Launch(&StageSeconds::generate, GenerateKernel(job, program == 0)));
    } else {
      RXHASH_CUDA_ON(device_.gpu, cudaMemcpy2DAsync(&job.workspaces->program, sizeof(Workspace), programs.data(),
                                                    sizeof programs[0], sizeof programs[0], programs.size(),
                                                    cudaMemcpyDefault, timeline_.stream().get()));
    }
    RXHASH_GPU_TRY(runner.Run());
  }
  RXHASH_GPU_TRY(timeline_.Launch(&StageSeconds::final_hash, FingerprintKernel(job)));
  return timeline_.Launch(&StageSeconds::final_hash, FinishKernel(job));
}

}  // namespace rxhash::cuda
