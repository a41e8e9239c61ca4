// What rxhash knows of Monero, for the server and the audit alike. Nothing in this folder computes a RandomX hash.
//
// This header parses a block, and gives its id and the hashing blob that its proof of work is computed over. seed.h
// says which block's id is the key, and difficulty.h and target.h whether a hash is enough work. header_chain.h holds a
// block to the rules that tie it to those before it, with the forks and checkpoints of network.h.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/randomx/algorithm.h"

namespace rxhash::monero {

inline constexpr uint64_t kFirstRandomXVersion = 12;
inline constexpr uint64_t kLastKnownVersion = 16;

struct Block {
  uint64_t major_version = 0;
  uint64_t minor_version = 0;
  uint64_t timestamp = 0;
  uint64_t miner_transaction_version = 0;
  uint64_t unlock_time = 0;  // Of the miner transaction.
  uint64_t height = 0;       // As the miner transaction states it.
  Hash256 previous_id{};
  size_t nonce_offset = 0;            // Of the 4-byte nonce; the same in the block blob and in the hashing blob.
  std::vector<uint8_t> hashing_blob;  // The input of the proof of work.
  Hash256 id{};
};

// Parses a block of any major version up to kLastKnownVersion, in time and memory linear in its size. Fails with
// InvalidArgument if it is malformed, and with Unimplemented for a later version, whose format is not settled.
absl::StatusOr<Block> ParseBlock(ByteSpan blob);

// Whether an error of ParseBlock is that of a miner transaction in a form that Monero does not have. Other chains'
// blocks fail in this way, since they add fields to the header or to that transaction.
bool IsOfAnotherFormat(const absl::Status& error);

// Where a hashing blob has its nonce. Absent if the bytes do not have the shape of a hashing blob of RandomX's
// versions.
std::optional<size_t> NonceOffsetIn(ByteSpan hashing_blob);

// The same as ParseBlock for bytes that begin with a block and may go on after it.
absl::StatusOr<Block> ParseLeadingBlock(ByteSpan bytes);

// The id of the block that has this hashing blob. Mainnet's block 202612 is the one exception.
Hash256 IdOfHashingBlob(ByteSpan hashing_blob);

void AppendVarint(std::vector<uint8_t>& bytes, uint64_t value);

// Ids as 64 hex digits.
std::string FormatId(const Hash256& id);
std::optional<Hash256> ParseId(std::string_view hex);

// The proof of work of a major version. Fails with Unimplemented before RandomX and after kLastKnownVersion.
absl::StatusOr<const randomx::Algorithm*> AlgorithmForVersion(uint64_t major_version);

}  // namespace rxhash::monero
