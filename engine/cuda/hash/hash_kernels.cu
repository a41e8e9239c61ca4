// Every stage of a hash but the VM's loop.

#include "engine/cuda/hash/hash_kernels.h"
#include "engine/cuda/vm/arithmetic.h"
#include "engine/randomx/aes_generators.h"

namespace rxhash::cuda {
namespace {

using crypto::AesBlock;

constexpr uint32_t kHashThreads = 64;  // Where a thread serves one hash.
constexpr uint32_t kGroupThreads = 1024;
constexpr uint32_t kSweepThreads = 256;
constexpr uint32_t kSweepSharedBytes = 32 * sizeof(crypto::AesTables);
constexpr uint32_t kLinesPerBurst = 8;
static_assert(vm::kSpreadSize % (64 * kLinesPerBurst) == 0);
using Burst = std::array<AesBlock, kLinesPerBurst>;

__device__ const crypto::AesTables kStageAesTables = crypto::kAesTables;

__device__ uint32_t ThreadIndex() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ const uint32_t* AesTable(bool decrypt) {
  return decrypt ? kStageAesTables.decrypt.data() : kStageAesTables.encrypt.data();
}

// One copy of the compression function serves all the kernels.
__device__ __noinline__ Hash512 Digest(size_t size, ByteSpan first, ByteSpan second = {}) {
  crypto::Blake2b hash(size);
#pragma unroll 1
  for (int i = 0; i < 2; ++i) hash.Update(i == 0 ? first : second);
  return hash.Finish<64>();
}

__global__ void __launch_bounds__(kHashThreads) Seed(const __grid_constant__ KernelArgs args) {
  const uint32_t hash = ThreadIndex();
  if (hash >= args.count) return;
  const HashInput& input = args.inputs[hash];
  args.workspaces[hash].seed = LoadBytes<randomx::AesState>(Digest(64, {input.bytes, input.size}).data());
  args.states[hash].rounding_mode = 0;
  args.states[hash].segments = input.segments;
}

// A thread of a kernel that passes over whole scratchpads: four to a hash, one for each AES column.
struct Sweeper {
  uint32_t hash = ThreadIndex() / 4;
  uint32_t column = ThreadIndex() % 4;
  bool decrypt;
  const uint32_t* table;

  // Gives each lane a copy of the tables in its own bank.
  __device__ explicit Sweeper(bool decrypts) : decrypt(decrypts) {
    extern __shared__ uint32_t sweep_tables[];
    for (uint32_t i = threadIdx.x; i < 512 * 32; i += blockDim.x)
      sweep_tables[i] = AesTable(i >= 256 * 32)[i / 32 % 256];
    __syncthreads();
    table = sweep_tables + (decrypt ? 256 * 32 : 0) + threadIdx.x % 32;
  }

  // The thread's blocks in the lines from `line` on.
  __device__ void Store(const KernelArgs& args, uint32_t line, const Burst& burst) const {
    AesBlock* const blocks = FirstBlock(args, line);
    if (vm::IsSpread(64 * line)) {
      // Whole sectors, of which only the first word counts.

#pragma unroll
      for (uint32_t i = 0; i < kLinesPerBurst; ++i) {
        const auto words = vm::Reinterpret<vm::Quarter>(burst[i]);
        auto* const sectors = reinterpret_cast<vm::Quarter*>(blocks) + i * vm::PlaceOf(64) / sizeof(vm::Quarter);
        sectors[0] = sectors[1] = words;
        sectors[2] = sectors[3] = {words.high, 0};
      }
      return;
    }
#pragma unroll
    for (uint32_t i = 0; i < kLinesPerBurst; ++i) blocks[4 * i] = burst[i];
  }

  __device__ void Load(const KernelArgs& args, uint32_t line, Burst& burst) const {
    const AesBlock* const blocks = FirstBlock(args, line);
    if (vm::IsSpread(64 * line)) {
#pragma unroll
      for (uint32_t i = 0; i < kLinesPerBurst; ++i) {
        const auto* const sectors =
            reinterpret_cast<const vm::Quarter*>(blocks) + i * vm::PlaceOf(64) / sizeof(vm::Quarter);
        burst[i] = vm::Reinterpret<AesBlock>(vm::Quarter{sectors[0].low, sectors[2].low});
      }
      return;
    }
#pragma unroll
    for (uint32_t i = 0; i < kLinesPerBurst; ++i) burst[i] = blocks[4 * i];
  }

  __device__ AesBlock* FirstBlock(const KernelArgs& args, uint32_t line) const {
    return reinterpret_cast<AesBlock*>(args.Scratchpad(hash) + vm::PlaceOf(64 * line + sizeof(AesBlock) * column));
  }

  __device__ AesBlock Round(const AesBlock& state, const AesBlock& key) const {
    return crypto::AesRound<32>(state, key, table, decrypt);
  }
};

__global__ void __launch_bounds__(kSweepThreads) Fill(const __grid_constant__ KernelArgs args) {
  const Sweeper sweeper(randomx::GeneratorDecrypts(threadIdx.x % 4));
  if (sweeper.hash >= args.count) return;
  AesBlock& seed = args.workspaces[sweeper.hash].seed[sweeper.column];
  const AesBlock key = args.params.fill_keys[sweeper.column];
  AesBlock state = seed;
  for (uint32_t line = 0; line < args.params.l3_size / 64; line += kLinesPerBurst) {
    Burst burst;
#pragma unroll
    for (AesBlock& block : burst) block = state = sweeper.Round(state, key);
    sweeper.Store(args, line, burst);
  }
  seed = state;
}

// AesHash1R of the scratchpad takes the place of the group A registers.
__global__ void __launch_bounds__(kSweepThreads) Fingerprint(const __grid_constant__ KernelArgs args) {
  const Sweeper sweeper(randomx::HashDecrypts(threadIdx.x % 4));
  if (sweeper.hash >= args.count) return;
  AesBlock state = args.params.hash_state[sweeper.column];
  const uint32_t line_count = args.params.l3_size / 64;
  Burst burst;
  sweeper.Load(args, 0, burst);
  for (uint32_t next = kLinesPerBurst; next <= line_count; next += kLinesPerBurst) {
    const Burst keys = burst;
    sweeper.Load(args, next & (line_count - 1), burst);
#pragma unroll
    for (const AesBlock& key : keys) state = sweeper.Round(state, key);
  }
  for (const AesBlock& key : args.params.hash_keys) state = sweeper.Round(state, key);
  reinterpret_cast<AesBlock*>(&args.states[sweeper.hash].registers.a)[sweeper.column] = state;
}

struct GenerateArguments {
  KernelArgs args;
  bool first_program;
};

__global__ void __launch_bounds__(kHashThreads) Generate(const __grid_constant__ GenerateArguments arguments) {
  const KernelArgs& args = arguments.args;
  const uint32_t hash = ThreadIndex();
  if (hash >= args.count) return;
  Workspace& workspace = args.workspaces[hash];
  randomx::AesState state = workspace.seed;
  if (!arguments.first_program) {
    state = LoadBytes<randomx::AesState>(Digest(64, BytesOf(args.states[hash].registers)).data());
  }
  auto* lines = reinterpret_cast<randomx::AesState*>(&workspace.program);
  for (uint32_t line = 0; line < 2 + args.params.program_size / 8; ++line) {
#pragma unroll 1
    for (uint32_t round = 0; round < 4; ++round) {
#pragma unroll
      for (uint32_t c = 0; c < 4; ++c) {
        const bool decrypt = randomx::GeneratorDecrypts(c);
        state[c] = crypto::AesRound(state[c], args.params.program_keys[c / 2 * 4 + round], AesTable(decrypt), decrypt);
      }
    }
    lines[line] = state;
  }
}

__global__ void __launch_bounds__(kHashThreads) Compile(const __grid_constant__ KernelArgs args) {
  const uint32_t hash = ThreadIndex();
  if (hash >= args.count) return;
  Workspace& workspace = args.workspaces[hash];
  vm::HashState& state = args.states[hash];
  const randomx::Configuration config = randomx::Configure(workspace.program.configuration);
  state.Start(config, vm::Compiler(args.params, args.on_chip, workspace.scratch, workspace.compiled)
                          .Compile(workspace.program, config));
  const uint32_t size = state.layout.size() + (args.on_chip ? vm::kSpreadSize : 0);
  args.measures[hash] = {.row_count = state.layout.row_count, .size = static_cast<uint16_t>(size / 16)};
  const uint32_t lookahead = args.missing_items != nullptr ? vm::Lookahead(args.params) : 0;
  for (uint32_t i = 0; i < lookahead; ++i) args.missing_items[hash * lookahead + i] = state.MissingItem(i);
}

// A counting sort by the programs' rows, longest first, so that the teams of a warp finish together.
__device__ void SortHashes(const KernelArgs& args) {
  constexpr uint32_t kLengthCount = 512;
  __shared__ uint32_t places[kLengthCount];
  const auto place_of = [&](uint32_t hash) {
    return &places[kLengthCount - 1 - min(uint32_t{args.measures[hash].row_count}, kLengthCount - 1)];
  };
  if (threadIdx.x < kLengthCount) places[threadIdx.x] = 0;
  __syncthreads();
  for (uint32_t hash = threadIdx.x; hash < args.count; hash += kGroupThreads) atomicAdd(place_of(hash), 1);
  __syncthreads();
  for (uint32_t i = 0, sum = 0; threadIdx.x == 0 && i < kLengthCount; ++i) {
    const uint32_t count = places[i];
    places[i] = sum;
    sum += count;
  }
  __syncthreads();
  for (uint32_t hash = threadIdx.x; hash < args.count; hash += kGroupThreads) {
    const Measure measure = args.measures[hash];
    args.sorted[atomicAdd(place_of(hash), 1)] = {hash, measure.row_count, measure.size};
  }
}

struct GroupArguments {
  KernelArgs args;
  ExecuteShape shape;
};

// Asking for room for two blocks holds FormGroups to half of a multiprocessor's registers. ptxas accepts that only
// where a multiprocessor can have 2,048 threads.
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
constexpr int kGroupBlocks = 2;
#else
constexpr int kGroupBlocks = 1;
#endif

// Cuts the sorted hashes into groups, each of as many as fit a warp's region. Any one image fits.
//
// There is one block, with a thread for each seat of the next 128 groups. It supposes that they are all full, keeps
// them up to the first hash that does not fit, and goes on from there.
__global__ void __launch_bounds__(kGroupThreads, kGroupBlocks)
    FormGroups(const __grid_constant__ GroupArguments arguments) {
  const auto& [args, shape] = arguments;
  __shared__ uint32_t stop;
  SortHashes(args);
  const uint32_t ahead = threadIdx.x / vm::kTeamsPerWarp;
  const uint32_t team = threadIdx.x % vm::kTeamsPerWarp;
  uint32_t group = 0;
  for (uint32_t first = 0; first < args.count;) {
    if (threadIdx.x == 0) stop = min(first + kGroupThreads / vm::kTeamsPerWarp * shape.group_size, args.count);
    __syncthreads();
    const uint32_t place = first + ahead * shape.group_size + team;
    const bool wanted = team < shape.group_size && place < args.count;
    const Measure measure = wanted ? args.sorted[place] : Measure{};
    uint32_t end = measure.size;
    for (uint32_t distance = 1; distance < vm::kTeamsPerWarp; distance *= 2) {
      const uint32_t before = __shfl_up_sync(~0U, end, distance);
      if (team >= distance) end += before;
    }
    if (wanted && 16 * end > shape.region_bytes) atomicMin(&stop, place);
    __syncthreads();
    if (place - team < stop) {
      Group& formed = args.groups[group + ahead];
      const auto offset = static_cast<uint16_t>(end - measure.size);
      formed.seats[team] = wanted && place < stop ? Seat{measure.hash, offset, measure.size} : Seat{};
      if (team == 0) formed.visit_count = 0;
    }
    group += (stop - first - 1) / shape.group_size + 1;
    first = stop;
    __syncthreads();
  }
  if (threadIdx.x == 0) *args.counters = {group, 0};
}

__global__ void __launch_bounds__(kHashThreads) Finish(const __grid_constant__ KernelArgs args) {
  const uint32_t hash = ThreadIndex();
  if (hash >= args.count) return;
  args.results[hash] = {LoadBytes<Hash256>(Digest(32, BytesOf(args.states[hash].registers)).data())};
}

KernelCall ThreadPerHash(void (*kernel)(KernelArgs), const KernelArgs& args) {
  return {kernel, CeilDiv(args.count, kHashThreads), kHashThreads, 0, args};
}

KernelCall Sweep(void (*kernel)(KernelArgs), const KernelArgs& args) {
  return {kernel, CeilDiv(args.count, kSweepThreads / 4), kSweepThreads, kSweepSharedBytes, args};
}

}  // namespace

KernelCall SeedKernel(const KernelArgs& args) { return ThreadPerHash(Seed, args); }
KernelCall FillKernel(const KernelArgs& args) { return Sweep(Fill, args); }
KernelCall FingerprintKernel(const KernelArgs& args) { return Sweep(Fingerprint, args); }
KernelCall FinishKernel(const KernelArgs& args) { return ThreadPerHash(Finish, args); }

// Threads that compile different programs diverge at every instruction, so half warps finish sooner.
KernelCall CompileKernel(const KernelArgs& args) { return {Compile, CeilDiv(args.count, 16), 16, 0, args}; }

KernelCall GroupKernel(const KernelArgs& args, const ExecuteShape& shape) {
  return {FormGroups, 1, kGroupThreads, 0, GroupArguments{args, shape}};
}

KernelCall GenerateKernel(const KernelArgs& args, bool first_program) {
  return {Generate, CeilDiv(args.count, kHashThreads), kHashThreads, 0, GenerateArguments{args, first_program}};
}

absl::Status PrepareSweepKernels(Gpu gpu) {
  RXHASH_CUDA_ON(gpu, cudaFuncSetAttribute(Fill, cudaFuncAttributeMaxDynamicSharedMemorySize, kSweepSharedBytes));
  RXHASH_CUDA_ON(gpu,
                 cudaFuncSetAttribute(Fingerprint, cudaFuncAttributeMaxDynamicSharedMemorySize, kSweepSharedBytes));
  return absl::OkStatus();
}

}  // namespace rxhash::cuda
