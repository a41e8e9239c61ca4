#include "client/audit/node/keys.h"

#include "client/audit/node/replies.h"
#include "engine/system/status.h"

namespace rxhash::audit {

absl::StatusOr<ChainKeys> ReadChainKeys(NodeConnection& node, const monero::SeedSchedule& schedule,
                                        const ChainKeys& known) {
  using enum ChainKey::Role;
  RXHASH_ASSIGN_OR_RETURN(const NodeTip tip, node.Ask("get_info", "{}", ParseSyncedTip));
  if (!known.keys.empty() && tip.id == known.tip_id) return known;

  // Miners work on the block after the tip.
  const uint64_t current = schedule.SeedHeight(tip.height + 1);
  std::vector<std::pair<ChainKey::Role, uint64_t>> heights = {{kCurrent, current}};
  if (const uint64_t next = schedule.NextSeedHeight(tip.height + 1); next != current) heights.emplace_back(kNext, next);
  if (current > 0) heights.emplace_back(kPrevious, current - schedule.epoch_blocks);
  ChainKeys found{.tip_id = tip.id};
  for (const auto& [role, height] : heights) {
    RXHASH_ASSIGN_OR_RETURN(const std::vector<Claim> claims, node.AskForClaims(height, 1));
    found.keys.push_back({role, *claims.front().id});
  }

  // Only a check of the schedule, so a node that lacks this call is still followed.
  const auto mined = node.Ask("get_miner_data", "{}", ParseMinersKey);
  if (!mined.ok() || mined->tip_id != tip.id || mined->key == found.keys.front().id) return found;
  return ChainKeys{.tip_id = tip.id, .keys = {{kCurrent, mined->key}}, .fits_schedule = false};
}

}  // namespace rxhash::audit
