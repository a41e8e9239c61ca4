// The rules that a caller's keys, inputs, blocks and ranges must meet before they become the scheduler's work.
#pragma once

#include "engine/monero/block.h"
#include "engine/scheduler/types/job.h"

namespace rxhash::service {

struct ItemLimits {
  size_t key_bytes = 256;
  size_t input_bytes = 64 << 10;
  size_t block_bytes = 4 << 20;
};

// Which rule was broken. Every failure below is InvalidArgument, has one of these, and names the cause.
enum class Flaw {
  kUnknownAlgorithm,
  kKeyTooLong,
  kInputTooLong,
  kBlockTooLong,
  kMalformedBlock,
  kUnsupportedBlock,
  kAlgorithmMismatch,
  kInvalidNonceOffset,
  kInvalidNonceRange,
  kInvalidPinDuration,
};
std::optional<Flaw> FlawOf(const absl::Status& status);

// The empty name is rx/0.
absl::StatusOr<const randomx::Algorithm*> AlgorithmNamed(std::string_view name);

absl::Status CheckKey(std::string_view key, const ItemLimits& limits);
absl::Status CheckInput(std::string_view input, const ItemLimits& limits);

// Parses a whole block of Monero's.
absl::StatusOr<monero::Block> ReadBlock(std::string_view blob, const ItemLimits& limits);

// The algorithm that the block's version calls for. `named` is null, or the caller's word for it, which must agree.
absl::StatusOr<const randomx::Algorithm*> AlgorithmOf(const monero::Block& block, const randomx::Algorithm* named);

// The range of `count` nonces in the item's input, with the item's target. Without an offset it takes the algorithm's.
absl::StatusOr<scheduler::NonceRange> NonceRangeOf(const scheduler::Item& item, std::optional<int64_t> offset,
                                                   int64_t first, int64_t count);

// For a request that limits how long a key is pinned.
absl::StatusOr<Duration> PinTime(bool pin, double seconds);

}  // namespace rxhash::service
