#include "engine/cpu/superscalar_compiler.h"

#include <cstdlib>

#include <algorithm>

#include "engine/cpu/arm64/assembly.h"

namespace rxhash::cpu::arm64 {
namespace {

using randomx::SuperscalarInstruction;
using randomx::SuperscalarOp;

// NEON has no 64-bit multiplication, so every item is in general registers. There are enough for up to three side by
// side, which hide each other's latency and share the loads of the constants.
//
// Register use: x0 is the items, x1 the groups left, and x2 the pool of constants, of which x3 and x4 have the latest
// pair. The items take the rest, but for x18 and x29, which belong to the platform.
class KernelEmitter {
 public:
  KernelEmitter(a64::Assembler& assembler, uint32_t item_count) : a_(assembler), item_count_(item_count) {}

  void EmitKernel(const randomx::SuperscalarProgram& program) {
    const asmjit::Label top = a_.newLabel();
    const asmjit::Label pool = a_.newLabel();
    const size_t first_saved = std::min<size_t>(kFirstSavedWord, 8 * item_count_);
    for (size_t i = first_saved; i < 8 * item_count_; i += 2) a_.stp(Nth(i), Nth(i + 1), a64::ptr_pre(a64::sp, -16));
    a_.bind(top);
    a_.adr(a64::x2, pool);
    for (size_t i = 0; i < 8 * item_count_; i += 2) a_.ldp(Nth(i), Nth(i + 1), Word(i));
    for (const SuperscalarInstruction& in : program.instructions) Run(in);
    for (size_t i = 0; i < 8 * item_count_; i += 2) a_.stp(Nth(i), Nth(i + 1), Word(i));
    a_.add(a64::x0, a64::x0, item_count_ * sizeof(randomx::Item));
    a_.subs(a64::x1, a64::x1, 1);
    a_.b_ne(top);
    for (size_t i = 8 * item_count_; i > first_saved; i -= 2)
      a_.ldp(Nth(i - 2), Nth(i - 1), a64::ptr_post(a64::sp, 16));
    a_.ret(a64::x30);
    a_.align(asmjit::AlignMode::kZero, 64);
    a_.bind(pool);
    for (const uint64_t value : constants_) a_.embedUInt64(value);
    a_.align(asmjit::AlignMode::kZero, 64);
  }

 private:
  // By word of the group.
  static constexpr std::array<uint32_t, 24> kRegisters = {5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15, 16,
                                                          17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 30};
  // A function must save the registers from x19 on. They go on the stack in pairs, from the pair that has that one.
  static constexpr uint32_t kFirstCalleeSaved = 19;
  static constexpr size_t kFirstSavedWord =
      (std::ranges::find(kRegisters, kFirstCalleeSaved) - kRegisters.begin()) / 2 * 2;

  static a64::GpX Nth(size_t i) { return a64::x(kRegisters.at(i)); }

  static a64::Mem Word(size_t i) { return a64::ptr(a64::x0, static_cast<int32_t>(8 * i)); }

  // A register that has `value`. One load brings two constants, each of which would take two to four instructions to
  // build.
  a64::GpX Constant(uint64_t value) {
    constexpr size_t kReach = 512;  // Of LDP, in bytes.
    const size_t offset = 8 * constants_.size();
    constants_.push_back(value);
    if (offset % 16 != 0) return a64::x4;
    if (offset != 0 && offset % kReach == 0) a_.add(a64::x2, a64::x2, kReach);
    a_.ldp(a64::x3, a64::x4, a64::ptr(a64::x2, static_cast<int32_t>(offset % kReach)));
    return a64::x3;
  }

  // clang-format off
  void Run(const SuperscalarInstruction& in) {
    using enum SuperscalarOp;
    const bool has_constant = in.op == kIaddC || in.op == kIxorC || in.op == kImulRcp;
    const a64::GpX constant = has_constant ? Constant(in.operand) : a64::xzr;
    for (uint32_t item = 0; item < item_count_; ++item) {
      const a64::GpX dst = Nth(8 * item + in.dst);
      const a64::GpX src = has_constant ? constant : Nth(8 * item + in.src);
      switch (in.op) {
        case kIsubR: a_.sub(dst, dst, src); break;
        case kIxorR: case kIxorC: a_.eor(dst, dst, src); break;
        case kIaddRs: a_.add(dst, dst, src, a64::lsl(static_cast<uint32_t>(in.operand))); break;
        case kImulR: case kImulRcp: a_.mul(dst, dst, src); break;
        case kIrorC: a_.ror(dst, dst, in.operand); break;
        case kIaddC: a_.add(dst, dst, src); break;
        case kImulhR: a_.umulh(dst, dst, src); break;
        case kIsmulhR: a_.smulh(dst, dst, src); break;
      }
    }
  }
  // clang-format on

  a64::Assembler& a_;
  const uint32_t item_count_;
  std::vector<uint64_t> constants_;
};

}  // namespace
}  // namespace rxhash::cpu::arm64

namespace rxhash::cpu {

void CompileSuperscalar(const randomx::SuperscalarProgram& program, const KernelShape& shape,
                        std::vector<uint8_t>& code) {
  arm64::Assembly assembly;
  arm64::KernelEmitter(assembly.assembler(), shape.scalar_items).EmitKernel(program);
  const ByteSpan kernel = assembly.bytes();
  code.insert(code.end(), kernel.begin(), kernel.end());
}

// Never called, since no ARM64 shape has vectors.
void CompileItemKernel(const randomx::Cache& /*cache*/, const KernelShape& /*shape*/, std::vector<uint8_t>& /*code*/) {
  std::abort();
}

}  // namespace rxhash::cpu
