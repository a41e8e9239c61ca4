#include "engine/cuda/items/item_kernels.h"

namespace rxhash::cuda {
namespace {

using randomx::Item;
using randomx::SuperscalarOp;

constexpr uint32_t kItemThreads = 128;
constexpr int kManyItemsPerThread = 4;

// A warp's lanes all run the same instruction, so a jump on its registers' numbers costs no divergence, and in each
// case the registers are real ones. Several items in a thread share the cost of the jumps.
template <int kItems>
class ItemInterpreter {
 public:
  __device__ ItemInterpreter(const Item* cache, const std::array<uint32_t, kItems>& indices) : cache_(cache) {
    ForEachItem([&](int i) {
      constexpr Item kMasks = randomx::ItemSeedMasks();
#pragma unroll
      for (int r = 0; r < 8; ++r) registers_[i][r] = (uint64_t{indices[i]} + 1) * randomx::kItemMultiplier ^ kMasks[r];
      source_[i] = indices[i];
    });
    NextLine();
  }

  // Each lane fetches one instruction of a chunk, a whole chunk ahead of its use. All 32 lanes must call it.
  __device__ void Run(const ItemInstruction* code) {
    code += threadIdx.x % kItemCodeChunk;
    for (uint4 next_chunk = Fetch(code);;) {
      const uint4 chunk = next_chunk;
      next_chunk = Fetch(code += kItemCodeChunk);
#pragma unroll 1
      for (uint32_t i = 0; i < kItemCodeChunk; ++i) {
        const auto part = [i](uint32_t word) { return __shfl_sync(~0U, word, i); };
        const uint32_t selector = part(chunk.x);
        const uint64_t operand = uint64_t{part(chunk.w)} << 32 | part(chunk.z);
        ReadSource(part(chunk.y));
        if (!Execute(selector, operand)) return;
      }
    }
  }

  __device__ void Write(int i, Item* item) const {
#pragma unroll
    for (int r = 0; r < 8; r += 2)
      reinterpret_cast<ulonglong2*>(item)[r / 2] = {registers_[i][r], registers_[i][r + 1]};
  }

 private:
  __device__ static uint4 Fetch(const ItemInstruction* code) { return __ldg(reinterpret_cast<const uint4*>(code)); }

  template <typename Action>
  __device__ static void ForEachItem(Action action) {
#pragma unroll
    for (int i = 0; i < kItems; ++i) action(i);
  }

#define RXHASH_EACH_REGISTER(f, op) f(op, 0) f(op, 1) f(op, 2) f(op, 3) f(op, 4) f(op, 5) f(op, 6) f(op, 7)
#define RXHASH_SOURCE_CASE(op, r) \
  case r:                         \
    return CopySource<r>();
#define RXHASH_OP_CASE(op, r)                            \
  case static_cast<uint32_t>(SuperscalarOp::op) * 8 + r: \
    return Apply<SuperscalarOp::op, r>(operand);

  __device__ void ReadSource(uint32_t source) {
    if (source == kNoSource) return;
    switch (source) {
      RXHASH_EACH_REGISTER(RXHASH_SOURCE_CASE, )
      default:
        __builtin_unreachable();
    }
  }

  // False at the end of the item.
  __device__ bool Execute(uint32_t selector, uint64_t operand) {
    switch (selector) {
      RXHASH_EACH_REGISTER(RXHASH_OP_CASE, kIsubR)
      RXHASH_EACH_REGISTER(RXHASH_OP_CASE, kIxorR)
      RXHASH_EACH_REGISTER(RXHASH_OP_CASE, kIaddRs)
      RXHASH_EACH_REGISTER(RXHASH_OP_CASE, kImulR)
      RXHASH_EACH_REGISTER(RXHASH_OP_CASE, kIrorC)
      RXHASH_EACH_REGISTER(RXHASH_OP_CASE, kIaddC)
      RXHASH_EACH_REGISTER(RXHASH_OP_CASE, kIxorC)
      RXHASH_EACH_REGISTER(RXHASH_OP_CASE, kImulhR)
      RXHASH_EACH_REGISTER(RXHASH_OP_CASE, kIsmulhR)
      RXHASH_EACH_REGISTER(RXHASH_OP_CASE, kImulRcp)
      case kMixLine:
        MixLine();
        return true;
      case kNextLine:
        NextLine();
        return true;
      case kEndOfItem:
        return false;
      default:
        __builtin_unreachable();
    }
  }

#undef RXHASH_OP_CASE
#undef RXHASH_SOURCE_CASE
#undef RXHASH_EACH_REGISTER

  template <int kRegister>
  __device__ void CopySource() {
    ForEachItem([&](int i) { source_[i] = registers_[i][kRegister]; });
  }

  template <SuperscalarOp kOp, int kRegister>
  __device__ bool Apply(uint64_t operand) {
    ForEachItem([&](int i) {
      registers_[i][kRegister] = randomx::ApplySuperscalar(kOp, registers_[i][kRegister], source_[i], operand);
    });
    return true;
  }

  __device__ void NextLine() {
    ForEachItem([&](int i) {
      lines_[i] = source_[i] % randomx::kCacheItemCount;
      asm volatile("prefetch.global.L2 [%0];" : : "l"(cache_ + lines_[i]));
    });
  }

  __device__ void MixLine() {
    ForEachItem([&](int i) {
#pragma unroll
      for (int r = 0; r < 8; r += 2) {
        const ulonglong2 words = __ldg(reinterpret_cast<const ulonglong2*>(cache_ + lines_[i]) + r / 2);
        registers_[i][r] ^= words.x;
        registers_[i][r + 1] ^= words.y;
      }
    });
  }

  const Item* cache_;
  uint64_t registers_[kItems][8];
  uint64_t source_[kItems];
  uint32_t lines_[kItems];
};

template <int kItems>
__device__ void InterpretRun(const ItemRun& run) {
  const uint32_t first = blockIdx.x * kItems * kItemThreads + threadIdx.x;
  std::array<uint32_t, kItems> indices;
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const uint32_t at = first + i * kItemThreads;
    indices[i] = at >= run.count ? kNoItem : run.indices != nullptr ? run.indices[at] : run.first + at;
  }
  if (kItems == 1 && __all_sync(~0U, indices[0] == kNoItem)) return;
  ItemInterpreter<kItems> interpreter(run.cache, indices);
  interpreter.Run(run.code);
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    if (indices[i] != kNoItem) interpreter.Write(i, run.items + first + i * kItemThreads);
  }
}

__global__ void __launch_bounds__(kItemThreads) InterpretItems(const ItemRun* runs) {
  InterpretRun<1>(runs[blockIdx.y]);
}

__global__ void __launch_bounds__(kItemThreads) InterpretManyItems(ItemRun run) {
  InterpretRun<kManyItemsPerThread>(run);
}

struct GatherArguments {
  ItemRun run;
  const SegmentTable* segments;
};

__global__ void GatherItems(GatherArguments arguments) {
  const ItemRun& run = arguments.run;
  const uint32_t at = blockIdx.x * blockDim.x + threadIdx.x;
  if (at >= run.count) return;
  const Item* segment = (*arguments.segments)[run.indices[at] / kSegmentItemCount];
  if (segment == nullptr) return;
  run.items[at] = segment[run.indices[at] % kSegmentItemCount];
  run.indices[at] = kNoItem;
}

}  // namespace

KernelCall InterpretItemsKernel(std::span<const ItemRun> runs, uint32_t longest) {
  return {InterpretItems, dim3(CeilDiv(longest, kItemThreads), runs.size()), kItemThreads, 0, runs.data()};
}

KernelCall InterpretManyItemsKernel(const ItemRun& run) {
  return {InterpretManyItems, CeilDiv(run.count, kManyItemsPerThread * kItemThreads), kItemThreads, 0, run};
}

KernelCall GatherItemsKernel(const ItemRun& run, const SegmentTable* segments) {
  const uint32_t threads = ItemBlockSize(run.count);
  return {GatherItems, CeilDiv(run.count, threads), threads, 0, GatherArguments{run, segments}};
}

absl::Status PrepareItemKernels(Gpu gpu) {
  RXHASH_RETURN_IF_ERROR(LoadNow(gpu, reinterpret_cast<const void*>(InterpretItems)));
  RXHASH_RETURN_IF_ERROR(LoadNow(gpu, reinterpret_cast<const void*>(InterpretManyItems)));
  return LoadNow(gpu, reinterpret_cast<const void*>(GatherItems));
}

}  // namespace rxhash::cuda
