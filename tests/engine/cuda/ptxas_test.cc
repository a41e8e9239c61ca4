// The assembler's timing against ptxas's, for each architecture that the assembler serves. Needs no GPU.
//
// The GPU does not wait for an arithmetic result, so machine code must say how long to wait, and NVIDIA does not
// publish how long is enough. But ptxas knows. Whatever wait it leaves between two kinds of instruction is enough for
// that pair.

#include <elf.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>

#include "absl/strings/str_cat.h"
#include "engine/cuda/items/item_assembler.h"

namespace rxhash::cuda {
namespace {

// A register or a predicate that an instruction uses, and the part that it plays there.
struct Use {
  uint32_t place;  // A register's number, or 256 and a predicate's.
  std::string role;
};

struct Decoded {
  std::string unit;  // Empty for an instruction of a kind that the assembler never writes.
  std::vector<Use> reads, writes;
};

Decoded DecodeArithmetic(const MachineInstruction& in) {
  const uint32_t opcode = in.low & 0x1ff;
  const uint32_t form = in.low >> 9 & 7;
  const bool adds = opcode == 0x10 || opcode == 0x11;
  const bool wide = opcode == 0x25;
  const bool has_fixed_time = (in.high >> 46 & 0x3f) == 0x3f;
  if (!has_fixed_time || !(adds || wide || opcode == 0x12 || opcode == 0x19 || opcode == 0x24)) return {};
  Decoded decoded{.unit = wide ? "wide multiplier" : opcode == 0x24 ? "multiplier" : "adder"};
  const auto add = [&](std::vector<Use>& uses, uint8_t r, const char* role, bool is_pair = false) {
    if (r == sass::kZero) return;
    uses.push_back({r, absl::StrCat(decoded.unit, "'s ", role)});
    if (is_pair) uses.push_back({r + 1U, absl::StrCat(decoded.unit, "'s high ", role)});
  };
  const auto add_carry = [&](std::vector<Use>& uses, uint32_t predicate) {
    if (predicate != 7) uses.push_back({256 + predicate, decoded.unit + "'s carry"});
  };
  add(decoded.writes, in.low >> 16, "result", wide);
  add(decoded.reads, in.low >> 24, "operand");
  if (form == 1) add(decoded.reads, in.low >> 32, "operand");
  // In the other forms c is no register, and b has its bits.
  const bool has_c = form == 1 || form == 4 || form == 5 || form == 6;
  add(decoded.reads, in.high, has_c && wide ? "addend" : "operand", has_c && wide);
  if (adds || wide) add_carry(decoded.writes, in.high >> 17 & 7);
  if ((adds || wide || opcode == 0x24) && (in.high & 0x400) != 0) add_carry(decoded.reads, in.high >> 23 & 7);
  return decoded;
}

// The fewest cycles that some code leaves for each kind of hazard, by its description.
using Waits = std::map<std::string, uint32_t>;

void NoteWaits(std::span<const MachineInstruction> code, Waits& waits) {
  struct Last {
    std::string role;
    uint32_t cycle;
  };
  std::map<uint32_t, Last> writes, reads;
  std::map<bool, Last> starts;  // By whether the unit multiplies.
  uint32_t cycle = 0;
  const auto note = [&](const auto& lasts, auto place, const char* hazard, const std::string& role) {
    const auto last = lasts.find(place);
    if (last == lasts.end()) return;
    const auto entry = waits.try_emplace(absl::StrCat(last->second.role, hazard, role), UINT32_MAX).first;
    entry->second = std::min(entry->second, cycle - last->second.cycle);
  };
  for (const MachineInstruction& in : code) {
    const Decoded decoded = DecodeArithmetic(in);
    // An unknown instruction may write any register, or wait for longer than it says.
    if (decoded.unit.empty() || (in.high >> 52 & 0x3f) != 0) writes = reads = {}, starts = {};
    if (!decoded.unit.empty()) {
      note(starts, decoded.unit != "adder", ", and next ", decoded.unit);
      for (const Use& use : decoded.reads) note(writes, use.place, ", read as ", use.role);
      for (const Use& use : decoded.writes) note(writes, use.place, ", overwritten by ", use.role);
      for (const Use& use : decoded.writes) note(reads, use.place, " is read, then overwritten by ", use.role);
      starts[decoded.unit != "adder"] = {decoded.unit, cycle};
      for (const Use& use : decoded.reads) reads[use.place] = {use.role, cycle};
      for (const Use& use : decoded.writes) writes[use.place] = {use.role, cycle};
    }
    cycle += in.high >> 41 & 15;
  }
}

// A result that ptxas would read has been written, so it may be overwritten too.
uint32_t KnownToBeEnough(const Waits& ptxas, const std::string& hazard) {
  const size_t overwritten = hazard.find(", overwritten by ");
  const std::string as_read = overwritten != std::string::npos ? hazard.substr(0, overwritten) + ", read as " : "-";
  uint32_t enough = UINT32_MAX;
  for (const auto& [seen, cycles] : ptxas) {
    if (seen == hazard || seen.starts_with(as_read)) enough = std::min(enough, cycles);
  }
  return enough;
}

std::vector<MachineInstruction> RunPtxas(const std::string& ptx, int architecture) {
  const std::string file = absl::StrCat(testing::TempDir(), "rxhash_ptxas_", getpid());
  std::ofstream(file + ".ptx") << ptx;
  const std::string command =
      absl::StrCat("'", RXHASH_PTXAS, "' -arch=sm_", architecture, " '", file, ".ptx' -o '", file, "'");
  EXPECT_EQ(std::system(command.c_str()), 0) << command;  // NOLINT(bugprone-command-processor)
  std::ifstream stream(file, std::ios::binary);
  const std::string cubin(std::istreambuf_iterator<char>(stream), {});
  for (const char* suffix : {"", ".ptx"}) std::filesystem::remove(file + suffix);
  std::vector<MachineInstruction> code;
  const auto header = LoadBytes<Elf64_Ehdr>(&cubin.at(0));
  for (size_t i = 0; i < header.e_shnum; ++i) {
    const auto section = LoadBytes<Elf64_Shdr>(&cubin.at(header.e_shoff + i * sizeof(Elf64_Shdr)));
    if ((section.sh_flags & SHF_EXECINSTR) == 0) continue;
    for (size_t at = 0; at < section.sh_size; at += sizeof(MachineInstruction)) {
      code.push_back(LoadBytes<MachineInstruction>(&cubin.at(section.sh_offset + at)));
    }
  }
  return code;
}

// Some are on so few registers that ptxas has little else to put between a result and its use. Others are mostly high
// products, so that it runs short of predicates for their carries.
std::vector<randomx::SuperscalarProgram> HazardousPrograms() {
  std::vector<randomx::SuperscalarProgram> programs = randomx::GenerateSuperscalarPrograms(AsBytes("key"), 40);
  for (size_t i = 0; i < programs.size(); ++i) {
    const size_t register_count = std::array{2, 3, 4, 5, 4, 6, 8, 8}.at(i);
    for (randomx::SuperscalarInstruction& in : programs[i].instructions) {
      if (i >= 4 && (in.dst + in.src) % (2 + i % 2) != 0) in.op = randomx::SuperscalarOp::kImulhR;
      in.src = (in.dst + 1 + in.src % (register_count - 1)) % register_count;
      in.dst %= register_count;
    }
  }
  return programs;
}

TEST(Assembler, WaitsAtLeastAsLongAsPtxas) {
  if (!std::filesystem::exists(RXHASH_PTXAS)) GTEST_SKIP() << "the CUDA toolkit's ptxas is not installed";
  Gap gap;
  for (uint8_t r = 0; r < 26; ++r) gap.writable.push_back(r);
  for (uint8_t r = 0; r < kGapInputCount; ++r) gap.inputs[r] = r ^ 1;
  for (uint8_t r = 0; r < kGapOutputCount; ++r) gap.outputs[r] = r;
  Waits ours;
  for (const auto& program : randomx::GenerateSuperscalarPrograms(AsBytes("key"), 170, 32)) {
    NoteWaits(Assemble(program, gap).value(), ours);
  }
  ASSERT_GT(ours.size(), 50);
  const std::string ptx = ItemKernelPtx(HazardousPrograms());
  for (const int architecture : kAssemblerArchitectures) {
    Waits theirs;
    NoteWaits(RunPtxas(ptx, architecture), theirs);
    for (const auto& [hazard, cycles] : ours) {
      EXPECT_GE(cycles, KnownToBeEnough(theirs, hazard)) << "on sm_" << architecture << ": " << hazard;
    }
  }
}

}  // namespace
}  // namespace rxhash::cuda
