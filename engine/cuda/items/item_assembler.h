// Writes a key's SuperscalarHash as GPU machine code, in a thousandth of the time that the driver takes to compile it.
// Needs no CUDA.
//
// The driver compiles one blank kernel (item_code.h), which has a gap of filler in the place of each program. A key's
// kernel is a copy with the gaps overwritten. So memory accesses, branches and the file's layout stay the driver's, and
// only integer arithmetic is written here. NVIDIA does not document its encoding or timing: both are taken from what
// ptxas makes, and a GPU uses this code only after a trial against the interpreter.
#pragma once

#include "engine/cuda/items/item_code.h"
#include "engine/cuda/items/sass_writer.h"

namespace rxhash::cuda {

// The architectures for which a test shows that ptxas encodes these instructions alike, and waits no longer between
// them.
inline constexpr std::array kAssemblerArchitectures = {75, 80, 86, 89, 90};
bool CanAssembleFor(int architecture);

// Where a program goes in the blank kernel, and the numbers of the 32-bit registers that it may use.
struct Gap {
  size_t offset = 0;
  std::array<uint8_t, kGapInputCount> inputs{};    // The halves of r0 to r7.
  std::array<uint8_t, kGapOutputCount> outputs{};  // The same, then the number of the address register.
  std::vector<uint8_t> writable;
  sass::JumpForm jump_form = sass::JumpForm::kTuring;
  uint8_t awaited_loads = 0;  // What the filler waited for, as a mask.
};

// Exactly kGapSize instructions. Fails if the program needs more, or the gap has too few registers.
absl::StatusOr<std::vector<MachineInstruction>> Assemble(const randomx::SuperscalarProgram& program, const Gap& gap);

class BlankKernel {
 public:
  // `cubin` is BlankItemKernelPtx, compiled. Fails unless each gap holds its filler and nothing else.
  static absl::StatusOr<BlankKernel> Read(std::vector<uint8_t> cubin);

  // The cubin of a kernel like ItemKernelPtx(programs).
  absl::StatusOr<std::vector<uint8_t>> Fill(std::span<const randomx::SuperscalarProgram> programs) const;

 private:
  std::vector<uint8_t> cubin_;
  std::array<Gap, randomx::kCacheAccesses> gaps_;
};

}  // namespace rxhash::cuda
