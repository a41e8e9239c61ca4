#include "tests/support/programs.h"

#include <algorithm>
#include <functional>
#include <random>

namespace rxhash::test {
namespace {

using randomx::Instruction;
using randomx::Op;

constexpr std::array<uint32_t, 10> kExtremes = {0,          1,          3,          63,         64,
                                                0x7fffffff, 0x80000000, 0x80000001, 0xfffffff8, 0xffffffff};

// Collects programs, each a random one whose instructions have been edited.
class Crafter {
 public:
  explicit Crafter(const randomx::VmParams& params) : params_(params) {}

  void Add(const std::string& name, const std::function<void(Instruction&, uint32_t index)>& edit) {
    NamedProgram& program = programs_.emplace_back(RandomProgram(1000000 + programs_.size()));
    program.name = name;
    for (uint32_t i = 0; i < params_.program_size; ++i) {
      Instruction in = Decode(params_, program.bytes.instructions[i]);
      edit(in, i);
      program.bytes.instructions[i] = Encode(params_, in);
    }
  }

  // Draws every instruction's kind from `ops` and its registers from the first `registers`.
  void AddMix(const std::string& name, std::vector<Op> ops, uint32_t registers, uint32_t imm_mask = ~0U) {
    Add(name, [&](Instruction& in, uint32_t) {
      in = {ops[Draw(ops.size())], static_cast<uint8_t>(in.dst % registers), static_cast<uint8_t>(in.src % registers),
            in.mod, in.imm & imm_mask};
    });
  }

  size_t Draw(size_t bound) { return random_() % bound; }
  std::vector<NamedProgram>& programs() { return programs_; }

 private:
  const randomx::VmParams& params_;
  std::mt19937_64 random_{7};
  std::vector<NamedProgram> programs_;
};

void AddRepeats(const randomx::VmParams& params, Crafter& crafter) {
  for (int number = 0; number <= static_cast<int>(Op::kNop); ++number) {
    const auto op = static_cast<Op>(number);
    if (op != Op::kNop && std::ranges::count(params.ops, op) == 0) continue;
    const std::string name = "op " + std::to_string(number);
    crafter.AddMix(name + " repeated", {op}, 8);
    crafter.Add(name + " repeated on one register",
                [&](Instruction& in, uint32_t) { in = {op, 5, 2, in.mod, in.imm}; });
    crafter.Add(name + " in the longest loop", [&](Instruction& in, uint32_t i) {
      const bool last = i + 1 == params.program_size;
      in = {last ? Op::kCbranch : op, static_cast<uint8_t>(last ? 7 : in.dst % 7), static_cast<uint8_t>(in.src % 7),
            in.mod, in.imm};
    });
  }
}

}  // namespace

NamedProgram RandomProgram(uint64_t seed) {
  std::mt19937_64 random(seed);
  NamedProgram program{"random " + std::to_string(seed), {}, static_cast<uint32_t>(seed % 4)};
  std::ranges::generate(program.bytes.configuration, std::ref(random));
  std::ranges::generate(program.bytes.instructions, std::ref(random));
  return program;
}

std::vector<NamedProgram> CraftedPrograms(const randomx::VmParams& params) {
  Crafter crafter(params);
  AddRepeats(params, crafter);
  for (const Op op : {Op::kImulhM, Op::kIaddM}) {
    crafter.Add("a chain of loads for op " + std::to_string(static_cast<int>(op)), [&](Instruction& in, uint32_t i) {
      in = {op, static_cast<uint8_t>(i % 2), static_cast<uint8_t>(1 - i % 2), in.mod, in.imm};
    });
  }
  for (const uint32_t imm : kExtremes) {
    crafter.Add("immediate " + std::to_string(imm), [&](Instruction& in, uint32_t) {
      in.imm = imm;
      // IMUL_R by an even constant, repeated, would leave nothing but zeros to compare.
      if (in.op != Op::kImulR && crafter.Draw(2) == 0) in.src = in.dst;
    });
  }
  for (uint32_t mode = 0; mode < 4; ++mode) {
    const std::string suffix = " " + std::to_string(mode);
    crafter.AddMix("overflow" + suffix, {Op::kFmulR, Op::kFmulR, Op::kFmulR, Op::kFdivM, Op::kFdivM, Op::kFswapR}, 2);
    crafter.Add("roots of the largest values" + suffix, [&](Instruction& in, uint32_t i) {
      in = {i % 128 < 120 ? Op::kFmulR : Op::kFsqrtR, 0, in.src, in.mod, in.imm};
    });
    crafter.Add("zeros" + suffix, [&](Instruction& in, uint32_t i) {
      in = {std::array{Op::kFaddM, Op::kFsubM, Op::kFscalR}[i % 3], static_cast<uint8_t>(i / 3 % 4), 0, 1, 0};
    });
    crafter.AddMix("rounding changes" + suffix,
                   {Op::kCfround, Op::kFaddR, Op::kFsubM, Op::kFmulR, Op::kFdivM, Op::kFsqrtR, Op::kCbranch}, 8);
    crafter.AddMix("back-to-back branches" + suffix, {Op::kCbranch, Op::kCbranch, Op::kIaddM, Op::kFaddM},
                   2 << mode % 3);
    crafter.AddMix("stores onto pending loads" + suffix,
                   {Op::kIstore, Op::kIstore, Op::kIstore, Op::kIxorM, Op::kFaddM, Op::kFdivM, Op::kCbranch}, 2 + mode,
                   8);
    crafter.AddMix("swaps and reciprocals" + suffix, {Op::kIswapR, Op::kImulRcp, Op::kIaddM, Op::kCbranch, Op::kIstore},
                   8);
    // With ma equal to mx, the first iteration reads and writes one line twice.
    crafter.Add("equal lines" + suffix, [](Instruction&, uint32_t) {});
    crafter.programs().back().bytes.configuration[8] = crafter.programs().back().bytes.configuration[10];
    for (NamedProgram& program : std::span(crafter.programs()).last(8)) program.rounding_mode = mode;
  }
  return std::move(crafter.programs());
}

std::vector<uint8_t> NoisyScratchpad(const randomx::VmParams& params, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<uint8_t> scratchpad(params.l3_size);
  for (size_t at = 0; at < scratchpad.size(); at += 4) {
    const uint64_t bits = random();
    const uint32_t extreme = (bits & 8) != 0 ? 0 : kExtremes[(bits >> 4 & 255) % kExtremes.size()];
    StoreBytes(&scratchpad[at], bits % 8 == 0 ? extreme : static_cast<uint32_t>(bits >> 32));
  }
  return scratchpad;
}

randomx::Item FakeDatasetItem(uint32_t index) {
  randomx::Item item = randomx::ItemSeedMasks();
  for (uint64_t& word : item)
    word = RotateRight((word ^ index) * randomx::kItemMultiplier, 29) * randomx::kItemMultiplier;
  return item;
}

}  // namespace rxhash::test
