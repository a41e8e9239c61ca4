// Monero's networks: where each begins, when its versions change, and its checkpoints.
#pragma once

#include "engine/monero/block.h"

namespace rxhash::monero {

struct Checkpoint {
  uint64_t height;
  std::string_view id;             // In hex.
  uint64_t cumulative_difficulty;  // This block included.
};

struct Network {
  std::string_view name;
  std::string_view genesis_id;                               // In hex.
  std::array<uint64_t, kLastKnownVersion - 1> fork_heights;  // The first heights of versions 2, 3, ...
  std::span<const Checkpoint> checkpoints;                   // In order of height.
  bool is_private = false;                                   // Whether its node may have been told a fixed difficulty.

  uint64_t VersionAt(uint64_t height) const;

  uint64_t FirstRandomXHeight() const { return fork_heights[kFirstRandomXVersion - 2]; }

  // The first at `height` or above. Null if there is none.
  const Checkpoint* CheckpointFrom(uint64_t height) const;

  // Null if there is none.
  const Checkpoint* CheckpointAt(uint64_t height) const;
};

// "mainnet", "testnet", "stagenet" or "regtest". Null for any other name.
const Network* FindNetwork(std::string_view name);

// Which network a chain looks like, for a message: no rule may depend on it. Regtest has mainnet's genesis, so this
// takes the major version of block 1 too. Null for a chain that looks like none of them.
const Network* ResembledNetwork(const Hash256& genesis_id, uint64_t first_version);

}  // namespace rxhash::monero
