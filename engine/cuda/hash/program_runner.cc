#include "engine/cuda/hash/program_runner.h"

#include <algorithm>

namespace rxhash::cuda {
namespace {

constexpr uint32_t kRoundsPerGraph = 57;  // Divides the 1,026 and 684 rounds that cover a program in v1 and v2.
// Each key's own kernel is a launch, while one launch interprets any number of keys.
constexpr size_t kMostKeysWithOwnKernels = 24;

KernelArgs PartOf(KernelArgs args, uint32_t first, uint32_t part_size) {
  args.count = std::min(part_size, args.count - first);
  args.inputs += first;
  args.scratchpads = args.Scratchpad(first);
  args.states += first;
  args.workspaces += first;
  args.measures += first;
  args.sorted += first;
  args.groups += first;
  args.counters += first / part_size;
  args.missing_items += size_t{first} * vm::Lookahead(args.params);
  args.computed_items += size_t{first} * vm::Lookahead(args.params);
  return args;
}

}  // namespace

ProgramRunner::ProgramRunner(const Device& device, const KernelArgs& args, const ExecuteShape& full_shape,
                             std::span<const ComputingKey> keys, ItemRun* device_runs, Timeline& timeline,
                             const StopCheck& should_stop)
    : args_(args),
      keys_(keys),
      device_runs_(device_runs),
      fixed_slice_(device.slice_iterations),
      timeline_(timeline),
      should_stop_(should_stop) {
  if (keys.empty()) {
    ExecuteShape shape = ShapeFor(full_shape, args.count, false);
    if (args.on_chip) shape = OnChipShape(device.hardware, full_shape, args.params, args.count).value_or(shape);
    args_.on_chip = shape.on_chip;
    parts_.push_back({0, args_, shape});
    return;
  }
  const ExecuteShape narrow = PartShape(device.hardware, full_shape, args.params);
  args_.on_chip = false;  // These launches are too short to pay for bringing scratchpads on chip.
  const uint32_t part_size = CeilDiv(args.count, std::min(CeilDiv(args.count, narrow.resident_hashes()), kMostParts));
  for (uint32_t first = 0; first < args.count; first += part_size) {
    const KernelArgs part = PartOf(args_, first, part_size);
    parts_.push_back({first, part, ShapeFor(narrow, part.count, true)});
  }
}

absl::Status ProgramRunner::Run() {
  RXHASH_RETURN_IF_ERROR(timeline_.Launch(&StageSeconds::compile, CompileKernel(args_)));
  for (const Part& part : parts_) {
    RXHASH_RETURN_IF_ERROR(timeline_.Launch(&StageSeconds::compile, GroupKernel(part.args, part.shape)));
  }
  return keys_.empty() ? RunSlices(parts_.front()) : RunAlternating();
}

// Keeps one launch queued behind the running one, so that the GPU never waits for this thread.
absl::Status ProgramRunner::Pace() {
  RXHASH_RETURN_IF_ERROR(timeline_.Settle(1));
  return should_stop_ && should_stop_() ? absl::CancelledError("the batch was stopped") : absl::OkStatus();
}

absl::Status ProgramRunner::RunSlices(const Part& part) {
  uint32_t previous = 0;
  for (uint32_t left = vm::TurnCount(args_.params); left > 0;) {
    const bool probing = seconds_per_turn_ == 0;
    const uint32_t turns = TurnsInLaunch(left, seconds_per_turn_, fixed_slice_);
    RXHASH_RETURN_IF_ERROR(timeline_.Launch(&StageSeconds::execute, ExecuteKernel(part.args, part.shape, turns)));
    if (probing) RXHASH_RETURN_IF_ERROR(timeline_.Settle(0));
    RXHASH_RETURN_IF_ERROR(Pace());
    if (probing || previous != 0) seconds_per_turn_ = timeline_.last_seconds() / (probing ? turns : previous);
    previous = probing ? 0 : turns;
    left -= turns;
  }
  return absl::OkStatus();
}

// A round past the program's end does nothing.
absl::Status ProgramRunner::RunAlternating() {
  RXHASH_RETURN_IF_ERROR(UpdateGraph());
  for (uint32_t turn = 0; turn < vm::TurnCount(args_.params); turn += kRoundsPerGraph * vm::Lookahead(args_.params)) {
    RXHASH_RETURN_IF_ERROR(timeline_.Launch(&StageSeconds::execute, graph_));
    RXHASH_RETURN_IF_ERROR(Pace());
  }
  return absl::OkStatus();
}

// The launches that compute the items of a part's next turns.
absl::StatusOr<std::vector<KernelCall>> ProgramRunner::ItemCalls(const Part& part) const {
  const uint32_t lookahead = vm::Lookahead(args_.params);
  std::vector<KernelCall> calls;
  std::vector<ItemRun> interpreted;
  for (size_t i = 0; i < keys_.size(); ++i) {
    const ComputingKey& key = keys_[i];
    const uint32_t first = std::max(key.first_hash, part.first_hash);
    const uint32_t end = std::min(key.first_hash + key.hash_count, part.first_hash + part.args.count);
    if (first >= end) continue;
    const size_t at = size_t{first} * lookahead;
    const ItemRun run = key.cache->Run(args_.missing_items + at, args_.computed_items + at, (end - first) * lookahead);
    if (uses_own_kernel_[i]) {
      calls.push_back(key.cache->kernel().Call(run));
    } else {
      interpreted.push_back(run);
    }
  }
  if (interpreted.empty()) return calls;
  const std::span<ItemRun> runs(device_runs_ + part.first_hash, interpreted.size());
  RXHASH_RETURN_IF_ERROR(Copy(runs.data(), interpreted.data(), runs.size(), timeline_.stream()));
  calls.push_back(InterpretItemsKernel(runs, std::ranges::max(interpreted, {}, &ItemRun::count).count));
  return calls;
}

// Builds the graph anew if a key's kernel has become ready.
absl::Status ProgramRunner::UpdateGraph() {
  std::vector<bool> ready(keys_.size());
  for (size_t i = 0; i < keys_.size(); ++i) {
    ready[i] = keys_.size() <= kMostKeysWithOwnKernels && keys_[i].cache->kernel().ready();
  }
  if (ready == uses_own_kernel_) return absl::OkStatus();
  uses_own_kernel_ = ready;

  const Gpu gpu = timeline_.stream().gpu();
  cudaGraph_t handle = nullptr;
  RXHASH_CUDA_ON(gpu, cudaGraphCreate(&handle, 0));
  const Graph graph(gpu, handle);
  // Items go ahead of the VM's blocks that are waiting for room, or they would queue behind the other parts' turns.
  cudaLaunchAttributeValue urgent{};
  RXHASH_CUDA_ON(gpu, cudaDeviceGetStreamPriorityRange(nullptr, &urgent.priority));
  for (const Part& part : parts_) {
    RXHASH_ASSIGN_OR_RETURN(const std::vector<KernelCall> item_calls, ItemCalls(part));
    const KernelCall execute = ExecuteKernel(part.args, part.shape, vm::Lookahead(args_.params));
    std::vector<cudaGraphNode_t> item_nodes(item_calls.size());
    cudaGraphNode_t executed = nullptr;
    for (uint32_t round = 0; round < kRoundsPerGraph; ++round) {
      for (size_t i = 0; i < item_nodes.size(); ++i) {
        RXHASH_RETURN_IF_ERROR(item_calls[i].AddTo(graph, {&executed, round == 0 ? 0U : 1U}, item_nodes[i]));
        RXHASH_CUDA_ON(gpu, cudaGraphKernelNodeSetAttribute(item_nodes[i], cudaLaunchAttributePriority, &urgent));
      }
      // A part may have only keys whose items are all stored.
      const auto after = item_nodes.empty() ? std::vector(round == 0 ? 0 : 1, executed) : item_nodes;
      RXHASH_RETURN_IF_ERROR(execute.AddTo(graph, after, executed));
    }
  }
  cudaGraphExec_t instance = nullptr;
  RXHASH_CUDA_ON(gpu, cudaGraphInstantiate(&instance, handle, cudaGraphInstantiateFlagUseNodePriority));
  graph_ = {gpu, instance};  // CUDA frees the old one once it has finished.
  return absl::OkStatus();
}

}  // namespace rxhash::cuda
