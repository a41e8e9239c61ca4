// Each compiled or vectorised part against the portable code that it replaces.
#include <sys/mman.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "engine/cpu/argon2.h"
#include "engine/cpu/backend.h"
#include "engine/cpu/jit_machine.h"
#include "engine/cpu/workers.h"
#include "engine/randomx/interpreter.h"
#include "tests/engine/cpu/shared_cache.h"
#include "tests/support/programs.h"
#include "tests/support/vectors.h"

namespace rxhash::cpu {
namespace {

using randomx::Item;

// A fast-mode key that has only the items that the interpreter has asked its reader for.
class SparseDataset {
 public:
  SparseDataset() : key_(AllocatePages(randomx::kDatasetSize, {.huge = false}, "a test").value()) {}
  const CpuKey& key() const { return key_; }

  randomx::DatasetReader Reader(const randomx::DatasetReader& source) const {
    return [this, source](uint32_t index) { return items()[index] = source(index); };
  }
  void Clear() const { madvise(items(), randomx::kDatasetSize, MADV_DONTNEED); }

 private:
  Item* items() const { return const_cast<Item*>(key_.dataset()); }
  CpuKey key_;
};

class Jit : public testing::Test {
 protected:
  void SetUp() override {
    if (!ProcessorHas(CodePath::kJit)) GTEST_SKIP() << "there is no JIT for this processor";
  }
};

// Runs a program in the interpreter, as one compiled loop, and in compiled steps.
class ProgramComparer {
 public:
  ProgramComparer(const char* algorithm, uint32_t iterations) : params_(randomx::FindAlgorithm(algorithm)->vm) {
    params_.iteration_count = iterations;
    noise_ = test::NoisyScratchpad(params_, 1);
  }
  const randomx::VmParams& params() const { return params_; }

  void Compare(const test::NamedProgram& program) {
    SCOPED_TRACE(program.name);
    const auto compute = [&](uint32_t index) { return light_.ReadItems({&index, 1})->front(); };
    expected_ = noise_;
    uint32_t mode = program.rounding_mode;
    const randomx::RegisterFile registers =
        InterpretProgram(params_, program.bytes, sparse_.Reader(compute), expected_, mode);
    for (const CpuKey* key : {&sparse_.key(), &light_}) {
      SCOPED_TRACE(key == &light_ ? "in steps" : "as a loop");
      VmState& state = machine_.state(0);
      state.scratchpad = std::copy_backward(noise_.begin(), noise_.end(), &scratchpad_[noise_.size()]);
      state.rounding_mode = program.rounding_mode;
      ASSERT_EQ(machine_.Run(params_, {&program.bytes, 1}, *key), absl::OkStatus());
      EXPECT_EQ(test::ToHex(BytesOf(state.registers)), test::ToHex(BytesOf(registers)));
      EXPECT_EQ(state.rounding_mode, mode);
      EXPECT_EQ(memcmp(expected_.data(), state.scratchpad, expected_.size()), 0);
    }
    sparse_.Clear();
  }

 private:
  randomx::VmParams params_;
  test::Bytes noise_;
  test::Bytes expected_;
  SparseDataset sparse_;
  const CpuKey light_{ItemComputer::Compile(SharedCache(), TuningFor(CodePath::kJit).shapes).value()};
  JitMachine machine_ = JitMachine::Create(1, ChooseAes(true)).value();
  Mapping scratchpad_ = AllocatePages(randomx::kMaxScratchpadSize + 1, {}, "a test").value();
};

TEST_F(Jit, CraftedProgramsAgreeWithTheInterpreter) {
  for (const char* algorithm : {"rx/0", "rx/2"}) {
    SCOPED_TRACE(algorithm);
    ProgramComparer comparer(algorithm, 301);
    for (const test::NamedProgram& program : test::CraftedPrograms(comparer.params())) comparer.Compare(program);
  }
}

TEST_F(Jit, RandomProgramsAgreeWithTheInterpreter) {
  for (const char* algorithm : {"rx/0", "rx/2", "rx/wow", "rx/arq", "rx/graft"}) {
    SCOPED_TRACE(algorithm);
    ProgramComparer comparer(algorithm, 101);
    for (uint64_t seed = 0; seed < (test::FullRun() ? 1000 : 60); ++seed) comparer.Compare(test::RandomProgram(seed));
  }
}

// Each kind of instruction has every pair of registers, and every value of mod, in some place.
TEST_F(Jit, EveryOperandOfEveryInstructionAgreesWithTheInterpreter) {
  ProgramComparer comparer("rx/2", 3);
  for (size_t op = 0; op < randomx::kOpCount; ++op) {
    for (uint32_t part = 0; part < 2; ++part) {
      // The random instructions in between keep the registers from settling on zero or infinity.
      test::NamedProgram program = test::RandomProgram(2 * op + part);
      program.name = "op " + std::to_string(op);
      for (uint32_t i = 0; i < 128; ++i) {
        uint64_t& word = program.bytes.instructions[3 * i];
        word = Encode(comparer.params(),
                      {static_cast<randomx::Op>(op), static_cast<uint8_t>(i % 8), static_cast<uint8_t>(i / 8 % 8),
                       static_cast<uint8_t>(2 * i + part), static_cast<uint32_t>(word >> 32)});
      }
      comparer.Compare(program);
    }
  }
}

// ARM64 builds an address in one of four ways, by the immediate's distance from the ends of the level.
TEST_F(Jit, ImmediatesAtTheEdgesOfEachEncodingAgreeWithTheInterpreter) {
  ProgramComparer comparer("rx/0", 20);
  for (const uint32_t edge : {0x1000U, 0x10000U, -0x1000U, 0x80000000U}) {
    for (const uint32_t imm : {edge - 1, edge, edge + 1}) {
      test::NamedProgram program = test::RandomProgram(imm);
      for (uint64_t& word : program.bytes.instructions) word = (word & UINT32_MAX) | uint64_t{imm} << 32;
      comparer.Compare(program);
    }
  }
}

TEST_F(Jit, TheLongestEncodingsFitTheirBuffer) {
  const randomx::VmParams& params = randomx::FindAlgorithm("rx/2")->vm;
  const auto state = std::make_unique<VmState>();
  test::Bytes code(2 * kMaxVmCodeSize);
  randomx::ProgramBytes program{};
  for (uint64_t opcode = 0; opcode < 256; ++opcode) {
    for (uint64_t registers = 0; registers < 64; ++registers) {
      // Far from both ends of L2, so that ARM64 needs two additions for an address.
      program.instructions.fill(opcode | registers / 8 << 8 | registers % 8 << 16 | uint64_t{0x7655321f} << 32);
      ASSERT_LE(CompileVm(params, program, VmForm::kLoop, *state, code.data()) + 32, kMaxVmCodeSize) << opcode;
    }
  }
}

// Whole hashes in fast mode, without the minute that a whole dataset takes.
TEST_F(Jit, FastModeAgreesWithTheInterpreterInEveryKindOfWorker) {
  const ItemComputer computer = ItemComputer::Compile(SharedCache(), TuningFor(CodePath::kJit).shapes).value();
  const auto compute = [&](uint32_t index) {
    Item item;
    computer.Compute({&index, 1}, &item);
    return item;
  };
  test::Bytes scratchpad(randomx::kMaxScratchpadSize);
  for (const char* name : {"rx/0", "rx/2"}) {
    const randomx::Algorithm& algorithm = *randomx::FindAlgorithm(name);
    const SparseDataset sparse;
    const std::array items = {BatchItem{&sparse.key(), AsBytes("This is a test")}, BatchItem{&sparse.key(), {}}};
    std::array<Hash256, items.size()> expected;
    for (size_t i = 0; i < items.size(); ++i) {
      expected[i] = InterpretHash(algorithm.vm, items[i].input, sparse.Reader(compute), scratchpad);
    }
    const std::array workers = {NewJitWorker(TuningFor(CodePath::kJit), ChooseAes(true), true).value(),
                                NewJitWorker(TuningFor(CodePath::kJit), ChooseAes(false), true).value(),
                                NewInterpretingWorker(true).value()};
    for (size_t kind = 0; kind < workers.size(); ++kind) {
      std::array<BatchResult, items.size()> results;
      ASSERT_EQ(workers[kind]->Run({&algorithm, items}, results), absl::OkStatus());
      for (size_t i = 0; i < items.size(); ++i) EXPECT_EQ(results[i].hash, expected[i]) << name << ", worker " << kind;
    }
  }
}

TEST_F(Jit, TheNextInputThatABatchNamesChangesNoHashWhetherItComesOrNot) {
  std::array algorithms = {*randomx::FindAlgorithm("rx/0"), *randomx::FindAlgorithm("rx/wow")};
  for (randomx::Algorithm& algorithm : algorithms) algorithm.vm.iteration_count = 4;
  const CpuKey key(ItemComputer::Compile(SharedCache(), TuningFor(CodePath::kJit).shapes).value());
  const std::array inputs = {AsBytes(""), AsBytes("a"), AsBytes("ab")};
  const auto told = NewJitWorker(TuningFor(CodePath::kJit), ChooseAes(true), true).value();
  const auto untold = NewJitWorker(TuningFor(CodePath::kJit), ChooseAes(true), true).value();
  std::mt19937 random(1);
  for (int round = 0; round < (test::FullRun() ? 2000 : 40); ++round) {
    std::vector<BatchItem> items(random() % 4);
    for (BatchItem& item : items) item = {&key, inputs[random() % inputs.size()]};
    Batch batch = {&algorithms[random() % 4 == 0 ? 1 : 0], items};
    std::vector<BatchResult> expected(items.size()), results(items.size());
    ASSERT_EQ(untold->Run(batch, expected), absl::OkStatus());
    if (random() % 4 != 0) batch.next_input = inputs[random() % inputs.size()];
    ASSERT_EQ(told->Run(batch, results), absl::OkStatus());
    for (size_t i = 0; i < items.size(); ++i) ASSERT_EQ(results[i].hash, expected[i].hash) << "round " << round;
  }
}

struct KernelSet {
  const char* name;
  CodePath path;
  std::vector<KernelShape> shapes = TuningFor(path).shapes;
};
void PrintTo(const KernelSet& set, std::ostream* out) { *out << set.name; }

class EachPath : public testing::TestWithParam<KernelSet> {
 protected:
  void SetUp() override {
    if (!ProcessorHas(GetParam().path)) GTEST_SKIP() << "the processor lacks " << ToString(GetParam().path);
  }
  static ItemComputer Compile(std::shared_ptr<const randomx::Cache> cache) {
    return ItemComputer::Compile(std::move(cache), GetParam().shapes).value();
  }
};

void ExpectPortableItems(const randomx::Cache& cache, const ItemComputer& computer, size_t count) {
  std::mt19937 random(count);
  std::vector<uint32_t> indices(count);
  std::ranges::generate(indices, [&] { return random() % randomx::kDatasetItemCount; });
  std::vector<Item> items(count + 1);
  computer.Compute(indices, items.data());
  for (size_t i = 0; i < count; ++i) ASSERT_EQ(items[i], ComputeDatasetItem(cache, indices[i])) << i << " of " << count;
  EXPECT_EQ(items.back(), Item{}) << "written past " << count << " items";
}

TEST_P(EachPath, ComputesAnyNumberOfItems) {
  const ItemComputer computer = Compile(SharedCache());
  for (size_t count = 0; count <= 60; ++count) ExpectPortableItems(*SharedCache(), computer, count);
  for (size_t count = 235; count <= 247; ++count) ExpectPortableItems(*SharedCache(), computer, count);
}

TEST_P(EachPath, ComputesTheItemsOfManyKeysPrograms) {
  for (uint32_t key = 0; key < (test::FullRun() ? 300 : 40); ++key) {
    auto cache = std::make_shared<randomx::Cache>(*SharedCache());
    cache->programs = randomx::GenerateSuperscalarPrograms(BytesOf(key), key % 2 == 0 ? 170 : 150);
    ExpectPortableItems(*cache, Compile(cache), 1 + key % 40);
  }
}

// Random registers all but never reach these, at which multiplication by halves carries or changes sign.
TEST_P(EachPath, ComputesWithExtremeOperands) {
  using enum randomx::SuperscalarOp;
  constexpr std::array<uint64_t, 11> kExtremes = {0,
                                                  1,
                                                  0xffffffff,
                                                  0x100000000,
                                                  INT64_MAX,
                                                  ~uint64_t{INT64_MAX},
                                                  0xffffffff00000000,
                                                  UINT64_MAX,
                                                  0xfffffffffffff,
                                                  0x10000000000000,
                                                  0xfff0000000000000};
  for (const randomx::SuperscalarOp op : {kImulR, kImulhR, kIsmulhR, kImulRcp, kIaddC, kIxorC}) {
    for (size_t round = 0; round < 2 * kExtremes.size(); ++round) {
      const size_t distance = round / 2;
      const auto extreme = [&](size_t i) { return kExtremes[(i + round % 2 * 7) % kExtremes.size()]; };
      auto cache = std::make_shared<randomx::Cache>(*SharedCache());
      std::vector<randomx::SuperscalarInstruction>& code = cache->programs.back().instructions;
      code.clear();
      const auto set = [&](uint8_t r, uint64_t value) {
        code.push_back({kImulRcp, r, r, 0, 0, 0});
        code.push_back({kIaddC, r, r, 0, 0, 1});
        code.push_back({kImulRcp, r, r, 0, 0, value});
      };
      for (uint8_t r = 0; r < 8; ++r) {
        const uint8_t src = distance == 0 || r == 7 ? r : 7;
        const uint64_t other = extreme(r + distance);
        set(src, other);
        set(r, extreme(r + (r == 7 ? distance : 0)));
        code.push_back({op, r, src, 0, 0, op == kImulRcp ? other : SignExtend(other >> 32)});
      }
      ExpectPortableItems(*cache, Compile(cache), 17);
    }
  }
}

TEST_P(EachPath, FillsArgon2LikeThePortableCode) {
  for (const uint32_t lanes : {1, 2}) {
    const crypto::Argon2Params params = {AsBytes("key"), AsBytes("some salt"), 3, lanes};
    std::vector<crypto::Argon2Block> expected(256);
    std::vector<crypto::Argon2Block> actual(256);
    FillArgon2d(params, expected);
    Argon2FillFor(GetParam().path)(params, actual);
    for (size_t i = 0; i < expected.size(); ++i) ASSERT_EQ(actual[i].words, expected[i].words) << i;
  }
}

// The last two run AVX-512's kernels as they are on a processor without IFMA, and as far as AVX2 can.
INSTANTIATE_TEST_SUITE_P(Cpu, EachPath,
                         testing::Values(KernelSet{"jit", CodePath::kJit}, KernelSet{"avx2", CodePath::kAvx2},
                                         KernelSet{"avx512", CodePath::kAvx512},
                                         KernelSet{"avx512_without_ifma", CodePath::kAvx512, {{8, 2, 0, 1, 0, true}}},
                                         KernelSet{"avx2_whole_items", CodePath::kAvx2, {{4, 1, 0, 3, 0, true}, {}}}),
                         [](const auto& info) { return info.param.name; });

ItemComputer FastestComputer() {
  const auto path = std::find_if(kCodePaths.rbegin(), kCodePaths.rend(), ProcessorHas);
  return ItemComputer::Compile(SharedCache(), TuningFor(*path).shapes).value();
}

TEST_F(Jit, AnyNumberOfThreadsBuildsTheDatasetThatLightModeComputes) {
  // Threads take 32,768 items at a time. Like the whole dataset, this ends one item short of a multiple of that.
  std::vector<uint32_t> indices(9 * 32768 - 1);
  std::iota(indices.begin(), indices.end(), 0);
  std::vector<Item> expected(indices.size() + 1);
  ItemComputer::Compile(SharedCache(), TuningFor(CodePath::kJit).shapes)->Compute(indices, expected.data());
  const ItemComputer computer = FastestComputer();
  for (const size_t threads : {1, 3, 7, 272}) {
    std::vector<Item> dataset(expected.size());
    std::atomic<int> completions = 0;
    const BuildControl control = {.on_progress = [&](double fraction) { completions += fraction >= 1 ? 1 : 0; }};
    ASSERT_EQ(computer.FillDataset(std::span(dataset).first(indices.size()), threads, control), absl::OkStatus());
    EXPECT_TRUE(dataset == expected) << threads << " threads";
    EXPECT_EQ(completions, 1);
  }
}

TEST(Dataset, OneRequestToStopEndsEveryThread) {
  std::vector<Item> dataset(1 << 20);
  std::atomic<int> polls = 0;
  const BuildControl control = {.should_stop = [&] { return ++polls == 3; }};
  EXPECT_TRUE(absl::IsCancelled(FastestComputer().FillDataset(dataset, 3, control)));
  EXPECT_EQ(dataset.back(), Item{});
}

}  // namespace
}  // namespace rxhash::cpu
