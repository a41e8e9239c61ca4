// A key's SuperscalarHash programs for the GPU's interpreter, and as PTX for the driver's compiler. Needs no CUDA.
#pragma once

#include <string>
#include <vector>

#include "engine/randomx/superscalar.h"

namespace rxhash::cuda {

// For the interpreter. A selector is op * 8 + dst, or one of these.
enum ItemSelector : uint32_t {
  kMixLine = (static_cast<uint32_t>(randomx::SuperscalarOp::kImulRcp) + 1) * 8,  // Ends a program.
  kNextLine,  // The source register gives the next cache line.
  kEndOfItem,
};
inline constexpr uint32_t kNoSource = 8;
inline constexpr uint32_t kItemCodeChunk = 32;

struct alignas(16) ItemInstruction {
  uint32_t selector;
  uint32_t source;
  uint64_t operand;
};

std::vector<ItemInstruction> EncodeItemCode(std::span<const randomx::SuperscalarProgram> programs);

// Items of one key to compute. The compiled kernel reads these fields by their offsets.
struct ItemRun {
  const ItemInstruction* code;
  const randomx::Item* cache;
  uint32_t* indices;  // Which items, with kNoItem for those to leave alone. If null, the items from `first` on.
  randomx::Item* items;
  uint32_t first;
  uint32_t count;

  // A key's own kernel can run some of the programs, named by a bit each. Unless they include the first, it goes on
  // from the registers in `items`, of which this one chooses the next cache line.
  uint32_t programs = (1U << randomx::kCacheAccesses) - 1;
  uint32_t address_register = 0;
};

// A PTX module with one kernel, which takes an ItemRun and has a thread for each item.
inline constexpr char kItemKernelName[] = "ComputeItems";
std::string ItemKernelPtx(std::span<const randomx::SuperscalarProgram> programs);

// The same kernel with a gap in the place of each program, for item_assembler.h. A gap is kGapSize instructions of
// filler, each with a mark of its own as an immediate. The first read the inputs, and the last write the outputs.
inline constexpr uint32_t kGapSize = 1536;  // Programs take 1,320 on average, and one in 600 over 1,440.
inline constexpr uint32_t kGapInputCount = 16;
inline constexpr uint32_t kGapOutputCount = 17;
constexpr uint32_t FillerMark(uint32_t program, uint32_t number) { return 0x5a6b1357 + program * kGapSize + number; }
std::string BlankItemKernelPtx();

}  // namespace rxhash::cuda
