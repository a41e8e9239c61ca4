// The few instructions of NVIDIA's machine language, SASS, that SuperscalarHash needs. Needs no CUDA.
//
// An instruction has 128 bits: the opcode at 0, a guard at 12, the destination at 16, operand a at 24, b at 32, c at
// 64, modifiers at 72, and its timing at 105. The hardware does not wait for an arithmetic result. Each instruction
// says instead how many cycles must pass before the next.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"

namespace rxhash::cuda {

struct MachineInstruction {
  uint64_t low, high;
};

namespace sass {

using Register = uint8_t;  // A wide operand is an even register and the next.
inline constexpr Register kZero = 255;

// The cycles from an instruction to one that uses its result. ptxas leaves 4 to 6, by architecture and pair.
inline constexpr uint32_t kLatency = 6;

// A predicate register that holds one.
enum class Carry : uint8_t {};

struct Immediate {
  uint32_t value;
};

// Operand b.
struct Operand {
  Operand(Register r) : bits(r), source(r) {}                         // NOLINT(google-explicit-constructor)
  Operand(Immediate number) : bits(number.value), immediate(true) {}  // NOLINT(google-explicit-constructor)

  // For additions. One that takes a carry adds the complement.
  static Operand Negated(Register r) {
    Operand operand(r);
    operand.bits |= 1U << 31;
    return operand;
  }

  uint32_t bits;
  Register source = kZero;
  bool immediate = false;
};

// Hopper moved a jump's distance to other bits.
enum class JumpForm { kTuring, kHopper };

// The form of `instruction`, if it is a jump over the next `count`.
std::optional<JumpForm> FormOfJump(const MachineInstruction& instruction, size_t count);

// Takes instructions in the order of a program, and gives each the first cycle in which it may start.
// A carry lasts until three more have been made.
class Writer {
 public:
  void Move(Register d, Register a) { Xor(d, a, kZero); }
  void Xor(Register d, Register a, Operand b);
  void And(Register d, Register a, Operand b);
  Carry Add(Register d, Register a, Operand b);
  void AddWithCarry(Register d, Register a, Operand b, Carry carry);

  // The two halves of d += (high:low) << count.
  Carry ShiftAdd(Register d, Register low, uint32_t count);
  void ShiftAddHigh(Register d, Register low, Register high, uint32_t count, Carry carry);

  void FunnelShift(Register d, Register low, Register high, uint32_t count);  // The low half of (high:low) >> count.
  void SignMask(Register d, Register a);

  // d = a * b + c, unsigned. In all but the first, d and c are wide.
  void MultiplyAdd(Register d, Register a, Operand b, Register c);
  void MultiplyWide(Register d, Register a, Operand b, Register c);
  Carry MultiplyWideCarrying(Register d, Register a, Operand b, Register c);
  void MultiplyWideWithCarry(Register d, Register a, Operand b, Register c, Carry carry);

  // Pads the code to `size` instructions. It first waits for the loads in a mask and for all earlier arithmetic, and
  // jumps over the padding when its own results are ready.
  absl::StatusOr<std::vector<MachineInstruction>> Finish(size_t size, uint8_t awaited_loads, JumpForm form) const;

 private:
  struct Fields {
    uint32_t opcode;
    uint32_t modifiers;
    Register d, a;
    Operand b;
    Register c = kZero;
    std::optional<Carry> carry_out, carry_in;
  };
  struct Cycle {
    std::optional<MachineInstruction> instruction;
    std::array<bool, 2> busy{};  // The adder and the multiplier.
  };
  // The first cycles in which a register or a predicate may be used.
  struct Timing {
    uint32_t readable = 0, writable = 0;
  };

  Carry NewCarry();
  void Put(const Fields& fields);
  uint32_t Reserve(uint32_t earliest, bool multiplies, uint32_t cycle_count);

  std::vector<Cycle> cycles_;
  std::array<Timing, 256 + 8> timings_{};  // The registers, then the predicates.
  uint32_t carry_count_ = 0;
};

// An unguarded multiplication or logical operation with an immediate, which is what the blank kernel's filler becomes.
struct Filler {
  Register destination, source;
  uint32_t immediate;
  uint8_t awaited_loads;
};
std::optional<Filler> ReadFiller(const MachineInstruction& instruction);

}  // namespace sass
}  // namespace rxhash::cuda
