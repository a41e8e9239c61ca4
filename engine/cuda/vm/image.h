// The form in which the GPU runs a program. All offsets are in bytes from the image's start.
//
// An image is what one hash keeps in shared memory, and its size decides how many warps fit a multiprocessor. It has
// 8-byte slots and rows of integer words. The program's floating-point part is its constants and the eight streams of
// rounds.h. Rows and rounds never run at the same time, so they share a window of that memory: whichever is not running
// waits in the team's registers. These are the mean sizes for rx/2:
//
//                 0       419                    1,938             2,322
//   rows run      | slots | rows ...               ... rows         |
//   rounds run    | slots | rows ...               | constants, streams ...
//                                                  '---- window ----'
#pragma once

#include "engine/cuda/vm/rounds.h"
#include "engine/cuda/vm/scratchpad.h"
#include "engine/randomx/program.h"

namespace rxhash::cuda::vm {

inline constexpr uint32_t kTeamsPerWarp = 32 / kTeamSize;

// A load that starts in one row has arrived this many rows later. Fewer rows wait for memory; more run empty.
// A batch that is small enough to run on chip (scratchpad.h) finds the memory less busy.
RXHASH_HOST_DEVICE constexpr uint32_t LoadLatency(bool on_chip) { return on_chip ? 4 : 5; }
inline constexpr uint32_t kLoadLatency = LoadLatency(false);

// Slots 0 to 7 are the integer registers.
inline constexpr uint32_t kSlotSize = 8;
inline constexpr uint32_t kTempSlot = 8;  // Where integer loads land.
inline constexpr uint32_t kTempCount = 8;
inline constexpr uint32_t kZeroSlot = kTempSlot + kTempCount;
inline constexpr uint32_t kTakenSlot = kZeroSlot + 1;  // Tells a team which branch one of its lanes has taken.
inline constexpr uint32_t kOwnSlot = kTakenSlot + 1;   // From here, one for each reciprocal and floating-point operand.

// The floating-point part begins with a pair of doubles for each operand of rounds.h.
inline constexpr uint32_t kConstantsSize = (kOnesOperand + 1) * 2 * sizeof(double);

// A lane's 24 registers hold a quarter of this. That is room for the whole floating-point part of most programs.
inline constexpr uint32_t kWindowSize = 384;

// What an integer word does to a, its register, and b, its slot plus its sign-extended immediate.
enum Kind : uint32_t {
  kNothing,  // Fills an empty row.
  kAdd,      // And three more, for shifts of 1 to 3.
  kSubtract = kAdd + 4,
  kMultiply,
  kXor,
  kMultiplyHigh,  // Only in even rows.
  kSignedMultiplyHigh,
  kRotateRight,  // Only in odd rows.
  kRotateLeft,
  kRotateToSlot,  // For CFROUND.
  kSwap,
  kLoad,  // One for each scratchpad level.
  kStore = kLoad + 3,
  kBranch = kStore + 3,  // One for each condition.
  kKindCount = kBranch + 16,
};

// Rare kinds that take many instructions are served by every other step only.
RXHASH_HOST_DEVICE bool FitsRow(uint32_t kind, uint32_t row) {
  return kind < kMultiplyHigh || kind > kSwap || row % 2 == (kind >= kRotateRight ? 1 : 0);
}

// A row is the controls of one to four words, then the immediates of those that have one, which come first.
inline constexpr uint32_t kCellSize = 4;

// A word's control has these fields. Comparing two controls compares their instructions' places in the program.
//
//   bit   31 ... 23   22          21 ... 19   18 ... 16            15 ... 8     7 ... 2   1, 0
//         index       b's bit 8   a           row's cells less 1   b's others   kind      row's words less 1
//
// Only a row's first word has the row's sizes. Each field lies where one WeighBytes makes an address of it.
struct Word {
  uint32_t control;
  // kLoad and kRotateToSlot need only the low 21 bits. They name their target slot in the top byte and bit 22.
  uint32_t immediate;

  static constexpr uint32_t kIndexShift = 23;
  static constexpr uint32_t kAddressBits = 21;

  RXHASH_HOST_DEVICE static Word Make(uint32_t index, uint32_t kind, uint32_t a, uint32_t b, uint32_t immediate) {
    return {kind << 2 | b % 256 << 8 | a << 19 | b / 256 << 22 | index << kIndexShift, immediate};
  }
  RXHASH_HOST_DEVICE static uint32_t WithTarget(uint32_t immediate, uint32_t slot) {
    return (immediate & ((1U << kAddressBits) - 1)) | slot / 256 << 22 | slot << 24;
  }
  RXHASH_HOST_DEVICE static uint32_t RowSizes(uint32_t words, uint32_t cells) {
    return (words - 1) | (cells - 1) << 16;
  }

  // Of a row that begins at `row` with the control `head`.
  RXHASH_HOST_DEVICE static uint32_t LastControl(uint32_t head, uint32_t row) {
    return WeighBytes(head & 0x070003, kCellSize, row);
  }
  RXHASH_HOST_DEVICE static uint32_t LastCell(uint32_t head, uint32_t row) {
    return WeighBytes(head & 0x070003, kCellSize << 16, row);
  }

  RXHASH_HOST_DEVICE uint32_t signals_offset() const { return control & 0xfc; }

  // The addresses of its slots in an image.
  RXHASH_HOST_DEVICE uint32_t A(uint32_t image) const { return WeighBytes(control & 0x380000, 0x010000, image); }
  RXHASH_HOST_DEVICE uint32_t B(uint32_t image) const { return WeighBytes(control & 0x40ff00, 0x200800, image); }
  RXHASH_HOST_DEVICE uint32_t Target(uint32_t image) const {
    return WeighBytes(immediate & 0xff400000, 0x08200000, image);
  }
};
static_assert(kOwnSlot + randomx::kMaxProgramSize <= 512 && kKindCount <= 64);
static_assert(randomx::kMaxScratchpadSize <= 1U << Word::kAddressBits);

// A kind, decoded into the signals that steer a step. Below kLoads, a memory word has its address mask. The rest have
// the flags that pick their result, a signed byte that is a factor of b, and in a branch the shift that brings its
// condition to the top of 32 bits.
enum Signal : uint32_t {
  kPickXor = 1 << 16,  // Of b and the bits of a that the factor has.
  kPickProduct = 1 << 17,
  kPickHighProduct = 1 << 18,  // Signed if the factor is negative.
  kPickRotation = kPickHighProduct,
  kLoads = 1 << 24,
  kStores = 1 << 25,
  kBranches = 1 << 26,
  kWritesResult = 1 << 27,
  kSwaps = 1 << 28,
  kWritesTarget = 1 << 29,
};
inline constexpr uint32_t kFactorByte = 1;
using SignalTable = std::array<uint32_t, kKindCount>;
inline constexpr uint32_t kSignalTableAlignment = 256;  // So that an OR can index it.

inline SignalTable MakeSignalTable(const randomx::VmParams& params) {
  const auto result = [](int factor, uint32_t flags) {
    return uint32_t{static_cast<uint8_t>(factor)} << 8 * kFactorByte | kWritesResult | flags;
  };
  SignalTable table{};
  for (uint32_t shift = 0; shift < 4; ++shift) table[kAdd + shift] = result(1 << shift, 0);
  table[kSubtract] = result(-1, 0);
  table[kMultiply] = result(1, kPickProduct);
  table[kMultiplyHigh] = result(1, kPickHighProduct);
  table[kSignedMultiplyHigh] = result(-1, kPickHighProduct);
  table[kXor] = result(-1, kPickXor);
  table[kRotateRight] = result(1, kPickRotation);
  table[kRotateLeft] = result(-1, kPickRotation);
  table[kSwap] = result(0, kPickXor | kSwaps);
  table[kRotateToSlot] = result(1, kPickRotation | kWritesTarget);
  for (uint32_t level = 0; level < 3; ++level) {
    const uint32_t mask = AddressMask(params, static_cast<randomx::Level>(level));
    table[kLoad + level] = kLoads | mask;
    table[kStore + level] = kStores | mask;
  }
  for (uint32_t condition = 0; condition < 16; ++condition) {
    table[kBranch + condition] = result(1, kBranches | (32 - randomx::kJumpBits - randomx::kJumpOffset - condition));
  }
  return table;
}

using StreamPlaces = std::array<uint16_t, kStreamCount>;
static_assert(randomx::kMaxProgramSize * kRoundBits <= UINT16_MAX);

// What a taken branch needs to know. It is read from device memory, since one branch in 256 is taken.
struct alignas(4) Route {
  uint16_t drain_end;  // Every word up to the branch lies before this offset.
  uint16_t restart;    // Every word from its target on lies in or after this even row.
  uint16_t target;     // The index of that instruction.
  struct alignas(4) Span {
    uint16_t begin, end;
  };
  std::array<Span, kStreamCount> floats;  // The loop's part of each stream.
};

struct Layout {
  uint16_t words;                                  // The first row.
  uint16_t end_row;                                // An empty row that ends the rows.
  uint16_t window;                                 // Where the floating-point part begins.
  std::array<uint16_t, kStreamCount + 1> streams;  // While rounds run.
  uint16_t row_count;                              // The steps of an iteration with no jump.

  RXHASH_HOST_DEVICE uint32_t size() const {
    return std::max(window + kWindowSize, (streams[kStreamCount] + 15U) & ~15U);
  }
};

// A program of nothing but CFROUND is the largest. Each has a slot, two cells, a round in every stream, and a quarter
// of an empty row, since four fill a row. Any other instruction is smaller, even with the empty rows that it causes.
RXHASH_HOST_DEVICE constexpr uint32_t MaxImageSize(uint32_t program_size) {
  constexpr uint32_t kLoad = (kLoadLatency + 3) * kCellSize;
  constexpr uint32_t kRounding = kSlotSize + 2 * kCellSize + kStreamCount * kRoundBits / 8 + kCellSize / kTeamSize;
  static_assert(kLoad + 2 * kCellSize <= kRounding);
  return (kOwnSlot * kSlotSize + kConstantsSize + program_size * kRounding + 12 * kCellSize - kWindowSize + 15) & ~15U;
}
inline constexpr uint32_t kMaxImageSize = MaxImageSize(randomx::kMaxProgramSize);

struct alignas(128) CompiledProgram {
  std::array<uint8_t, kWindowSize> window;             // As it is while rounds run.
  std::array<uint8_t, kMaxImageSize> image;            // As it is while rows run.
  std::array<Route, randomx::kMaxProgramSize> routes;  // By the index of the branch.
};

}  // namespace rxhash::cuda::vm
