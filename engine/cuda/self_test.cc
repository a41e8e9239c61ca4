#include "engine/cuda/vm_check.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "engine/randomx/aes_generators.h"
#include "engine/randomx/interpreter.h"

namespace rxhash::cuda {
namespace {

using randomx::Instruction;
using randomx::Op;

// Each group of four loads a word, overwrites it in the next row, reads it back in that row, and changes the stored
// register. Register 0 holds the address, and is new in each iteration.
randomx::ProgramBytes CollidingProgram(const randomx::VmParams& params, uint8_t seed) {
  randomx::ProgramBytes program =
      GenerateProgram(params, std::bit_cast<randomx::AesState>(crypto::Blake2b512({&seed, 1})));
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
  return program;
}

}  // namespace

Hash256 ExpectedProgramHash(const randomx::VmParams& params, const randomx::ProgramBytes& program) {
  std::vector<uint8_t> scratchpad(params.l3_size);
  FillScratchpad(params, std::bit_cast<randomx::AesState>(crypto::Blake2b512({})), scratchpad);
  uint32_t rounding_mode = 0;
  randomx::RegisterFile registers =
      InterpretProgram(params, program, [](uint32_t) { return randomx::Item{}; }, scratchpad, rounding_mode);
  StoreBytes(&registers.a, HashScratchpad(params, scratchpad));
  return crypto::Blake2b256(BytesOf(registers));
}

absl::Status CheckMemoryOrder(GpuWorker& worker, size_t hash_count) {
  constexpr uint8_t kProgramCount = 4;
  constexpr size_t kHashesOnChip = 32;
  randomx::VmParams params = randomx::Algorithms().front().vm;
  params.program_count = 1;
  params.iteration_count = 128;
  params.l2_size = params.l3_size;
  std::vector<randomx::ProgramBytes> programs(hash_count);
  std::array<Hash256, kProgramCount> expected{};
  for (uint8_t kind = 0; kind < kProgramCount; ++kind) {
    const randomx::ProgramBytes program = CollidingProgram(params, kind);
    expected[kind] = ExpectedProgramHash(params, program);
    for (size_t i = kind; i < hash_count; i += kProgramCount) programs[i] = program;
  }
  for (const bool on_chip : {false, true}) {
    std::vector<WorkResult> results(on_chip ? std::min(hash_count, kHashesOnChip) : hash_count);
    RXHASH_GPU_TRY(worker.RunPrograms(params, std::span(programs).first(results.size()), on_chip, results));
    size_t wrong = 0;
    for (size_t i = 0; i < results.size(); ++i) wrong += results[i].hash != expected[i % kProgramCount] ? 1 : 0;
    if (wrong == 0) continue;
    return absl::InternalError(
        absl::StrCat("the card failed the check of memory order in ", wrong, " of ", results.size(), " hashes"));
  }
  return absl::OkStatus();
}

}  // namespace rxhash::cuda
