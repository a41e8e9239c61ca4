// The messages of monerod's /get_blocks.bin, in the binary format that it calls portable storage.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/crypto/bytes.h"

namespace rxhash::audit {

// Asks for pruned blocks from `first`, which is at least 1. Nodes before 0.18.4.3 ignore `max_count`.
std::string BlocksRequest(uint64_t first, uint64_t max_count);

struct BlocksReply {
  std::string_view status;
  uint64_t start_height = 0;
  std::vector<ByteSpan> blobs;
};

// The result points into `reply`, and has its first `max_count` blocks at most. Takes time linear in the reply's size.
absl::StatusOr<BlocksReply> ParseBlocksReply(ByteSpan reply, size_t max_count);

}  // namespace rxhash::audit
