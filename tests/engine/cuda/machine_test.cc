// The GPU's compiler and loop, run on the CPU against the plain interpreter.

#include "engine/cuda/vm/machine.h"

#include "engine/cuda/vm/compiler.h"
#include "engine/randomx/interpreter.h"
#include "tests/engine/cuda/simulated_warp.h"
#include "tests/support/programs.h"
#include "tests/support/vectors.h"

namespace rxhash::cuda::vm {
namespace {

struct SimulatedHash {
  HashState state{};
  CompiledProgram program;
  test::Bytes scratchpad;
  std::array<randomx::Item, kMaxLookahead> items;
};

test::Bytes Spread(const test::Bytes& scratchpad) {
  test::Bytes placed(PlaceOf(scratchpad.size()));
  for (uint32_t at = 0; at < scratchpad.size(); at += 8) std::copy_n(&scratchpad[at], 8, &placed[PlaceOf(at)]);
  return placed;
}

test::Bytes Gather(const test::Bytes& placed, size_t size) {
  test::Bytes scratchpad(size);
  for (uint32_t at = 0; at < size; at += 8) std::copy_n(&placed[PlaceOf(at)], 8, &scratchpad[at]);
  return scratchpad;
}

// One launch as in light mode: the items are computed beforehand, and shared memory starts afresh.
void SimulateLaunch(const randomx::VmParams& params, bool on_chip, std::span<SimulatedHash> hashes,
                    SimulatedWarp& warp) {
  for (size_t i = 0; i < warp.lanes.size(); ++i) {
    Lane& lane = warp.lanes[i] = {.index = static_cast<uint32_t>(i % kTeamSize)};
    if (i / kTeamSize >= hashes.size()) continue;
    SimulatedHash& hash = hashes[i / kTeamSize];
    lane.image = i / kTeamSize * SimulatedWarp::kTeamBytes;
    lane.state = &hash.state;
    lane.scratchpad = {hash.scratchpad.data(), lane.image + kMaxImageSize};
    lane.computed_items = hash.items.data();
    lane.program = &hash.program;
    if (lane.index < Lookahead(params)) {
      hash.items[lane.index] = test::FakeDatasetItem(hash.state.MissingItem(lane.index));
    }
    if (lane.index == 0) std::copy_n(hash.program.image.begin(), hash.state.layout.size(), &warp.shared[lane.image]);
  }
  const uint32_t turn = hashes[0].state.turn;
  const uint32_t end = std::min(turn + Lookahead(params), TurnCount(params));
  on_chip ? Machine<true, SimulatedWarp>(params, warp).Run(turn, end)
          : Machine<false, SimulatedWarp>(params, warp).Run(turn, end);
}

// Runs the programs side by side in a warp of `team_count` teams.
void ExpectAgreement(const randomx::VmParams& params, std::span<const test::NamedProgram> programs, uint32_t team_count,
                     bool on_chip) {
  static const SegmentTable kAllComputed{};
  static const test::Bytes kNoise = test::NoisyScratchpad(randomx::FindAlgorithm("rx/0")->vm, 1);
  const test::Bytes start(kNoise.begin(), kNoise.begin() + params.l3_size);
  std::vector<SimulatedHash> hashes(programs.size());
  const auto scratch = std::make_unique<CompilerScratch>();
  for (size_t i = 0; i < programs.size(); ++i) {
    const auto config = randomx::Configure(programs[i].bytes.configuration);
    scratch->rows.fill({0xffff, 0xff, 0xff});
    hashes[i].program.image.fill(0xff);
    hashes[i].program.window.fill(0xff);
    hashes[i].state.Start(config,
                          Compiler(params, on_chip, *scratch, hashes[i].program).Compile(programs[i].bytes, config));
    ASSERT_LE(hashes[i].state.layout.size(), MaxImageSize(params.program_size)) << programs[i].name;
    ASSERT_LT(hashes[i].state.layout.row_count, scratch->rows.size()) << programs[i].name;
    hashes[i].state.rounding_mode = programs[i].rounding_mode;
    hashes[i].state.segments = &kAllComputed;
    hashes[i].scratchpad = Spread(start);
  }
  SimulatedWarp warp(params, team_count);
  while (hashes[0].state.turn < TurnCount(params)) SimulateLaunch(params, on_chip, hashes, warp);

  for (size_t i = 0; i < programs.size(); ++i) {
    test::Bytes scratchpad = start;
    uint32_t mode = programs[i].rounding_mode;
    const auto registers = InterpretProgram(params, programs[i].bytes, test::FakeDatasetItem, scratchpad, mode);
    EXPECT_EQ(test::ToHex(BytesOf(hashes[i].state.registers)), test::ToHex(BytesOf(registers))) << programs[i].name;
    EXPECT_EQ(hashes[i].state.rounding_mode, mode) << programs[i].name;
    EXPECT_TRUE(Gather(hashes[i].scratchpad, start.size()) == scratchpad) << programs[i].name;
  }
}

randomx::VmParams Shortened(std::string_view algorithm, uint32_t iteration_count) {
  randomx::VmParams params = randomx::FindAlgorithm(algorithm)->vm;
  params.iteration_count = iteration_count;
  return params;
}

std::vector<test::NamedProgram> RandomPrograms(uint64_t first_seed, size_t count) {
  std::vector<test::NamedProgram> programs;
  while (programs.size() < count) programs.push_back(test::RandomProgram(first_seed + programs.size()));
  return programs;
}

class MachineTest : public testing::TestWithParam<bool> {};
INSTANTIATE_TEST_SUITE_P(Shapes, MachineTest, testing::Bool(),
                         [](const auto& on_chip) { return on_chip.param ? "OnChip" : "InMemory"; });

TEST_P(MachineTest, AgreesOnRandomProgramsOfEveryAlgorithm) {
  uint64_t seed = 0;
  for (const randomx::Algorithm& algorithm : randomx::Algorithms()) {
    SCOPED_TRACE(algorithm.name);
    for (int round = 0; round < (test::FullRun() ? 40 : 2); ++round, seed += kTeamsPerWarp) {
      ExpectAgreement(Shortened(algorithm.name, 200 + round), RandomPrograms(seed, kTeamsPerWarp - round % 2),
                      kTeamsPerWarp, GetParam());
    }
  }
}

// With eight words in the first level, most of its loads and stores meet. The last level straddles the spread part.
TEST_P(MachineTest, KeepsMemoryInOrderWhenAccessesCollide) {
  randomx::VmParams params = Shortened("rx/2", 200);
  params.l1_size = 64;
  params.l2_size = 128;
  for (uint64_t seed = 1000; seed < 1032; seed += 4) {
    params.l3_size = seed % 8 == 0 ? 512 : 2 * kSpreadSize;
    ExpectAgreement(params, RandomPrograms(seed, 4), 4, GetParam());
  }
}

TEST_P(MachineTest, AgreesOnCraftedPrograms) {
  for (const char* algorithm : {"rx/0", "rx/2"}) {
    SCOPED_TRACE(algorithm);
    const randomx::VmParams params = Shortened(algorithm, GetParam() ? 100 : 300);
    for (const test::NamedProgram& program : test::CraftedPrograms(params))
      ExpectAgreement(params, {&program, 1}, 1, GetParam());
  }
}

}  // namespace
}  // namespace rxhash::cuda::vm
