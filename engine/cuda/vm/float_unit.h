// The floating-point registers of a lane, and the streams of rounds on them. machine.h says what a Warp is.
#pragma once

#include <algorithm>

#include "engine/cuda/vm/arithmetic.h"
#include "engine/cuda/vm/image.h"

namespace rxhash::cuda::vm {

// What both kinds share. In the rounding mode `kMirrored` the register is held negated, as arithmetic.h explains.
template <Rounding kMirrored>
class FloatUnit {
 public:
  RXHASH_HOST_DEVICE Pair value() const { return FlipBits(held_, mirror()); }
  RXHASH_HOST_DEVICE uint32_t mode() const { return mode_; }
  RXHASH_HOST_DEVICE bool finished() const { return place_ == stop_; }

  // The stream lies between two addresses in shared memory.
  RXHASH_HOST_DEVICE void Enter(uint32_t begin, uint32_t end, uint32_t mode) {
    place_ = stop_ = begin_ = 8 * begin;
    end_ = 8 * end;
    mode_ = mode;
  }

  RXHASH_HOST_DEVICE void StartIteration(const Pair& value) {
    held_ = FlipBits(value, mirror());
    Rewind(0);
  }

  // Rounds run no further than they are released. Places count from the start of the stream.
  RXHASH_HOST_DEVICE void Release(uint32_t place) { stop_ = begin_ + place; }
  RXHASH_HOST_DEVICE void ReleaseAll() { stop_ = end_; }
  RXHASH_HOST_DEVICE void Rewind(uint32_t place) { place_ = stop_ = begin_ + place; }

 protected:
  RXHASH_HOST_DEVICE uint32_t mirror() const { return mode_ == kMirrored ? kSignBit : 0; }

  // The released part of the next round.
  template <typename Warp>
  RXHASH_HOST_DEVICE uint32_t Fetch(const Warp& warp) {
    const auto round = warp.template Load<uint32_t>(place_ / kRoundBits * sizeof(uint32_t));
    const uint32_t released = BitRun(place_ % kRoundBits, stop_ - place_);
    place_ = std::min((place_ | (kRoundBits - 1)) + 1, stop_);
    return round & released;
  }

  template <uint32_t kStart, typename Warp>
  RXHASH_HOST_DEVICE static Pair Operand(const Warp& warp, uint32_t window, uint32_t round) {
    return warp.template Load<Pair>(window + Field<kStart, kOperandBits, sizeof(Pair)>(round));
  }

  // Junk unless the round has one of `flags`.
  template <typename Warp>
  RXHASH_HOST_DEVICE static uint64_t TailOperand(const Warp& warp, uint32_t image, uint32_t round, uint32_t flags) {
    uint64_t word = 0;
    warp.LoadIf((round & flags) != 0, image + Field<kTailStart, kTailSlotBits, kSlotSize>(round), word);
    return word;
  }

  RXHASH_HOST_DEVICE void SwapIfAsked(uint32_t round) {
    if ((round & kSwapsHalves) != 0) held_ = {held_.high, held_.low};
  }

  RXHASH_HOST_DEVICE void SetRoundingIfAsked(uint32_t round, bool v2, uint64_t word) {
    const uint32_t before = mirror();
    if ((round & kSetsRounding) != 0) mode_ = randomx::NextRoundingMode(v2, mode_, word);
    held_ = FlipBits(held_, before ^ mirror());
  }

  Pair held_{};

 private:
  uint32_t mode_ = kNearest;
  // Addresses in bits.
  uint32_t place_ = 0;
  uint32_t stop_ = 0;
  uint32_t begin_ = 0;
  uint32_t end_ = 0;
};

// A register of group F.
class SumUnit : public FloatUnit<Adder::kMirrored> {
 public:
  template <typename Warp>
  RXHASH_HOST_DEVICE void RunRound(const Warp& warp, uint32_t image, uint32_t window, bool v2) {
    // In every addition the bit that makes it active lies just below the bit for its sign.
    constexpr uint32_t kActiveBits = kAdditionStarts * kZerosOperand | kAddsMemory;
    const uint32_t stored = Fetch(warp);
    const uint32_t mirrored = mirror() != 0 ? (stored & kActiveBits) << 1 : 0;
    const uint32_t round = stored ^ mirrored ^ (kAdditionStarts * kIdleAddition | kKeepsSign);
    const uint64_t word = TailOperand(warp, image, round, kAddsMemory | kSetsRounding);
    const Adder add(mode());
    ForEachBit<kAdditionStarts | kScalingStarts>([&](auto start) {
      if constexpr ((kAdditionStarts >> start & 1) != 0) {
        const uint32_t sign = round << (kRoundBits - kAdditionBits - start) & kSignBit;
        held_ = add(held_, FlipBits(Operand<start>(warp, window, round), sign));
      } else if ((round >> start & 1) != 0) {
        held_ = FlipBits(held_, randomx::kScaleMask >> 32);
      }
    });
    SwapIfAsked(round);
    held_ = add(held_, FlipBits(ToGroupF((round & kAddsMemory) != 0 ? word : 0), round & kSignBit));
    SetRoundingIfAsked(round, v2, word);
  }
};

// A register of group E.
class ProductUnit : public FloatUnit<Multiplier::kMirrored> {
 public:
  template <typename Warp>
  RXHASH_HOST_DEVICE void RunRound(const Warp& warp, uint32_t image, uint32_t window, bool v2,
                                   const randomx::FloatBits& e_mask) {
    const uint32_t round = Fetch(warp) ^ kMultiplicationStarts * kOnesOperand;
    const uint64_t word = TailOperand(warp, image, round, kDivides | kSetsRounding);
    const Multiplier multiplier(mode());
    ForEachBit<kMultiplicationStarts>(
        [&](auto start) { held_ = multiplier.Multiply(held_, Operand<start>(warp, window, round)); });
    SwapIfAsked(round);
    if ((round & (kDivides | kTakesRoot)) != 0) {
      held_ = multiplier.RootOrQuotient((round & kTakesRoot) != 0, held_, ToGroupE(word, e_mask));
    }
    SetRoundingIfAsked(round, v2, word);
  }
};

}  // namespace rxhash::cuda::vm
