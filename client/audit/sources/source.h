// Where an audit gets its blocks: monerod's database, its export, or (in ../node) its RPC port. A source is not
// trusted. It gives each block as parsed from its bytes and, apart from that, what it claims of the block, such as its
// id and difficulty. The checks work those out from the blocks alone, and only compare the claims with the result.
#pragma once

#include <functional>
#include <memory>

#include "engine/monero/block.h"
#include "engine/monero/difficulty.h"
#include "engine/system/status.h"

namespace rxhash::audit {

// Tells the user something that does not end the audit. May be called from any thread.
using Notify = std::function<void(const std::string& message)>;

// What a source says of a block, beside the block itself. It may be wrong, and any part may be absent.
struct Claim {
  std::optional<Hash256> id;
  std::optional<uint64_t> major_version;
  std::optional<uint64_t> timestamp;
  std::optional<monero::Difficulty> difficulty;
  std::optional<monero::Difficulty> cumulative_difficulty;
  bool unreadable = false;  // The source should have a record of the block, and it is missing or damaged.

  bool is_empty() const { return !id && !cumulative_difficulty && !unreadable; }
};

struct SourceBlock {
  absl::StatusOr<monero::Block> block;  // As monero::ParseBlock gives it.
  Claim claim;
  std::optional<uint64_t> file_offset;
};

// Which claims a reader needs. A source may give more.
enum class Claims { kSome, kAll };

// Not thread-safe.
class Source {
 public:
  virtual ~Source() = default;

  // For people, such as "export blockchain.raw".
  virtual std::string name() const = 0;

  // The lowest height that it has.
  virtual uint64_t first_height() const { return 0; }

  // The last height that it has now. An export that was appended to finds later ones as it is read.
  virtual absl::StatusOr<uint64_t> TipHeight() = 0;

  // From one to `max_count` blocks, beginning at height `first`. Fails with OutOfRange if its chain ends below `first`.
  // The chain may be reorganized between any two blocks, which then do not link.
  virtual absl::StatusOr<std::vector<SourceBlock>> Read(uint64_t first, uint64_t max_count, Claims claims) = 0;

  absl::StatusOr<SourceBlock> ReadOne(uint64_t height) {
    RXHASH_ASSIGN_OR_RETURN(std::vector<SourceBlock> blocks, Read(height, 1, Claims::kAll));
    return std::move(blocks.front());
  }
};

// For sources that store only cumulative difficulties: the claim for a block, given that for its parent.
inline void DeriveDifficulty(Claim& claim, const std::optional<monero::Difficulty>& parent_cumulative) {
  if (claim.cumulative_difficulty && parent_cumulative && claim.cumulative_difficulty > parent_cumulative) {
    claim.difficulty = crypto::Subtract(*claim.cumulative_difficulty, *parent_cumulative).value;
  }
}

}  // namespace rxhash::audit
