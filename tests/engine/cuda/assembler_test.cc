// The machine code for SuperscalarHash, on a simulated GPU thread that also checks its timing.

#include <gmock/gmock.h>

#include <numeric>
#include <random>

#include "engine/cuda/items/item_assembler.h"

namespace rxhash::cuda {
namespace {

class SimulatedThread {
 public:
  explicit SimulatedThread(const Gap& gap) : gap_(gap) {}

  // Returns where it ends.
  size_t Run(const std::vector<MachineInstruction>& code) {
    size_t at = 0;
    while (at < code.size()) {
      const MachineInstruction& in = code[at++];
      if (static_cast<uint16_t>(in.low) == 0x7947) {
        at +=
            (gap_.jump_form == sass::JumpForm::kTuring ? in.low >> 34 : in.low >> 34 << 8 | (in.low >> 16 & 0xff)) / 4;
      } else if (static_cast<uint16_t>(in.low) != 0x7918) {
        Compute(in);
      }
      cycle_ += in.high >> 41 & 15;
    }
    return at;
  }

  uint64_t Read(size_t place) {
    EXPECT_GE(cycle_, ready_.at(place)) << "register " << place << " is read too soon";
    return values[place];
  }

  std::array<uint32_t, 264> values{};  // The registers, then the predicates.

 private:
  static constexpr size_t kPredicates = 256;

  void Write(size_t place, uint64_t value) {
    if (place == sass::kZero || place == kPredicates + 7) return;
    EXPECT_TRUE(place >= kPredicates + 3 || std::ranges::count(gap_.writable, place) == 1) << place;
    EXPECT_GE(cycle_, ready_.at(place)) << "register " << place << " is overwritten too soon";
    values[place] = value;
    ready_[place] = cycle_ + sass::kLatency;
  }

  void Compute(const MachineInstruction& in) {
    const auto d = static_cast<uint8_t>(in.low >> 16);
    const auto c = static_cast<uint8_t>(in.high);
    const bool immediate = (in.low & 0x800) != 0;
    const uint64_t a = Read(static_cast<uint8_t>(in.low >> 24));
    const uint64_t b = immediate ? in.low >> 32 : Read(static_cast<uint8_t>(in.low >> 32));
    const bool extended = (in.high & 0x400) != 0;
    const auto carry = [&] { return extended ? Read(kPredicates + (in.high >> 23 & 7)) : 0; };
    const auto write_sum = [&](uint64_t sum) {
      Write(d, sum);
      Write(kPredicates + (in.high >> 17 & 7), sum >> 32);
    };
    const uint32_t shift = in.high >> 11 & 31;
    switch (in.low & 0xff) {
      case 0x10:
        return write_sum(a + carry() + (!immediate && in.low >> 63 != 0 ? (b ^ 0xffffffff) + (extended ? 0 : 1) : b));
      case 0x11:
        return write_sum(static_cast<uint32_t>(extended ? (Read(c) << 32 | a) << shift >> 32 : a << shift) + b +
                         carry());
      case 0x12:
        return Write(d, (in.high >> 8 & 0xff) == 0x3c ? a ^ b : a & b);
      case 0x19:
        return Write(d, (in.high & 0x10000) != 0 ? static_cast<int32_t>(Read(c)) >> b : (Read(c) << 32 | a) >> b);
      case 0x24:
        return Write(d, a * b + Read(c));
      case 0x25: {
        EXPECT_TRUE(d % 2 == 0 && (c % 2 == 0 || c == sass::kZero));
        const __uint128_t sum = __uint128_t{a} * b + (c == sass::kZero ? 0 : Read(c + 1) << 32 | Read(c)) + carry();
        Write(d, sum);
        Write(d + 1, sum >> 32);
        return Write(kPredicates + (in.high >> 17 & 7), sum >> 64);
      }
      default:
        FAIL() << "an unknown opcode";
    }
  }

  const Gap& gap_;
  uint32_t cycle_ = 0;
  std::array<uint32_t, 264> ready_{};
};

// Its inputs and outputs lie anywhere among `register_count` registers, so that moving them makes cycles.
Gap RandomGap(std::mt19937_64& random, size_t register_count) {
  Gap gap{.writable = std::vector<uint8_t>(register_count), .jump_form = static_cast<sass::JumpForm>(random() % 2)};
  std::iota(gap.writable.begin(), gap.writable.end(), 10);
  std::ranges::shuffle(gap.writable, random);
  std::copy_n(gap.writable.begin(), gap.inputs.size(), gap.inputs.begin());
  std::ranges::shuffle(gap.writable, random);
  std::copy_n(gap.writable.begin(), gap.outputs.size(), gap.outputs.begin());
  return gap;
}

TEST(Assembler, ComputesWhatTheInterpreterDoesAndWaitsForEveryResult) {
  std::mt19937_64 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  for (const randomx::SuperscalarProgram& program : randomx::GenerateSuperscalarPrograms(AsBytes("key"), 170, 400)) {
    const Gap gap = RandomGap(random, 20 + random() % 12);
    const std::vector<MachineInstruction> code = Assemble(program, gap).value();
    ASSERT_EQ(code.size(), kGapSize);
    randomx::Item expected;
    std::ranges::generate(expected, std::ref(random));
    SimulatedThread thread(gap);
    for (size_t i = 0; i < kGapInputCount; ++i) thread.values[gap.inputs[i]] = expected[i / 2] >> i % 2 * 32;
    ASSERT_EQ(thread.Run(code), kGapSize);
    RunSuperscalar(program, expected);
    for (size_t i = 0; i < expected.size(); ++i) {
      ASSERT_EQ(thread.Read(gap.outputs[2 * i + 1]) << 32 | thread.Read(gap.outputs[2 * i]), expected[i]);
    }
    ASSERT_EQ(thread.Read(gap.outputs.back()), program.address_register);
  }
}

TEST(Assembler, RefusesWhatDoesNotFit) {
  std::mt19937_64 random(2);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  const randomx::SuperscalarInstruction product{.op = randomx::SuperscalarOp::kIsmulhR, .dst = 1, .src = 2};
  EXPECT_THAT(std::string(Assemble({std::vector(512, product)}, RandomGap(random, 26)).status().message()),
              testing::HasSubstr("too long"));
  EXPECT_THAT(std::string(Assemble({{product}}, RandomGap(random, 18)).status().message()),
              testing::HasSubstr("too few registers"));
}

TEST(Assembler, FillsABlankKernelOnlyIfItsGapsHoldNothingElse) {
  std::vector<MachineInstruction> code;
  for (uint32_t program = 0; program < randomx::kCacheAccesses; ++program) {
    code.push_back({uint64_t{kGapSize} * sizeof code[0] << 32 | 0x0947, 0});
    for (uint64_t i = 0; i < kGapSize; ++i) {
      code.push_back({uint64_t{FillerMark(program, i)} << 32 | i % 26 * 0x1010000 | 0x7824, 0});
    }
  }
  const auto read = [&] {
    const auto* bytes = reinterpret_cast<const uint8_t*>(code.data());
    return BlankKernel::Read({bytes, bytes + code.size() * sizeof code[0]});
  };
  const std::vector<uint8_t> filled = read().value().Fill(randomx::GenerateSuperscalarPrograms({}, 170)).value();
  for (size_t i = 0; i < code.size(); ++i) {
    ASSERT_EQ(LoadBytes<uint64_t>(&filled.at(i * sizeof code[0])) == code[i].low, i % (kGapSize + 1) == 0) << i;
  }
  code[kGapSize / 2] = {0x7918, 0};
  EXPECT_FALSE(read().ok());
}

}  // namespace
}  // namespace rxhash::cuda
