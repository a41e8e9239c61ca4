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
  uint32_t round_count;  // The visits to each group.
  vm::SignalTable signals;
};

// Also tells the compiler that the value is the same in every lane, which spares it checks for divergence.
__device__ uint32_t FromFirstLane(uint32_t value) { return __shfl_sync(DeviceWarp::kAllLanes, value, 0); }

// The bytes of the images of this team and the ones before it in its warp.
__device__ uint32_t ImagesEnd(uint32_t size) {
  for (uint32_t distance = vm::kTeamSize; distance < 32; distance *= 2) {
    const uint32_t before = __shfl_up_sync(DeviceWarp::kAllLanes, size, distance);
    if (threadIdx.x % 32 >= distance) size += before;
  }
  return size;
}

// Gives the lane's team its hash, and starts copying the image to `image`.
__device__ void Seat(const KernelArgs& args, uint32_t hash, uint32_t image, uint32_t image_size, vm::Lane& lane) {
  const vm::CompiledProgram& compiled = args.workspaces[hash].compiled;
  lane.image = image;
  lane.state = &args.states[hash];
  lane.scratchpad = {args.Scratchpad(hash), image + image_size};
  lane.routes = compiled.routes.data();
  lane.computed_items = args.computed_items + hash * vm::Lookahead(args.params);
  for (uint32_t at = lane.index * sizeof(vm::Quarter); at < image_size; at += vm::kTeamSize * sizeof(vm::Quarter)) {
    DeviceWarp::StartCopy(image + at, reinterpret_cast<const vm::Quarter*>(&compiled.image[at]));
  }
}

// Nearly every group fits the warp's region of shared memory at once. The others run in several sittings.
template <bool kOnChip>
__device__ void RunGroup(const ExecuteArguments& arguments, uint32_t group, uint32_t turn_count, uint32_t region,
                         DeviceWarp& warp) {
  const KernelArgs& args = arguments.args;
  const uint32_t team = threadIdx.x % 32 / vm::kTeamSize;
  const uint32_t first = arguments.shape.GroupStart(group, args.count);
  bool waiting = first + team < arguments.shape.GroupStart(group + 1, args.count);
  const uint32_t hash = args.order[waiting ? first + team : 0];
  const uint32_t image_size = args.states[hash].layout.size();
  const uint32_t size = image_size + (kOnChip ? vm::kSpreadSize : 0);
  const uint32_t begin = FromFirstLane(args.states[hash].turn);
  const uint32_t end = min(begin + turn_count, vm::TurnCount(args.params));
  while (__any_sync(DeviceWarp::kAllLanes, waiting && begin < end)) {
    const uint32_t images_end = ImagesEnd(waiting ? size : 0);
    const bool seated = waiting && images_end <= arguments.shape.region_bytes;
    warp.lane = {.index = threadIdx.x % vm::kTeamSize, .image = region};
    warp.Each([&](vm::Lane& lane) {
      if (seated) Seat(args, hash, region + images_end - size, image_size, lane);
      DeviceWarp::AwaitCopies();
    });
    vm::Machine<kOnChip, DeviceWarp>(args.params, warp).Run(begin, end);
    const uint32_t lookahead = vm::Lookahead(args.params);
    if (seated && args.missing_items != nullptr && warp.lane.index < lookahead) {
      args.missing_items[hash * lookahead + warp.lane.index] = args.states[hash].MissingItem(warp.lane.index);
    }
    waiting &= !seated;
  }
}

// A group's last visit may have run on another multiprocessor, and on rare occasions is still running. It is never
// waiting for a warp, since visits are handed out in order.
template <bool kOnChip>
__device__ void Visit(const ExecuteArguments& arguments, uint32_t group, uint32_t round, uint32_t region,
                      DeviceWarp& warp) {
  volatile uint32_t& visits = arguments.args.group_visits[group];
  if (round != 0) {
    while (FromFirstLane(visits) != round) __nanosleep(1000);
    __threadfence();
  }
  const auto turns_from = [&](uint32_t r) -> uint32_t {
    const uint64_t count = arguments.round_count;
    return arguments.turn_count * (count - r) * (count - r + 1) / (count * (count + 1));
  };
  RunGroup<kOnChip>(arguments, group, turns_from(round) - turns_from(round + 1), region, warp);
  if (arguments.round_count == 1) return;
  __threadfence();
  __syncwarp();
  visits = (round + 1) % arguments.round_count;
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
  const uint32_t group_count = arguments.shape.GroupCount(args.count);
  DeviceWarp warp(base, aes_tables);
  const uint32_t visit_count = group_count * arguments.round_count;
  for (;;) {
    // Each warp draws one number past the last visit, which brings the counter back to zero.
    uint32_t visit = 0;
    if (threadIdx.x % 32 == 0)
      visit = atomicInc(&args.counters->next_visit, visit_count + gridDim.x * blockDim.x / 32 - 1);
    visit = FromFirstLane(visit);
    if (visit >= visit_count) return;
    Visit<kOnChip>(arguments, visit % group_count, visit / group_count, region, warp);
  }
}

}  // namespace

KernelCall ExecuteKernel(const KernelArgs& args, const ExecuteShape& shape, uint32_t turn_count) {
  const uint32_t round_count = args.count > shape.resident_hashes() ? CeilDiv(turn_count, kMeanTurnsPerVisit) : 1;
  return {shape.on_chip ? Execute<true> : Execute<false>, shape.block_count, 32 * shape.warp_count,
          SharedBytes(args.params, shape),
          ExecuteArguments{args, shape, turn_count, round_count, vm::MakeSignalTable(args.params)}};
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
