// Turns a RandomX program into an image, on the CPU or in one GPU thread.
//
// A row reads its slots, then stores, then starts its loads, then writes its slots. Each word goes into the first row
// that has room and keeps these rules:
//  - Registers and temps are read and written in program order.
//  - A store follows every earlier load and store, and a load follows every earlier store that it could meet.
//  - A word follows every earlier branch, unless it only loads. A taken branch runs such loads again.
#pragma once

#include <algorithm>

#include "engine/cuda/vm/image.h"

namespace rxhash::cuda::vm {

// Working memory, too large for a GPU thread's stack. It needs no initialising.
struct CompilerScratch {
  struct Row {
    uint16_t offset;
    uint8_t word_count;
    uint8_t immediate_count;
  };
  struct Place {
    uint16_t row;
    uint16_t rank;  // Among the row's words with an immediate, or among those without.
  };
  // What one instruction became.
  struct alignas(16) Entry {
    std::array<Word, 2> words;
    std::array<Place, 2> places;
    uint8_t word_count;
    bool branches;
    uint16_t target;
    uint16_t row_count;  // The rows in use so far.
    uint16_t stream_mask;
    StreamPlaces stream_places;  // Where each stream stood before it.
    FloatOperation operation;
  };
  std::array<Entry, randomx::kMaxProgramSize> entries;
  // The longest chain is of loads and their uses. One of those may wait for an even row, and an empty row ends them.
  std::array<Row, randomx::kMaxProgramSize*(kLoadLatency + 1) + 2> rows;
  static_assert(kLoadLatency % 2 == 1, "with an even latency every use may wait");
};

class Compiler {
 public:
  RXHASH_HOST_DEVICE Compiler(const randomx::VmParams& params, bool on_chip, CompilerScratch& scratch,
                              CompiledProgram& out)
      : params_(params), on_chip_(on_chip), scratch_(scratch), out_(out) {}

  // Call it once.
  RXHASH_HOST_DEVICE Layout Compile(const randomx::ProgramBytes& program, const randomx::Configuration& config) {
    At<uint64_t>(kZeroSlot * kSlotSize) = 0;
    At<uint64_t>(kTakenSlot * kSlotSize) = ~uint64_t{0};
    auto* const constants = reinterpret_cast<randomx::FloatBits*>(out_.window.data());
    for (uint32_t i = 0; i < config.a.size(); ++i) constants[i] = config.a[i];
    constants[kZerosOperand] = {};
    constants[kOnesOperand] = {kOne, kOne};
    randomx::BranchTargets targets;
    for (index_ = 0; index_ < params_.program_size; ++index_) {
      const randomx::Instruction in = Decode(params_, program.instructions[index_]);
      entry_ = {.branches = in.op == Op::kCbranch,
                .target = static_cast<uint16_t>(targets.Next(in, index_)),
                .stream_places = stream_places_};
      Schedule(in);
      entry_.row_count = row_count_;
      scratch_.entries[index_] = entry_;
    }
    const Layout layout = LayOut();
    Emit(layout);
    return layout;
  }

 private:
  using Op = randomx::Op;

  static constexpr uint64_t kOne = uint64_t{1023} << 52;  // As a double.

  // A word before it has a row.
  struct Request {
    uint32_t kind, a, b, immediate;
  };

  template <typename T>
  RXHASH_HOST_DEVICE T& At(uint32_t offset) {
    return *reinterpret_cast<T*>(&out_.image[offset]);
  }

  RXHASH_HOST_DEVICE uint32_t& RoundAt(const Layout& layout, uint32_t offset) {
    const uint32_t in_window = offset - layout.window;
    return *reinterpret_cast<uint32_t*>(in_window < kWindowSize ? &out_.window[in_window] : &out_.image[offset]);
  }

  // The threads of a warp compile different programs, so each kind of work is reached from one place only.
  RXHASH_HOST_DEVICE void Schedule(const randomx::Instruction& in) {
    const bool float_load = in.op == Op::kFaddM || in.op == Op::kFsubM || in.op == Op::kFdivM;
    uint32_t slot = in.src == in.dst ? kZeroSlot : in.src;
    if (float_load || in.op == Op::kCfround || in.op == Op::kImulRcp) slot = slot_count_++;
    if (in.LoadsInteger()) slot = kTempSlot + load_count_++ % kTempCount;
    if (in.op == Op::kImulRcp) At<uint64_t>(slot * kSlotSize) = randomx::Reciprocal(in.imm);
    if (float_load || in.LoadsInteger()) ScheduleLoad(in, slot);
    if (in.op >= Op::kFswapR && in.op <= Op::kFsqrtR) return AddFloat(in, slot);
    if (in.op == Op::kNop) return;
    if (in.op == Op::kCfround) AddFloat(in, slot);
    ScheduleWord(Translate(in, slot));
    if (in.op == Op::kIaddRs && in.dst == 5) ScheduleWord({kAdd, in.dst, kZeroSlot, in.imm});
  }

  // `slot` holds the operand, or is the zero slot if the instruction's two registers are the same.
  RXHASH_HOST_DEVICE static Request Translate(const randomx::Instruction& in, uint32_t slot) {
    const auto on_slot = [&](uint32_t kind) { return Request{kind, in.dst, slot, slot == kZeroSlot ? in.imm : 0}; };
    const auto never_immediate = [&](uint32_t kind) {
      return Request{kind, in.dst, slot == kZeroSlot ? in.src : slot, 0};
    };
    switch (in.op) {
      case Op::kIaddRs:
        return never_immediate(kAdd + in.shift());
      case Op::kIaddM:
        return on_slot(kAdd);
      case Op::kIsubR:
      case Op::kIsubM:
        return on_slot(kSubtract);
      case Op::kImulR:
      case Op::kImulM:
      case Op::kImulRcp:
        return on_slot(kMultiply);
      case Op::kImulhR:
      case Op::kImulhM:
        return never_immediate(kMultiplyHigh);
      case Op::kIsmulhR:
      case Op::kIsmulhM:
        return never_immediate(kSignedMultiplyHigh);
      case Op::kInegR:
        return {kMultiply, in.dst, kZeroSlot, ~0U};
      case Op::kIxorR:
      case Op::kIxorM:
        return on_slot(kXor);
      case Op::kIrorR:
        return on_slot(kRotateRight);
      case Op::kIrolR:
        return on_slot(kRotateLeft);
      case Op::kIswapR:
        return on_slot(kSwap);
      case Op::kCbranch:
        return {kBranch + in.condition(), in.dst, kZeroSlot, in.branch_addend()};
      case Op::kCfround:
        return {kRotateToSlot, in.src, kZeroSlot, Word::WithTarget(in.imm, slot)};
      default:
        return {kStore + static_cast<uint32_t>(in.level()), in.src, in.dst, in.imm};
    }
  }

  RXHASH_HOST_DEVICE void ScheduleLoad(const randomx::Instruction& in, uint32_t slot) {
    const bool constant = in.level() == randomx::Level::kL3;
    const uint32_t base = constant ? kZeroSlot : in.src;
    // A constant address past the second level can meet only the stores to the third.
    const bool distant = constant && (in.imm & (params_.l3_size - 1)) >= params_.l2_size;
    const uint32_t earliest =
        std::max({readable_[Tracked(base)], distant ? last_l3_store_ : last_store_, writable_[Tracked(slot)]});
    const uint32_t row =
        Seat({kLoad + static_cast<uint32_t>(in.level()), 0, base, Word::WithTarget(in.imm, slot)}, earliest);
    NoteRead(Tracked(base), row);
    const bool near = on_chip_ && IsSpread(AddressMask(params_, in.level()));
    if (slot < kOwnSlot) readable_[slot] = row + (near ? 1 : LoadLatency(on_chip_));
    storable_ = std::max(storable_, row + 1);
  }

  RXHASH_HOST_DEVICE void ScheduleWord(const Request& word) {
    const bool stores = word.kind >= kStore && word.kind < kBranch;
    const bool writes_a = !stores && word.kind != kRotateToSlot;
    const uint32_t b = Tracked(word.b);
    uint32_t earliest = std::max({after_branch_, readable_[word.a], readable_[b]});
    if (writes_a) earliest = std::max(earliest, writable_[word.a]);
    if (word.kind == kSwap) earliest = std::max(earliest, writable_[b]);
    if (stores) earliest = std::max(earliest, storable_);
    const uint32_t row = Seat(word, earliest);
    NoteRead(word.a, row);
    NoteRead(b, row);
    if (writes_a) readable_[word.a] = row + 1;
    if (word.kind == kSwap) readable_[b] = row + 1;
    if (stores) last_store_ = row;
    if (stores) storable_ = row + 1;
    if (word.kind == kStore + static_cast<uint32_t>(randomx::Level::kL3)) last_l3_store_ = row;
    if (word.kind >= kBranch) after_branch_ = row + 1;
  }

  // Only registers and temps hold something that a word waits for.
  static constexpr uint32_t kUntracked = kTempSlot + kTempCount;
  RXHASH_HOST_DEVICE static uint32_t Tracked(uint32_t slot) { return slot < kUntracked ? slot : kUntracked; }

  RXHASH_HOST_DEVICE void NoteRead(uint32_t slot, uint32_t row) {
    if (slot != kUntracked) writable_[slot] = std::max(writable_[slot], row);
  }

  RXHASH_HOST_DEVICE uint32_t Seat(const Request& word, uint32_t row) {
    while (!FitsRow(word.kind, row) || (row < row_count_ && scratch_.rows[row].word_count == kTeamSize)) ++row;
    while (row_count_ <= row) scratch_.rows[row_count_++] = {};
    CompilerScratch::Row& cells = scratch_.rows[row];
    const uint32_t rank = word.immediate != 0 ? cells.immediate_count++ : cells.word_count - cells.immediate_count;
    ++cells.word_count;
    entry_.words[entry_.word_count] = Word::Make(index_, word.kind, word.a, word.b, word.immediate);
    entry_.places[entry_.word_count++] = {static_cast<uint16_t>(row), static_cast<uint16_t>(rank)};
    return row;
  }

  RXHASH_HOST_DEVICE void AddFloat(const randomx::Instruction& in, uint32_t slot) {
    entry_.stream_mask = StreamsOf(in);
    entry_.operation = TranslateFloat(in, slot);
    const RoundFields fields = entry_.operation.fields;
    RXHASH_UNROLL
    for (uint32_t s = 0; s < kStreamCount; ++s) {
      if ((entry_.stream_mask >> s & 1) != 0) stream_places_[s] = fields.Next(stream_places_[s]) + fields.width;
    }
  }

  // Gives the rows and the streams their offsets, and writes the empty rows and the rounds, idle.
  RXHASH_HOST_DEVICE Layout LayOut() {
    Layout layout{.words = static_cast<uint16_t>(slot_count_ * kSlotSize),
                  .row_count = static_cast<uint16_t>(row_count_)};
    uint32_t offset = layout.words;
    scratch_.rows[row_count_] = {};
    for (uint32_t row = 0; row <= row_count_; ++row) {
      CompilerScratch::Row& cells = scratch_.rows[row];
      if (cells.word_count == 0) At<uint32_t>(offset) = Word::Make(0, kNothing, 0, 0, 0).control;
      cells.offset = offset;
      offset += std::max(cells.word_count + cells.immediate_count, 1) * kCellSize;
    }
    layout.end_row = offset - kCellSize;
    // The window ends with the rows, unless they are too few to fill it.
    layout.window = (std::max(offset, layout.words + kWindowSize) - kWindowSize + 15) & ~15U;
    layout.streams[0] = offset = layout.window + kConstantsSize;
    RXHASH_UNROLL
    for (uint32_t s = 0; s < kStreamCount; ++s) {
      layout.streams[s + 1] = layout.streams[s] + (stream_places_[s] + kRoundBits - 1) / kRoundBits * sizeof(uint32_t);
    }
    for (; offset < layout.streams[kStreamCount]; offset += sizeof(uint32_t)) RoundAt(layout, offset) = 0;
    return layout;
  }

  RXHASH_HOST_DEVICE void EmitWord(Word word, CompilerScratch::Place place) {
    const CompilerScratch::Row row = scratch_.rows[place.row];
    const uint32_t lane = word.immediate != 0 ? place.rank : row.immediate_count + place.rank;
    if (lane == 0) word.control |= Word::RowSizes(row.word_count, row.word_count + row.immediate_count);
    At<uint32_t>(row.offset + lane * kCellSize) = word.control;
    if (word.immediate != 0) At<uint32_t>(row.offset + (row.word_count + lane) * kCellSize) = word.immediate;
  }

  RXHASH_HOST_DEVICE void EmitFloat(const CompilerScratch::Entry& entry, const Layout& layout) {
    for (uint32_t streams = entry.stream_mask; streams != 0; streams &= streams - 1) {
      const uint32_t s = LowestBit(streams);
      const uint32_t place = entry.operation.fields.Next(entry.stream_places[s]);
      RoundAt(layout, layout.streams[s] + place / kRoundBits * sizeof(uint32_t)) |= entry.operation.value
                                                                                    << place % kRoundBits;
    }
  }

  // Goes backwards, so that a loop's start is reached knowing the first row of all that follows it.
  RXHASH_HOST_DEVICE void Emit(const Layout& layout) {
    uint32_t first_row = row_count_;
    Route route{.target = randomx::kMaxProgramSize};
    uint32_t branch = 0;
    for (uint32_t i = params_.program_size; i-- > 0;) {
      const CompilerScratch::Entry entry = scratch_.entries[i];
      if (entry.branches) {
        branch = i;
        route = {.drain_end = scratch_.rows[entry.row_count].offset, .target = entry.target};
        RXHASH_UNROLL
        for (uint32_t s = 0; s < kStreamCount; ++s) route.floats[s].end = entry.stream_places[s];
      }
      RXHASH_UNROLL
      for (uint32_t w = 0; w < entry.words.size(); ++w) {
        if (w >= entry.word_count) break;
        EmitWord(entry.words[w], entry.places[w]);
        first_row = std::min<uint32_t>(first_row, entry.places[w].row);
      }
      EmitFloat(scratch_.entries[i], layout);
      if (i == route.target) {
        route.restart = scratch_.rows[first_row - first_row % 2].offset;
        RXHASH_UNROLL
        for (uint32_t s = 0; s < kStreamCount; ++s) route.floats[s].begin = entry.stream_places[s];
        out_.routes[branch] = route;
      }
    }
  }

  const randomx::VmParams& params_;
  const bool on_chip_;
  CompilerScratch& scratch_;
  CompiledProgram& out_;

  uint32_t index_ = 0;
  CompilerScratch::Entry entry_{};
  uint32_t slot_count_ = kOwnSlot;
  uint32_t load_count_ = 0;
  uint32_t row_count_ = 0;
  StreamPlaces stream_places_{};

  // The first rows in which something may happen.
  std::array<uint32_t, kUntracked + 1> readable_{};
  std::array<uint32_t, kUntracked + 1> writable_{};
  uint32_t after_branch_ = 0;
  uint32_t storable_ = 0;

  uint32_t last_store_ = 0;
  uint32_t last_l3_store_ = 0;
};

}  // namespace rxhash::cuda::vm
