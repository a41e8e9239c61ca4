#include "engine/cuda/program_runner.h"

#include <algorithm>

namespace rxhash::cuda {
namespace {

constexpr uint32_t kRoundsPerGraph = 19;
// Each compiled key is a launch of its own, while one launch interprets any number.
constexpr size_t kMostCompiledKeys = 24;

}  // namespace

// Keeps one launch queued behind the running one, so that the card never waits for this thread.
absl::Status ProgramRunner::Pace() {
  RXHASH_GPU_TRY(timeline_.Settle(1));
  return should_stop_ && should_stop_() ? absl::CancelledError("the batch was stopped") : absl::OkStatus();
}

absl::Status ProgramRunner::RunSlices() {
  uint32_t previous = 0;
  for (uint32_t left = vm::TurnCount(job_.params); left > 0;) {
    const bool probing = seconds_per_turn_ == 0;
    const uint32_t turns = TurnsInLaunch(left, seconds_per_turn_, fixed_slice_);
    RXHASH_GPU_TRY(timeline_.Launch(&StageSeconds::execute, ExecuteKernel(job_, shape_, turns)));
    if (probing) RXHASH_GPU_TRY(timeline_.Settle(0));
    RXHASH_GPU_TRY(Pace());
    if (probing || previous != 0) seconds_per_turn_ = timeline_.last_seconds() / (probing ? turns : previous);
    previous = probing ? 0 : turns;
    left -= turns;
  }
  return absl::OkStatus();
}

// A round past the program's end does nothing.
absl::Status ProgramRunner::RunAlternating() {
  RXHASH_GPU_TRY(UpdateGraph());
  for (uint32_t turn = 0; turn < vm::TurnCount(job_.params); turn += kRoundsPerGraph * vm::Lookahead(job_.params)) {
    RXHASH_GPU_TRY(timeline_.Launch(&StageSeconds::execute, graph_.get()));
    RXHASH_GPU_TRY(Pace());
  }
  return absl::OkStatus();
}

// Builds the graph anew if a key's compiled code has become ready.
absl::Status ProgramRunner::UpdateGraph() {
  std::vector<bool> compiled;
  std::vector<KernelCall> item_calls;
  std::vector<ItemRun> interpreted;
  for (const ComputingKey& key : keys_) {
    compiled.push_back(keys_.size() <= kMostCompiledKeys && key.compiled->ready());
    if (compiled.back()) {
      item_calls.push_back(key.compiled->Kernel(key.run));
    } else {
      interpreted.push_back(key.run);
    }
  }
  if (compiled == compiled_in_graph_) return absl::OkStatus();
  compiled_in_graph_ = compiled;
  if (!interpreted.empty()) {
    RXHASH_GPU_TRY(Copy(device_runs_, interpreted.data(), interpreted.size(), timeline_.stream()));
    const uint32_t longest = std::ranges::max(interpreted, {}, &ItemRun::count).count;
    item_calls.push_back(InterpretItemsKernel({device_runs_, interpreted.size()}, longest));
  }

  cudaGraph_t handle = nullptr;
  RXHASH_CUDA_TRY(cudaGraphCreate(&handle, 0));
  const Graph graph(handle);
  const KernelCall execute = ExecuteKernel(job_, shape_, vm::Lookahead(job_.params));
  std::vector<cudaGraphNode_t> item_nodes(item_calls.size());
  cudaGraphNode_t executed = nullptr;
  for (uint32_t round = 0; round < kRoundsPerGraph; ++round) {
    for (size_t i = 0; i < item_calls.size(); ++i) {
      RXHASH_GPU_TRY(item_calls[i].AddTo(handle, {&executed, round == 0 ? 0U : 1U}, item_nodes[i]));
    }
    RXHASH_GPU_TRY(execute.AddTo(handle, item_nodes, executed));
  }
  cudaGraphExec_t instance = nullptr;
  RXHASH_CUDA_TRY(cudaGraphInstantiate(&instance, handle));
  graph_.reset(instance);  // CUDA frees the old one once it has finished.
  return absl::OkStatus();
}

}  // namespace rxhash::cuda
