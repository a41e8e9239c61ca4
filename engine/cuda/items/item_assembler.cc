#include "engine/cuda/items/item_assembler.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <utility>

#include "engine/system/status.h"

namespace rxhash::cuda {
namespace {

using randomx::SuperscalarOp;
using sass::Immediate;
using sass::kZero;
using sass::Operand;
using sass::Register;

// A 64-bit value in two registers, of which the first is even.
struct RegisterPair {
  Register low, high;
};

struct Move {
  Register to, from;
};

// Translates one program. A result that cannot replace its operand in place takes the pair that has been free longest.
class Assembler {
 public:
  explicit Assembler(const Gap& gap) : gap_(gap) {
    for (const Register r : gap.writable) {
      const auto next = static_cast<Register>(r + 1);
      if (r % 2 == 0 && std::ranges::count(gap.writable, next) != 0) free_.push_back({r, next});
    }
  }

  absl::StatusOr<std::vector<MachineInstruction>> Run(const randomx::SuperscalarProgram& program) && {
    if (free_.size() < values_.size() + 2) return absl::InternalError("a gap has too few registers");
    for (RegisterPair& value : values_) value = Take();
    std::vector<Move> moves(kGapInputCount);
    for (size_t i = 0; i < moves.size(); ++i) moves[i] = {Half(i), gap_.inputs[i]};
    MoveAtOnce(moves);
    for (const randomx::SuperscalarInstruction& in : program.instructions) Translate(in);
    for (size_t i = 0; i < moves.size(); ++i) moves[i] = {gap_.outputs[i], Half(i)};
    MoveAtOnce(moves);
    out_.Xor(gap_.outputs.back(), kZero, Immediate{program.address_register});
    return out_.Finish(kGapSize, gap_.awaited_loads, gap_.jump_form);
  }

 private:
  Register Half(size_t i) const { return i % 2 == 0 ? values_[i / 2].low : values_[i / 2].high; }

  RegisterPair Take() {
    const RegisterPair pair = free_.front();
    free_.pop_front();
    return pair;
  }

  void Replace(RegisterPair& value, RegisterPair result) { free_.push_back(std::exchange(value, result)); }

  // No two moves share a source. Where only cycles are left, an exchange shortens one.
  void MoveAtOnce(std::vector<Move> moves) {
    while (std::erase_if(moves, [](const Move& move) { return move.to == move.from; }), !moves.empty()) {
      const auto reader_of = [&](Register r) { return std::ranges::find(moves, r, &Move::from); };
      const auto safe =
          std::ranges::find_if(moves, [&](const Move& move) { return reader_of(move.to) == moves.end(); });
      if (safe != moves.end()) {
        out_.Move(safe->to, safe->from);
        moves.erase(safe);
        continue;
      }
      const auto [to, from] = moves.back();
      out_.Xor(to, to, from);
      out_.Xor(from, from, to);
      out_.Xor(to, to, from);
      reader_of(to)->from = from;
      moves.pop_back();
    }
  }

  void Translate(const randomx::SuperscalarInstruction& in) {
    RegisterPair& a = values_[in.dst];
    const RegisterPair b = values_[in.src];
    const Immediate low{static_cast<uint32_t>(in.operand)};
    const Immediate high{static_cast<uint32_t>(in.operand >> 32)};
    switch (in.op) {
      case SuperscalarOp::kIsubR:
        return Subtract(a, b);
      case SuperscalarOp::kIxorR:
        out_.Xor(a.low, a.low, b.low);
        return out_.Xor(a.high, a.high, b.high);
      case SuperscalarOp::kIaddRs:
        return out_.ShiftAddHigh(a.high, b.low, b.high, low.value, out_.ShiftAdd(a.low, b.low, low.value));
      case SuperscalarOp::kImulR:
        return Replace(a, Product(a, b.low, b.high));
      case SuperscalarOp::kIrorC:
        return Replace(a, Rotated(a, low.value));
      case SuperscalarOp::kIaddC:
        return out_.AddWithCarry(a.high, a.high, high, out_.Add(a.low, a.low, low));
      case SuperscalarOp::kIxorC:
        out_.Xor(a.low, a.low, low);
        if (high.value != 0) out_.Xor(a.high, a.high, high);
        return;
      case SuperscalarOp::kImulhR:
      case SuperscalarOp::kIsmulhR:
        return Replace(a, HighProduct(a, b, in.op == SuperscalarOp::kIsmulhR));
      case SuperscalarOp::kImulRcp:
        return Replace(a, Product(a, low, high));
    }
  }

  void Subtract(RegisterPair a, RegisterPair b) {
    out_.AddWithCarry(a.high, a.high, Operand::Negated(b.high), out_.Add(a.low, a.low, Operand::Negated(b.low)));
  }

  RegisterPair Rotated(RegisterPair a, uint32_t count) {
    if (count >= 32) a = {a.high, a.low};
    const RegisterPair result = Take();
    out_.FunnelShift(result.low, a.low, a.high, count % 32);
    out_.FunnelShift(result.high, a.high, a.low, count % 32);
    return result;
  }

  RegisterPair Product(RegisterPair a, Operand low, Operand high) {
    const RegisterPair result = Take();
    out_.MultiplyWide(result.low, a.low, low, kZero);
    out_.MultiplyAdd(result.high, a.high, low, result.high);
    out_.MultiplyAdd(result.high, a.low, high, result.high);
    return result;
  }

  RegisterPair HighProduct(RegisterPair a, RegisterPair b, bool is_signed) {
    const RegisterPair middle = Take();
    const RegisterPair result = Take();
    out_.MultiplyWide(middle.low, a.high, b.low, kZero);
    out_.MultiplyWide(result.low, a.low, b.low, kZero);
    const sass::Carry middle_carry = out_.MultiplyWideCarrying(middle.low, a.low, b.high, middle.low);
    const sass::Carry low_carry = out_.Add(kZero, result.high, middle.low);
    out_.Move(result.low, middle.high);
    out_.AddWithCarry(result.high, kZero, kZero, middle_carry);
    out_.MultiplyWideWithCarry(result.low, a.high, b.high, result.low, low_carry);
    const auto subtract_if_negative = [&](RegisterPair tested, RegisterPair amount) {
      out_.SignMask(middle.high, tested.high);
      out_.And(middle.low, middle.high, amount.low);
      out_.And(middle.high, middle.high, amount.high);
      Subtract(result, middle);
    };
    if (is_signed) subtract_if_negative(a, b);
    if (is_signed) subtract_if_negative(b, a);
    free_.push_back(middle);
    return result;
  }

  const Gap& gap_;
  sass::Writer out_;
  std::array<RegisterPair, 8> values_{};
  std::deque<RegisterPair> free_;
};

// The gap of `program`, if the instructions from `offset` on are all of its filler, in any order, and the one before
// them is the jump over it.
std::optional<Gap> GapAt(ByteSpan cubin, size_t offset, uint32_t program) {
  const std::optional<sass::JumpForm> form =
      sass::FormOfJump(LoadBytes<MachineInstruction>(&cubin[offset - sizeof(MachineInstruction)]), kGapSize);
  if (!form) return std::nullopt;
  Gap gap{.offset = offset, .jump_form = *form};
  std::array<bool, kGapSize> seen{};
  for (uint32_t i = 0; i < kGapSize; ++i) {
    const auto instruction = LoadBytes<MachineInstruction>(&cubin[offset + i * sizeof(MachineInstruction)]);
    const std::optional<sass::Filler> filler = sass::ReadFiller(instruction);
    const uint32_t number = filler ? filler->immediate - FillerMark(program, 0) : kGapSize;
    if (number >= kGapSize || std::exchange(seen[number], true)) return std::nullopt;
    if (number < kGapInputCount) gap.inputs[number] = filler->source;
    if (number >= kGapSize - kGapOutputCount) gap.outputs[number - (kGapSize - kGapOutputCount)] = filler->destination;
    if (std::ranges::count(gap.writable, filler->destination) == 0) gap.writable.push_back(filler->destination);
    gap.awaited_loads |= filler->awaited_loads;
  }
  return gap;
}

}  // namespace

bool CanAssembleFor(int architecture) { return std::ranges::count(kAssemblerArchitectures, architecture) != 0; }

absl::StatusOr<std::vector<MachineInstruction>> Assemble(const randomx::SuperscalarProgram& program, const Gap& gap) {
  return Assembler(gap).Run(program);
}

absl::StatusOr<BlankKernel> BlankKernel::Read(std::vector<uint8_t> cubin) {
  constexpr size_t kGapBytes = kGapSize * sizeof(MachineInstruction);
  BlankKernel kernel;
  for (uint32_t program = 0; program < kernel.gaps_.size(); ++program) {
    std::optional<Gap> gap;
    for (size_t offset = sizeof(MachineInstruction); !gap && offset + kGapBytes <= cubin.size();
         offset += sizeof(MachineInstruction)) {
      gap = GapAt(cubin, offset, program);
    }
    if (!gap) return absl::InternalError("the driver's compiler left no clean gap in the blank kernel");
    kernel.gaps_[program] = *std::move(gap);
  }
  kernel.cubin_ = std::move(cubin);
  return kernel;
}

absl::StatusOr<std::vector<uint8_t>> BlankKernel::Fill(std::span<const randomx::SuperscalarProgram> programs) const {
  std::vector<uint8_t> cubin = cubin_;
  for (size_t i = 0; i < gaps_.size(); ++i) {
    RXHASH_ASSIGN_OR_RETURN(const std::vector<MachineInstruction> code, Assemble(programs[i], gaps_[i]));
    std::memcpy(&cubin[gaps_[i].offset], code.data(), code.size() * sizeof(MachineInstruction));
  }
  return cubin;
}

}  // namespace rxhash::cuda
