#include "engine/cuda/cluster/self_test.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "engine/cuda/keys/cache_kernel.h"
#include "engine/randomx/aes_generators.h"
#include "engine/randomx/interpreter.h"

namespace rxhash::cuda {
namespace {

using randomx::Instruction;
using randomx::Item;
using randomx::Op;

// Two caches side by side, each in several passes.
absl::Status TestArgon2d(Gpu gpu, uint32_t lanes) {
  constexpr uint32_t kBlockCount = 128;
  const std::array<crypto::Argon2Params, 2> params = {
      {{AsBytes("one key"), AsBytes("self-test"), 3, lanes}, {AsBytes("another"), AsBytes("self-test"), 3, lanes}}};
  std::vector<crypto::Argon2Block> blocks(params.size() * kBlockCount);
  DeviceBuffer<crypto::Argon2Block> memory;
  RXHASH_RETURN_IF_ERROR(memory.Allocate(gpu, blocks.size()));
  RXHASH_RETURN_IF_ERROR(RunAndWait(gpu, [&](const Stream& stream) {
    const std::array caches = {memory.data(), memory.data() + kBlockCount};
    RXHASH_RETURN_IF_ERROR(RunArgon2d(params, caches, kBlockCount, stream, {}));
    return Copy(blocks.data(), memory.data(), blocks.size(), stream);
  }));
  std::vector<crypto::Argon2Block> expected(blocks.size());
  for (size_t i = 0; i < params.size(); ++i) FillArgon2d(params[i], {&expected[i * kBlockCount], kBlockCount});
  if (std::ranges::equal(blocks, expected, {}, &crypto::Argon2Block::words, &crypto::Argon2Block::words)) {
    return absl::OkStatus();
  }
  return absl::DataLossError("it computed Argon2d wrong in the start-up test");
}

// Computes an item from a cache whose lines are TestItem's, and copies just the lines that it reads to `cache`. So the
// CPU needs no memory for a cache.
absl::StatusOr<Item> PlantItem(std::span<const randomx::SuperscalarProgram> programs, uint32_t index, Item* cache,
                               const Stream& stream) {
  Item registers = randomx::ItemSeedMasks();
  for (uint64_t& r : registers) r ^= (uint64_t{index} + 1) * randomx::kItemMultiplier;
  uint32_t place = index % randomx::kCacheItemCount;
  for (const randomx::SuperscalarProgram& program : programs) {
    const Item line = TestItem(place);
    RXHASH_RETURN_IF_ERROR(Copy(cache + place, &line, 1, stream));
    RunSuperscalar(program, registers);
    std::ranges::transform(registers, line, registers.begin(), std::bit_xor{});
    place = registers[program.address_register] % randomx::kCacheItemCount;
  }
  return registers;
}

absl::Status TestItemInterpreters(Gpu gpu) {
  constexpr uint32_t kCount = 4;
  constexpr uint32_t kFirst = randomx::kDatasetItemCount - kCount;
  const auto programs =
      randomx::GenerateSuperscalarPrograms({}, randomx::Algorithms().front().cache.superscalar_latency);
  const std::vector<ItemInstruction> encoded = EncodeItemCode(programs);
  std::array<Item, size_t{2} * kCount> computed{}, expected{};
  DeviceBuffer<Item> cache, items;
  DeviceBuffer<ItemInstruction> code;
  DeviceBuffer<ItemRun> runs;
  RXHASH_RETURN_IF_ERROR(cache.Allocate(gpu, randomx::kCacheItemCount));
  RXHASH_RETURN_IF_ERROR(items.Allocate(gpu, computed.size()));
  RXHASH_RETURN_IF_ERROR(code.Allocate(gpu, encoded.size()));
  RXHASH_RETURN_IF_ERROR(runs.Allocate(gpu, 1));
  RXHASH_RETURN_IF_ERROR(RunAndWait(gpu, [&](const Stream& stream) {
    for (uint32_t i = 0; i < kCount; ++i) {
      RXHASH_ASSIGN_OR_RETURN(expected[i], PlantItem(programs, kFirst + i, cache.data(), stream));
      expected[kCount + i] = expected[i];
    }
    ItemRun run{code.data(), cache.data(), nullptr, items.data(), kFirst, kCount};
    RXHASH_RETURN_IF_ERROR(Copy(code.data(), encoded.data(), encoded.size(), stream));
    RXHASH_RETURN_IF_ERROR(Copy(runs.data(), &run, 1, stream));
    RXHASH_RETURN_IF_ERROR(InterpretItemsKernel(runs.span(), kCount).Launch(stream));
    run.items += kCount;
    RXHASH_RETURN_IF_ERROR(InterpretManyItemsKernel(run).Launch(stream));
    return Copy(computed.data(), items.data(), computed.size(), stream);
  }));
  return computed == expected ? absl::OkStatus()
                              : absl::DataLossError("it computed dataset items wrong in the start-up test");
}

// Each group of four loads a word, overwrites it in the next row, reads it back in that row, and changes the stored
// register. Register 0 holds the address, and is new in each iteration.
void MakeAccessesCollide(const randomx::VmParams& params, randomx::ProgramBytes& program) {
  for (uint32_t i = 0; i < params.program_size; i += 4) {
    const auto offset = static_cast<uint32_t>(program.instructions[i] >> 32);
    const auto level = static_cast<uint8_t>(i / 4 % 4 == 0 ? 1 : 0);
    const auto sum = static_cast<uint8_t>(1 + i / 4 % 5);
    const std::array<Instruction, 4> group = {{{Op::kIaddM, sum, 0, level, offset},
                                               {Op::kIstore, 0, 7, level, offset},
                                               {Op::kIxorM, 6, 0, level, offset},
                                               {Op::kIsubR, 7, 7, 0, offset}}};
    for (uint32_t k = 0; k < group.size(); ++k) program.instructions[i + k] = Encode(params, group[k]);
  }
}

absl::Status TestVersion(GpuWorker& worker, const randomx::Algorithm& algorithm, size_t hash_count) {
  constexpr uint8_t kProgramCount = 4;
  constexpr size_t kHashesOnChip = 32;
  randomx::VmParams params = algorithm.vm;
  params.program_count = 1;
  params.iteration_count = 128;
  params.l3_size = params.l2_size;  // Together still far more than the GPU's caches hold.
  std::vector<randomx::ProgramBytes> programs(hash_count);
  std::array<Hash256, kProgramCount> expected{};
  for (uint8_t kind = 0; kind < kProgramCount; ++kind) {
    auto program = GenerateProgram(params, std::bit_cast<randomx::AesState>(crypto::Blake2b512({&kind, 1})));
    if (kind % 2 == 0) MakeAccessesCollide(params, program);
    expected[kind] = ExpectedProgramHash(params, program);
    for (size_t i = kind; i < hash_count; i += kProgramCount) programs[i] = program;
  }
  using enum GpuWorker::Seating;
  for (const GpuWorker::Seating seating : {kSpreadOut, kCrowded, kOnChip}) {
    std::vector<BatchResult> results(seating == kOnChip ? std::min(hash_count, kHashesOnChip) : hash_count);
    RXHASH_RETURN_IF_ERROR(worker.RunPrograms(params, std::span(programs).first(results.size()), seating, results));
    size_t wrong = 0;
    for (size_t i = 0; i < results.size(); ++i) wrong += results[i].hash != expected[i % kProgramCount] ? 1 : 0;
    if (wrong == 0) continue;
    return absl::DataLossError(absl::StrCat("it ran ", wrong, " of ", results.size(), " ", std::string(algorithm.name),
                                            " programs wrong in the start-up test"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status TestKeyKernels(Device& device) {
  for (const uint32_t lanes : {1, 4}) RXHASH_RETURN_IF_ERROR(TestArgon2d(device.gpu, lanes));
  return TestItemInterpreters(device.gpu);
}

absl::Status TestVm(GpuWorker& worker, size_t hash_count) {
  RXHASH_RETURN_IF_ERROR(TestVersion(worker, *randomx::FindAlgorithm("rx/0"), hash_count));
  return TestVersion(worker, *randomx::FindAlgorithm("rx/2"), hash_count);
}

Hash256 ExpectedProgramHash(const randomx::VmParams& params, const randomx::ProgramBytes& program) {
  std::vector<uint8_t> scratchpad(params.l3_size);
  FillScratchpad(params, std::bit_cast<randomx::AesState>(crypto::Blake2b512({})), scratchpad);
  uint32_t rounding_mode = 0;
  randomx::RegisterFile registers = InterpretProgram(params, program, TestItem, scratchpad, rounding_mode);
  StoreBytes(&registers.a, HashScratchpad(params, scratchpad));
  return crypto::Blake2b256(BytesOf(registers));
}

}  // namespace rxhash::cuda
