// The RandomX virtual machine on a GPU.
//
// Every hash has programs of its own, so there is no time to make machine code for them, and 32 different programs in
// one warp would diverge. So compiler.h translates each program into an image (image.h), which stays in shared memory.
// A team of four lanes interprets it, and a warp has eight teams. All 32 lanes run the same machine instructions
// whatever their programs say: first the integer rows (integer_unit.h), and then the floating-point rounds
// (float_unit.h). This file has the loop around those two.
//
// It runs on a `Warp`, which is a real one on the GPU and a simulated one in tests:
//   Each(f)           calls f(lane) on every lane, then orders their memory accesses before all that follow
//   EachUnordered(f)  the same without the ordering
//   Any(f)            whether f(lane) holds for some lane
//   Load, LoadIf, LoadOrZero, Store, StoreIf, StoreIfBelow   shared memory, by 32-bit address
//   LoadGlobal, StoreGlobal                                  device memory
//   StoreWordIf       the word at an offset of a scratchpad, and junk to the rest of its sector if it is spread
//   StartLoadIf       copies a word from device to shared memory; each step makes one call
//   AwaitLoads<n>     waits for the copies of all but the last n calls
//   signal_table(), aes_table(decrypt)
#pragma once

#include "engine/cuda/vm/float_unit.h"
#include "engine/cuda/vm/hash_state.h"
#include "engine/cuda/vm/integer_unit.h"
#include "engine/randomx/aes_generators.h"

namespace rxhash::cuda::vm {

// A lane's part of a Route, from when the rows stop until they go on.
struct Jump {
  bool is_due;  // Whether the team has taken a branch and run every word that precedes it.
  uint16_t restart, target;
  Route::Span f, e;
};

struct Lane {
  // Set by the caller, who also copies the image to shared memory. A team with no hash has a null state, and another
  // team's image.
  uint32_t index = 0;  // In its team.
  uint32_t image = 0;
  HashState* state = nullptr;
  Scratchpad scratchpad;
  const CompiledProgram* program = nullptr;
  const randomx::Item* computed_items = nullptr;  // One for each coming turn, used where the segment is null.

  IntegerUnit integers;
  SumUnit f;
  ProductUnit e;
  std::array<Quarter, kWindowSize / kTeamSize / sizeof(Quarter)> waiting{};  // What is not in the window now.
  Jump jump{};
  Quarter mixed_floats{};
  Quarter item{};  // For the coming turn.
  uint32_t line0 = 0, line1 = 0, ma = 0, mx = 0, item_address = 0;

  // Constant during a program.
  const SegmentTable* segments = nullptr;
  randomx::FloatBits e_mask{};
  uint32_t dataset_offset = 0;
  uint32_t address_registers = 0;
  uint32_t first_row = 0;
  uint32_t window = 0;

  RXHASH_HOST_DEVICE bool present() const { return state != nullptr; }
  RXHASH_HOST_DEVICE uint32_t registers() const { return image + index * sizeof(Quarter); }
};

template <bool kOnChip, typename Warp>
class Machine {
 public:
  RXHASH_HOST_DEVICE Machine(const randomx::VmParams& params, Warp& warp) : params_(params), warp_(warp) {}

  // Runs the turns from `begin`, which every hash must have reached, up to `end`.
  RXHASH_HOST_DEVICE void Run(uint32_t begin, uint32_t end) {
    warp_.Each([&](Lane& lane) {
      lane.integers.row = lane.integers.end = lane.image + kZeroSlot * kSlotSize;  // Zeros are an empty row.
      lane.window = lane.image;
      lane.f.Enter(lane.image, lane.image, kNearest);
      lane.e.Enter(lane.image, lane.image, kNearest);
      if (lane.present()) Enter(lane);
    });
    for (uint32_t turn = begin; turn < end; ++turn) {
      if (turn > 0) EachPresent([&](Lane& lane) { MixItem(lane); });
      if (turn == params_.iteration_count) break;
      EachPresent([&](Lane& lane) { ChooseLines(lane, turn == 0); });
      EachPresent([&](Lane& lane) { LoadLines(lane, turn + 1 < end); });
      RunBody();
      MixFloats();
      EachPresent([&](Lane& lane) { EndIteration(lane, turn + 1 == params_.iteration_count); });
    }
    EachPresent([&](Lane& lane) { Leave(lane, end); });
  }

 private:
  template <typename Action>
  RXHASH_HOST_DEVICE void EachPresent(Action action) {
    warp_.Each([&](Lane& lane) {
      if (lane.present()) action(lane);
    });
  }

  RXHASH_HOST_DEVICE void Enter(Lane& lane) {
    const HashState& state = *lane.state;
    const auto stream = [&](uint32_t s) { return lane.image + state.layout.streams[s]; };
    lane.first_row = lane.image + state.layout.words;
    lane.integers.end = lane.image + state.layout.end_row;
    lane.window = lane.image + state.layout.window;
    RXHASH_UNROLL
    for (uint32_t i = 0; i < lane.waiting.size(); ++i) {
      lane.waiting[i] =
          warp_.LoadGlobal(reinterpret_cast<const Quarter*>(&lane.program->window) + i * kTeamSize + lane.index);
    }
    lane.f.Enter(stream(lane.index), stream(lane.index + 1), state.rounding_mode);
    lane.e.Enter(stream(kTeamSize + lane.index), stream(kTeamSize + lane.index + 1), state.rounding_mode);
    lane.segments = state.segments;
    lane.e_mask = state.e_mask;
    lane.dataset_offset = state.dataset_offset;
    lane.address_registers = Reinterpret<uint32_t>(state.address_registers);
    lane.item_address = state.item_addresses[0];
    lane.ma = state.item_addresses[1];
    lane.mx = state.item_addresses[2];
    lane.line1 = state.line;
    lane.item = warp_.LoadGlobal(NextItem(lane, lane.item_address));
    if (kOnChip) lane.scratchpad.BringOnChip(warp_, lane.index, params_.l3_size);
    warp_.Store(lane.registers(), warp_.LoadGlobal(reinterpret_cast<const Quarter*>(&state.registers.r) + lane.index));
  }

  RXHASH_HOST_DEVICE void Leave(Lane& lane, uint32_t turn) {
    HashState& state = *lane.state;
    warp_.StoreGlobal(reinterpret_cast<Quarter*>(&state.registers.r) + lane.index,
                      warp_.template Load<Quarter>(lane.registers()));
    if (kOnChip) lane.scratchpad.TakeOffChip(warp_, lane.index, params_.l3_size);
    if (lane.index != 0) return;
    state.item_addresses = {lane.item_address, lane.ma, lane.mx};
    state.turn = turn;
    state.line = lane.line1;
    state.rounding_mode = lane.f.mode();
  }

  RXHASH_HOST_DEVICE static const Quarter* NextItem(Lane& lane, uint32_t address) {
    const uint32_t index = randomx::DatasetIndex(lane.dataset_offset, address);
    const randomx::Item* segment = (*lane.segments)[index / kSegmentItemCount];
    const randomx::Item* item = segment != nullptr ? segment + index % kSegmentItemCount : lane.computed_items;
    ++lane.computed_items;
    return reinterpret_cast<const Quarter*>(item) + lane.index;
  }

  // The XOR of two of the program's four address registers.
  RXHASH_HOST_DEVICE uint64_t AddressBits(const Lane& lane, uint32_t first) const {
    const auto read = [&](uint32_t i) {
      return warp_.template Load<uint64_t>(WeighBytes(lane.address_registers, kSlotSize << 8 * i, lane.image));
    };
    return read(first) ^ read(first + 1);
  }

  RXHASH_HOST_DEVICE uint64_t LoadWord(const Lane& lane, uint32_t line, uint32_t index) const {
    return lane.scratchpad.LoadWord<kOnChip>(warp_, line + 8 * index);
  }

  RXHASH_HOST_DEVICE void StoreQuarter(const Lane& lane, uint32_t line, const Quarter& value) {
    lane.scratchpad.StoreQuarter<kOnChip>(warp_, line + lane.index * sizeof(Quarter), value);
  }

  RXHASH_HOST_DEVICE void MixItem(Lane& lane) {
    const Quarter mixed = warp_.template Load<Quarter>(lane.registers()) ^ lane.item;
    warp_.Store(lane.registers(), mixed);
    if (lane.line1 != kNoLine) StoreQuarter(lane, lane.line1, mixed);
  }

  RXHASH_HOST_DEVICE void ChooseLines(Lane& lane, bool first_iteration) {
    const uint64_t bits = first_iteration ? uint64_t{lane.ma} << 32 | lane.mx : AddressBits(lane, 0);
    lane.line0 = static_cast<uint32_t>(bits) & (params_.l3_size - 64);
    lane.line1 = static_cast<uint32_t>(bits >> 32) & (params_.l3_size - 64);
  }

  // Also asks for this iteration's item, which has the whole body's time to arrive.
  RXHASH_HOST_DEVICE void LoadLines(Lane& lane, bool has_next_turn) {
    const Quarter* item = NextItem(lane, lane.ma);
    const Quarter integers = {LoadWord(lane, lane.line0, 2 * lane.index),
                              LoadWord(lane, lane.line0, 2 * lane.index + 1)};
    const uint64_t f = LoadWord(lane, lane.line1, lane.index);
    const uint64_t e = LoadWord(lane, lane.line1, kTeamSize + lane.index);
    if (has_next_turn) lane.item = warp_.LoadGlobal(item);
    warp_.Store(lane.registers(), warp_.template Load<Quarter>(lane.registers()) ^ integers);
    lane.f.StartIteration(ToGroupF(f));
    lane.e.StartIteration(ToGroupE(e, lane.e_mask));
    Resume(lane, lane.first_row, 0);
  }

  // Runs on from the row at `address`, leaving out the instructions before `first`.
  RXHASH_HOST_DEVICE void Resume(Lane& lane, uint32_t address, uint32_t first) {
    IntegerUnit& unit = lane.integers;
    unit.first = first << Word::kIndexShift;
    unit.limit = kNoBranch;
    unit.Seek(warp_, lane.index, address);
  }

  // Floating-point work never feeds integer work, so it waits until the rows have run or a branch is taken.
  RXHASH_HOST_DEVICE void RunBody() {
    for (bool jumps = true; jumps;) {
      jumps = RunRows();
      warp_.Each([&](Lane& lane) {
        if (lane.present()) SwapWindow(lane);
        ReleaseFloats(lane, !jumps);
        warp_.template AwaitLoads<0>();
      });
      RunFloats();
      EachPresent([&](Lane& lane) { SwapWindow(lane); });
      warp_.Each([&](Lane& lane) {
        if (lane.jump.is_due) JumpBack(lane);
      });
    }
  }

  // Until some team has to jump (true), or every team is done.
  RXHASH_HOST_DEVICE bool RunRows() {
    const auto has_rows = [](const Lane& lane) { return lane.integers.row != lane.integers.end; };
    const auto has_branched = [](const Lane& lane) { return lane.integers.limit != kNoBranch; };
    do {
      for (bool goes_on = true; goes_on;) {
        Step<false>();
        Step<true>();
        Step<false>();
        // The warp votes in the middle of a step, so that the answer is there when the step ends. A branch that this
        // step takes is seen four steps later, and costs only that time.
        Read();
        const bool any_has_rows = warp_.Any(has_rows);
        goes_on = !warp_.Any(has_branched) && any_has_rows;
        Write<true>();
      }
      warp_.EachUnordered(
          [&](Lane& lane) { lane.jump = lane.present() && has_branched(lane) ? FindJump(lane) : Jump{}; });
      if (warp_.Any([](const Lane& lane) { return lane.jump.is_due; })) return true;
    } while (warp_.Any(has_rows));
    return false;
  }

  template <bool kOddRow>
  RXHASH_HOST_DEVICE void Step() {
    Read();
    Write<kOddRow>();
  }

  RXHASH_HOST_DEVICE void Read() {
    warp_.Each(
        [&](Lane& lane) { lane.integers.template Read<kOnChip>(warp_, lane.index, lane.image, lane.scratchpad); });
  }

  template <bool kOddRow>
  RXHASH_HOST_DEVICE void Write() {
    warp_.Each([&](Lane& lane) { lane.integers.template Write<kOnChip, kOddRow>(warp_, lane.image, lane.scratchpad); });
    warp_.EachUnordered([&](Lane& lane) { lane.integers.ReadLimit(warp_, lane.image); });
  }

  // Reads all that the jump will need at once, since each read waits for device memory.
  RXHASH_HOST_DEVICE static Jump FindJump(const Lane& lane) {
    const Route& route = lane.program->routes[lane.integers.limit >> Word::kIndexShift];
    return {lane.integers.row >= lane.image + route.drain_end, route.restart, route.target, route.floats[lane.index],
            route.floats[kTeamSize + lane.index]};
  }

  // Exchanges the last rows for the floating-point part, or back.
  RXHASH_HOST_DEVICE void SwapWindow(Lane& lane) {
    RXHASH_UNROLL
    for (uint32_t i = 0; i < lane.waiting.size(); ++i) {
      const uint32_t address = lane.window + (i * kTeamSize + lane.index) * sizeof(Quarter);
      const auto leaving = warp_.template Load<Quarter>(address);
      warp_.Store(address, lane.waiting[i]);
      lane.waiting[i] = leaving;
    }
  }

  // Calls action(unit, span) for those of the lane's streams that have a part in the taken loop.
  template <typename Action>
  RXHASH_HOST_DEVICE static void ForLoopFloats(Lane& lane, Action action) {
    if (lane.jump.f.begin != lane.jump.f.end) action(lane.f, lane.jump.f);
    if (lane.jump.e.begin != lane.jump.e.end) action(lane.e, lane.jump.e);
  }

  // Lets the streams run to their end, or to the end of a loop that is about to repeat.
  RXHASH_HOST_DEVICE void ReleaseFloats(Lane& lane, bool to_end) {
    if (to_end) {
      lane.f.ReleaseAll();
      lane.e.ReleaseAll();
    } else if (lane.jump.is_due) {
      ForLoopFloats(lane, [](auto& unit, Route::Span loop) { unit.Release(loop.end); });
    }
  }

  RXHASH_HOST_DEVICE void RunFloats() {
    while (warp_.Any([](const Lane& lane) { return !lane.f.finished(); })) {
      warp_.Each([&](Lane& lane) { lane.f.RunRound(warp_, lane.image, lane.window, params_.v2); });
    }
    while (warp_.Any([](const Lane& lane) { return !lane.e.finished(); })) {
      warp_.Each([&](Lane& lane) { lane.e.RunRound(warp_, lane.image, lane.window, params_.v2, lane.e_mask); });
    }
  }

  RXHASH_HOST_DEVICE void JumpBack(Lane& lane) {
    ForLoopFloats(lane, [](auto& unit, Route::Span loop) { unit.Rewind(loop.begin); });
    if (lane.index == 0) warp_.Store(lane.image + kTakenSlot * kSlotSize, uint32_t{kNoBranch});
    Resume(lane, lane.image + lane.jump.restart, lane.jump.target);
  }

  RXHASH_HOST_DEVICE void MixFloats() {
    if (!params_.v2) {
      return warp_.Each([](Lane& lane) {
        lane.mixed_floats = Reinterpret<Quarter>(lane.f.value()) ^ Reinterpret<Quarter>(lane.e.value());
      });
    }
    // Each f needs all four e as round keys. They meet in the temps, which are free by now.
    const auto key_address = [](const Lane& lane, uint32_t i) { return lane.image + (kTempSlot + 2 * i) * kSlotSize; };
    EachPresent([&](Lane& lane) { warp_.Store(key_address(lane, lane.index), lane.e.value()); });
    EachPresent([&](Lane& lane) {
      const bool decrypt = randomx::HashDecrypts(lane.index);
      auto block = Reinterpret<crypto::AesBlock>(lane.f.value());
      for (uint32_t i = 0; i < kTeamSize; ++i) {
        const auto key = warp_.template Load<crypto::AesBlock>(key_address(lane, i));
        block = crypto::AesRound(block, key, warp_.aes_table(decrypt), decrypt);
      }
      lane.mixed_floats = Reinterpret<Quarter>(block);
    });
  }

  RXHASH_HOST_DEVICE void EndIteration(Lane& lane, bool last) {
    const Quarter& f = lane.mixed_floats;
    StoreQuarter(lane, lane.line0, f);
    if (lane.line1 == lane.line0) lane.line1 = kNoLine;
    const auto bits = static_cast<uint32_t>(AddressBits(lane, 2));
    lane.item_address = lane.ma;
    lane.ma = params_.v2 ? lane.mx : lane.mx ^ bits;
    lane.mx = params_.v2 ? lane.item_address ^ bits : lane.item_address;
    if (!last) return;
    randomx::RegisterFile& file = lane.state->registers;
    warp_.StoreGlobal(reinterpret_cast<Quarter*>(&file.f[lane.index]), f);
    warp_.StoreGlobal(reinterpret_cast<Quarter*>(&file.e[lane.index]), Reinterpret<Quarter>(lane.e.value()));
  }

  const randomx::VmParams& params_;
  Warp& warp_;
};

}  // namespace rxhash::cuda::vm
