#include "engine/cuda/items/sass_writer.h"

#include <algorithm>

namespace rxhash::cuda::sass {
namespace {

// With nvdisasm's names.
enum Opcode : uint32_t { kIadd3 = 0x10, kLea = 0x11, kLop3 = 0x12, kShf = 0x19, kImad = 0x24, kImadWide = 0x25 };
constexpr uint32_t kUnguarded = 0x7000;
constexpr uint32_t kWithRegister = 0x200;
constexpr uint32_t kWithImmediate = 0x800;
constexpr MachineInstruction kNop = {kUnguarded | 0x918, 0};

// Places in an instruction's upper half.
constexpr uint32_t kShiftCountBit = 11;
constexpr uint32_t kCarryOutBit = 17;
constexpr uint32_t kCarryInBit = 23;
constexpr uint32_t kStallBit = 41;
constexpr uint32_t kKeepsTurnBit = 45;
constexpr uint32_t kSignalsBit = 46;  // What a load would signal. All ones for nothing.
constexpr uint32_t kAwaitedLoadsBit = 52;

// The blank kernel keeps nothing in the predicates from this one on.
constexpr uint32_t kFirstCarry = 3;
constexpr uint32_t kCarryCount = 4;

// Like ptxas, it offers the warp's turn to others during the longer stalls.
MachineInstruction Timed(MachineInstruction instruction, uint64_t stall, uint64_t awaited_loads = 0) {
  instruction.high |= stall << kStallBit | uint64_t{stall <= 2 ? 1U : 0U} << kKeepsTurnBit |
                      uint64_t{0x3f} << kSignalsBit | awaited_loads << kAwaitedLoadsBit;
  return instruction;
}

MachineInstruction Jump(JumpForm form, uint64_t count) {
  const uint64_t words = count * sizeof(MachineInstruction) / 4;
  return {kUnguarded | 0x947 | (form == JumpForm::kTuring ? words << 34 : (words & 0xff) << 16 | words >> 8 << 34),
          0x03800000};
}

}  // namespace

std::optional<JumpForm> FormOfJump(const MachineInstruction& instruction, size_t count) {
  constexpr uint64_t kGuard = 0xf000;
  for (const JumpForm form : {JumpForm::kTuring, JumpForm::kHopper}) {
    if (((instruction.low ^ Jump(form, count).low) & ~kGuard) == 0) return form;
  }
  return std::nullopt;
}

void Writer::Xor(Register d, Register a, Operand b) { Put({kLop3, 0x078e3c00, d, a, b}); }
void Writer::And(Register d, Register a, Operand b) { Put({kLop3, 0x078ec000, d, a, b}); }

Carry Writer::Add(Register d, Register a, Operand b) {
  const Carry carry = NewCarry();
  Put({kIadd3, 0x07f1e000, d, a, b, kZero, carry});
  return carry;
}

void Writer::AddWithCarry(Register d, Register a, Operand b, Carry carry) {
  Put({kIadd3, 0x007fe400, d, a, b, kZero, std::nullopt, carry});
}

Carry Writer::ShiftAdd(Register d, Register low, uint32_t count) {
  const Carry carry = NewCarry();
  Put({kLea, 0x07800000 | count << kShiftCountBit, d, low, d, kZero, carry});
  return carry;
}

void Writer::ShiftAddHigh(Register d, Register low, Register high, uint32_t count, Carry carry) {
  Put({kLea, 0x000f0400 | count << kShiftCountBit, d, low, d, high, std::nullopt, carry});
}

void Writer::FunnelShift(Register d, Register low, Register high, uint32_t count) {
  Put({kShf, 0x00001e00, d, low, Immediate{count}, high});
}

void Writer::SignMask(Register d, Register a) { Put({kShf, 0x00011400, d, kZero, Immediate{31}, a}); }

void Writer::MultiplyAdd(Register d, Register a, Operand b, Register c) { Put({kImad, 0x078e0200, d, a, b, c}); }
void Writer::MultiplyWide(Register d, Register a, Operand b, Register c) { Put({kImadWide, 0x078e0000, d, a, b, c}); }

Carry Writer::MultiplyWideCarrying(Register d, Register a, Operand b, Register c) {
  const Carry carry = NewCarry();
  Put({kImadWide, 0x07800000, d, a, b, c, carry});
  return carry;
}

void Writer::MultiplyWideWithCarry(Register d, Register a, Operand b, Register c, Carry carry) {
  Put({kImadWide, 0x000e0400, d, a, b, c, std::nullopt, carry});
}

Carry Writer::NewCarry() { return static_cast<Carry>(kFirstCarry + carry_count_++ % kCarryCount); }

void Writer::Put(const Fields& fields) {
  const bool wide = fields.opcode == kImadWide;
  constexpr uint32_t kNowhere = kZero;
  const auto second = [&](Register r) { return wide && r != kZero ? r + 1U : kNowhere; };
  const auto predicate = [](std::optional<Carry> carry) {
    return carry ? 256 + static_cast<uint32_t>(*carry) : kNowhere;
  };
  const std::array<uint32_t, 5> reads = {fields.a, fields.b.source, fields.c, second(fields.c),
                                         predicate(fields.carry_in)};
  const std::array<uint32_t, 3> writes = {fields.d, second(fields.d), predicate(fields.carry_out)};
  timings_[kNowhere] = {};
  uint32_t earliest = 0;
  for (const uint32_t read : reads) earliest = std::max(earliest, timings_[read].readable);
  for (const uint32_t write : writes) earliest = std::max(earliest, timings_[write].writable);
  const uint32_t cycle = Reserve(earliest, wide || fields.opcode == kImad, wide ? 4 : 2);
  for (const uint32_t read : reads) timings_[read].writable = std::max(timings_[read].writable, cycle + 1);
  for (const uint32_t write : writes) timings_[write] = {cycle + kLatency, cycle + kLatency};

  const uint64_t high = fields.modifiers | fields.c |
                        static_cast<uint32_t>(fields.carry_in.value_or(Carry{})) << kCarryInBit |
                        static_cast<uint32_t>(fields.carry_out.value_or(Carry{})) << kCarryOutBit;
  cycles_[cycle].instruction = {kUnguarded | (fields.b.immediate ? kWithImmediate : kWithRegister) | fields.opcode |
                                    uint64_t{fields.d} << 16 | uint64_t{fields.a} << 24 | uint64_t{fields.b.bits} << 32,
                                high};
}

// The first cycle in which nothing else starts, and from which a unit is free for long enough.
uint32_t Writer::Reserve(uint32_t earliest, bool multiplies, uint32_t cycle_count) {
  const size_t unit = multiplies ? 1 : 0;
  for (uint32_t cycle = earliest;; ++cycle) {
    if (cycles_.size() < cycle + cycle_count) cycles_.resize(cycle + cycle_count);
    const auto first = cycles_.begin() + cycle;
    if (first->instruction || std::any_of(first, first + cycle_count, [&](const Cycle& c) { return c.busy[unit]; })) {
      continue;
    }
    std::for_each(first, first + cycle_count, [&](Cycle& c) { c.busy[unit] = true; });
    return cycle;
  }
}

absl::StatusOr<std::vector<MachineInstruction>> Writer::Finish(size_t size, uint8_t awaited_loads,
                                                               JumpForm form) const {
  constexpr uint32_t kAmpleStall = 11;
  std::vector<MachineInstruction> code = {Timed(kNop, kAmpleStall, awaited_loads)};
  for (auto cycle = cycles_.begin(); cycle != cycles_.end(); ++cycle) {
    const std::optional<MachineInstruction>& instruction = cycle->instruction;
    if (!instruction) continue;
    const auto next = std::find_if(cycle + 1, cycles_.end(), [](const Cycle& c) { return c.instruction.has_value(); });
    code.push_back(Timed(*instruction, next != cycles_.end() ? next - cycle : kAmpleStall));
  }
  if (code.size() >= size) return absl::InternalError("a program is too long for its gap");
  code.push_back(Timed(Jump(form, size - code.size() - 1), kLatency));
  code.resize(size, Timed(kNop, 1));
  return code;
}

std::optional<Filler> ReadFiller(const MachineInstruction& instruction) {
  const auto operation = static_cast<uint16_t>(instruction.low);
  if (operation != (kUnguarded | kWithImmediate | kImad) && operation != (kUnguarded | kWithImmediate | kLop3)) {
    return std::nullopt;
  }
  return Filler{.destination = static_cast<Register>(instruction.low >> 16),
                .source = static_cast<Register>(instruction.low >> 24),
                .immediate = static_cast<uint32_t>(instruction.low >> 32),
                .awaited_loads = static_cast<uint8_t>(instruction.high >> kAwaitedLoadsBit & 0x3f)};
}

}  // namespace rxhash::cuda::sass
