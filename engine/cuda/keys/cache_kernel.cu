#include "engine/cuda/keys/cache_kernel.h"

namespace rxhash::cuda {
namespace {

using crypto::Argon2Block;

// A thread holds four words of a block, and the warp's 32 threads hold all of it. In each of four rounds it mixes
// other words: along rows, along their diagonals, along columns, and along theirs.
using Words = std::array<uint64_t, 4>;
constexpr uint32_t kRoundCount = 4;

__device__ uint32_t WordIndex(uint32_t round, uint32_t k) {
  const uint32_t group = threadIdx.x / 4;
  const uint32_t i = 4 * k + (threadIdx.x + round % 2 * k) % 4;
  return round < 2 ? 16 * group + i : 2 * group + i / 2 * 16 + i % 2;
}

// Moves a word within its row, so that no round's threads meet in a bank of shared memory.
__device__ uint32_t Swizzled(uint32_t index) { return index ^ (index >> 1 & 8) ^ (index >> 3 & 4); }

__device__ Words LoadWords(const Argon2Block& block) {
  Words words;
#pragma unroll
  for (uint32_t k = 0; k < 4; ++k) words[k] = __ldcg(&block.words[WordIndex(0, k)]);
  return words;
}

__device__ Words operator^(Words a, const Words& b) {
#pragma unroll
  for (uint32_t k = 0; k < 4; ++k) a[k] ^= b[k];
  return a;
}

__device__ Words Permute(Words v) {
  __shared__ Argon2Block exchange;
#pragma unroll
  for (uint32_t round = 0; round < kRoundCount; ++round) {
    crypto::Argon2Mix(v[0], v[1], v[2], v[3]);
#pragma unroll
    for (uint32_t k = 0; k < 4; ++k) exchange.words[Swizzled(WordIndex(round, k))] = v[k];
    __syncwarp();
#pragma unroll
    for (uint32_t k = 0; k < 4; ++k) v[k] = exchange.words[Swizzled(WordIndex((round + 1) % kRoundCount, k))];
  }
  return v;
}

// A thread reads back only the words that it wrote itself, or that an earlier launch wrote.
__global__ void __launch_bounds__(32) FillCaches(const __grid_constant__ CacheStep step) {
  const crypto::Argon2Shape shape = step.shape;
  const uint32_t lane = blockIdx.y;
  Argon2Block* const memory = step.caches[blockIdx.x];
  Argon2Block* const own = memory + lane * shape.lane_size;
  const crypto::Argon2Segment segment(shape, step.pass, step.first_column / shape.segment_size(), lane);
  Words block = LoadWords(own[(step.first_column == 0 ? shape.lane_size : step.first_column) - 1]);
  for (uint32_t column = step.first_column; column < step.end_column; ++column) {
    const Words old = step.pass != 0 ? LoadWords(own[column]) : Words{};
    const Words sum = block ^ LoadWords(memory[segment.Reference(column, __shfl_sync(~0U, block[0], 0))]);
    block = old ^ sum ^ Permute(sum);
#pragma unroll
    for (uint32_t k = 0; k < 4; ++k) own[column].words[WordIndex(0, k)] = block[k];
  }
}

}  // namespace

KernelCall FillCachesKernel(const CacheStep& step) {
  return {FillCaches, dim3(step.cache_count, step.shape.lanes), 32, 0, step};
}

// A multiprocessor keeps its division of shared memory while a block runs there, so this asks for the VM's.
absl::Status PrepareCacheKernel(Gpu gpu) {
  RXHASH_CUDA_ON(gpu, cudaFuncSetAttribute(FillCaches, cudaFuncAttributePreferredSharedMemoryCarveout,
                                           cudaSharedmemCarveoutMaxShared));
  return absl::OkStatus();
}

}  // namespace rxhash::cuda
