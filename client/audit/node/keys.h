// The RandomX keys that a node's miners use now, will use next, and used before.
#pragma once

#include "client/audit/node/connection.h"
#include "engine/monero/seed.h"

namespace rxhash::audit {

struct ChainKey {
  enum class Role { kCurrent, kNext, kPrevious };
  Role role;
  Hash256 id;
  friend bool operator==(const ChainKey&, const ChainKey&) = default;
};

struct ChainKeys {
  Hash256 tip_id{};
  std::vector<ChainKey> keys;  // In the order of their roles. The next is known only during the lag.
  bool fits_schedule = true;   // If not, there is only the key that the node itself names as the current one.
};

// Gives `known` again if the tip is still the same. Fails with Unavailable while the node is syncing, since it then
// passes a key every few seconds.
absl::StatusOr<ChainKeys> ReadChainKeys(NodeConnection& node, const monero::SeedSchedule& schedule,
                                        const ChainKeys& known);

}  // namespace rxhash::audit
