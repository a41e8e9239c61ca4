// The kernel that runs the VM: one block on each multiprocessor, whose warps take visits until none is left.
//
// A visit is a group of hashes for a few turns. Visits go round the groups, so all the warps stay busy to the end
// although groups differ in length and the warps' schedulers in load.

#include "engine/cuda/hash/device_warp.cuh"
#include "engine/cuda/hash/hash_kernels.h"

namespace rxhash::cuda {
namespace {

// Each visit costs a copy of the images, and the last ones leave warps idle at the end of a launch. So they begin at
// twice this length and shrink steadily.
constexpr uint32_t kMeanTurnsPerVisit = 64;

__device__ const crypto::AesTables kExecuteAesTables = crypto::kAesTables;

struct ExecuteArguments {
  KernelArgs args;
  ExecuteShape shape;
  uint32_t turn_count;
  vm::SignalTable signals;
};

// Also tells the compiler that the value is the same in every lane, which spares it checks for divergence.
__device__ uint32_t FromFirstLane(uint32_t value) { return __shfl_sync(DeviceWarp::kAllLanes, value, 0); }

template <bool kOnChip>
__device__ void RunGroup(const KernelArgs& args, const Group& group, uint32_t turn_count, uint32_t region,
                         DeviceWarp& warp) {
  const Seat seat = group.seats[threadIdx.x % 32 / vm::kTeamSize];
  const uint32_t image_size = 16 * seat.size - (kOnChip ? vm::kSpreadSize : 0);
  const uint32_t lookahead = vm::Lookahead(args.params);
  vm::Lane& lane = warp.lane = {.index = threadIdx.x % vm::kTeamSize, .image = region + 16 * seat.offset};
  if (seat.size != 0) {
    lane.state = &args.states[seat.hash];
    lane.scratchpad = {args.Scratchpad(seat.hash), lane.image + image_size};
    lane.program = &args.workspaces[seat.hash].compiled;
    lane.computed_items = args.computed_items + seat.hash * lookahead;
    for (uint32_t at = lane.index * sizeof(vm::Quarter); at < image_size; at += vm::kTeamSize * sizeof(vm::Quarter)) {
      DeviceWarp::StartCopy(lane.image + at, reinterpret_cast<const vm::Quarter*>(&lane.program->image[at]));
    }
  }
  const uint32_t begin = FromFirstLane(args.states[seat.hash].turn);
  const uint32_t end = FromFirstLane(min(begin + turn_count, vm::TurnCount(args.params)));
  warp.Each([](vm::Lane&) { DeviceWarp::AwaitCopies(); });
  if (begin == end) return;
  vm::Machine<kOnChip, DeviceWarp>(args.params, warp).Run(begin, end);
  if (lane.present() && args.missing_items != nullptr && lane.index < lookahead) {
    args.missing_items[seat.hash * lookahead + lane.index] = lane.state->MissingItem(lane.index);
  }
}

// A group's last visit may have run on another multiprocessor, and on rare occasions is still running. It is never
// waiting for a warp, since visits are handed out in order.
template <bool kOnChip>
__device__ void Visit(const ExecuteArguments& arguments, Group& group, uint32_t round, uint32_t round_count,
                      uint32_t region, DeviceWarp& warp) {
  volatile uint32_t& visit_count = group.visit_count;
  if (round != 0) {
    while (FromFirstLane(visit_count) != round) __nanosleep(1000);
    __threadfence();
  }
  const auto turns_from = [&](uint32_t r) -> uint32_t {
    const uint64_t count = round_count;
    return arguments.turn_count * (count - r) * (count - r + 1) / (count * (count + 1));
  };
  RunGroup<kOnChip>(arguments.args, group, turns_from(round) - turns_from(round + 1), region, warp);
  if (round_count == 1) return;
  __threadfence();
  __syncwarp();
  visit_count = (round + 1) % round_count;
}

template <bool kOnChip>
__global__ void __launch_bounds__(32 * kMaxWarps, 1) Execute(const __grid_constant__ ExecuteArguments arguments) {
  extern __shared__ __align__(vm::kSignalTableAlignment) uint32_t shared[];
  const KernelArgs& args = arguments.args;
  uint32_t* const aes_tables = shared + kSignalTableBytes / 4;
  for (uint32_t i = threadIdx.x; i < vm::kKindCount; i += blockDim.x) shared[i] = arguments.signals[i];
  for (uint32_t i = threadIdx.x; args.params.v2 && i < 256; i += blockDim.x) {
    aes_tables[i] = kExecuteAesTables.encrypt[i];
    aes_tables[256 + i] = kExecuteAesTables.decrypt[i];
  }
  __syncthreads();

  const uint32_t base = FromFirstLane(__cvta_generic_to_shared(shared));
  const uint32_t warp_index = FromFirstLane(threadIdx.x / 32);
  const uint32_t region = base + TableBytes(args.params) + warp_index * arguments.shape.region_bytes;
  const uint32_t group_count = FromFirstLane(args.counters->group_count);
  const uint32_t warp_count = gridDim.x * blockDim.x / 32;
  // If there is a warp for every group, each keeps its own for the whole launch.
  const bool shares_out = group_count > warp_count;
  const uint32_t round_count = shares_out ? CeilDiv(arguments.turn_count, kMeanTurnsPerVisit) : 1;
  const uint32_t visit_count = group_count * round_count;
  DeviceWarp warp(base, aes_tables);
  do {
    // Each warp draws one number past the last visit, which brings the counter back to zero.
    uint32_t visit = warp_index * gridDim.x + blockIdx.x;
    if (shares_out && threadIdx.x % 32 == 0)
      visit = atomicInc(&args.counters->next_visit, visit_count + warp_count - 1);
    visit = FromFirstLane(visit);
    if (visit >= visit_count) return;
    Visit<kOnChip>(arguments, args.groups[visit % group_count], visit / group_count, round_count, region, warp);
  } while (shares_out);
}

}  // namespace

KernelCall ExecuteKernel(const KernelArgs& args, const ExecuteShape& shape, uint32_t turn_count) {
  return {shape.on_chip ? Execute<true> : Execute<false>, shape.block_count, 32 * shape.warp_count,
          SharedBytes(args.params, shape), ExecuteArguments{args, shape, turn_count, vm::MakeSignalTable(args.params)}};
}

absl::StatusOr<int> PrepareExecuteKernel(Gpu gpu, size_t shared_bytes) {
  for (const auto kernel : {Execute<true>, Execute<false>}) {
    RXHASH_CUDA_ON(gpu, cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes));
  }
  cudaFuncAttributes attributes{};
  RXHASH_CUDA_ON(gpu, cudaFuncGetAttributes(&attributes, Execute<false>));
  return attributes.ptxVersion;
}

}  // namespace rxhash::cuda
