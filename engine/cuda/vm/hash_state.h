// What a hash keeps in device memory between launches.
#pragma once

#include "engine/cuda/items/segments.h"
#include "engine/cuda/vm/image.h"

namespace rxhash::cuda::vm {

// A program runs in iteration_count + 1 turns. Turn n mixes in the dataset item of iteration n - 1 and then runs
// iteration n up to the same point. So between turns the addresses of the next two items are known, or three in v2.
inline constexpr uint32_t kMaxLookahead = 3;
RXHASH_HOST_DEVICE uint32_t Lookahead(const randomx::VmParams& params) { return params.v2 ? 3 : 2; }
RXHASH_HOST_DEVICE uint32_t TurnCount(const randomx::VmParams& params) { return params.iteration_count + 1; }

inline constexpr uint32_t kNoLine = ~0U;

struct alignas(128) HashState {
  randomx::RegisterFile registers;
  std::array<uint32_t, kMaxLookahead> item_addresses;  // The coming turn's, then the registers ma and mx.
  uint32_t turn;
  uint32_t line;  // Where the coming turn stores the integer registers, or kNoLine if f has taken their place.
  uint32_t rounding_mode;
  uint32_t dataset_offset;
  std::array<uint8_t, 4> address_registers;
  randomx::FloatBits e_mask;
  Layout layout;
  const SegmentTable* segments;

  // Readies a program. The rounding mode and the segments stay.
  RXHASH_HOST_DEVICE void Start(const randomx::Configuration& config, const Layout& compiled) {
    registers.r = {};
    registers.a = config.a;
    item_addresses = {0, config.ma, config.mx};
    turn = 0;
    line = kNoLine;
    dataset_offset = config.dataset_offset;
    address_registers = config.address_registers;
    e_mask = config.e_mask;
    layout = compiled;
  }

  // The index of a coming turn's item if it has to be computed, and otherwise kNoItem.
  RXHASH_HOST_DEVICE uint32_t MissingItem(uint32_t turns_ahead) const {
    const uint32_t index = randomx::DatasetIndex(dataset_offset, item_addresses[turns_ahead]);
    return (*segments)[index / kSegmentItemCount] == nullptr ? index : kNoItem;
  }
};

}  // namespace rxhash::cuda::vm
