// Which block's id is the RandomX key at a height.
#pragma once

#include <cstdint>

namespace rxhash::monero {

// The key changes every `epoch_blocks` (at least 1), `lag` blocks after the block that it is taken from.
struct SeedSchedule {
  uint64_t epoch_blocks = 2048;
  uint64_t lag = 64;

  constexpr uint64_t SeedHeight(uint64_t height) const {
    return height <= lag ? 0 : (height - lag - 1) / epoch_blocks * epoch_blocks;
  }

  // The seed height that miners are told to prepare. It differs from SeedHeight during the lag.
  constexpr uint64_t NextSeedHeight(uint64_t height) const { return SeedHeight(height + lag); }

  friend bool operator==(const SeedSchedule&, const SeedSchedule&) = default;
};

}  // namespace rxhash::monero
