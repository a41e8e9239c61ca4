// The replies of monerod's JSON-RPC methods.
//
// Each function fails with Unavailable if the node is busy or the reply is garbled, with OutOfRange for a height past
// the tip, and with ResourceExhausted if a restricted node was asked for too much.
#pragma once

#include "client/audit/sources/source.h"

namespace rxhash::audit {

// A restricted node gives no more headers in one call, and no node more blocks.
inline constexpr uint64_t kMaxBlocksPerCall = 1000;

// Of get_block_count.
absl::StatusOr<uint64_t> ParseTipHeight(std::string_view reply);

struct NodeTip {
  uint64_t height;
  Hash256 id;
};
// Of get_info. A node that is still syncing counts as busy.
absl::StatusOr<NodeTip> ParseSyncedTip(std::string_view reply);

struct MinersKey {
  Hash256 tip_id;
  Hash256 key;  // Of the block that would follow it.
};
// Of get_miner_data.
absl::StatusOr<MinersKey> ParseMinersKey(std::string_view reply);

// Of get_block_headers_range, for `count` blocks from the height `first`. Every claim has an id.
absl::StatusOr<std::vector<Claim>> ParseClaims(std::string_view reply, uint64_t first, uint64_t count);

// Of get_block.
absl::StatusOr<std::string> ParseBlob(std::string_view reply);

}  // namespace rxhash::audit
