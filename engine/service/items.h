// An item as a caller gave it, and the rules that it must meet before it becomes the scheduler's work.
#pragma once

#include "engine/keys/key.h"
#include "engine/monero/block.h"
#include "engine/scheduler/types/job.h"

namespace rxhash::service {

struct ItemLimits {
  size_t key_bytes = 256;
  size_t input_bytes = 64 << 10;
  size_t block_bytes = 4 << 20;
};

enum class Asked { kHashes, kVerdicts };

// It points into the caller's memory, and nothing in it has been checked.
struct GivenItem {
  std::string_view algorithm;  // Empty means rx/0, or a block's own.
  std::optional<std::string_view> key;
  std::optional<std::string_view> input;
  std::optional<std::string_view> block;  // A whole block of Monero's, in place of an input.

  // The targets come from ReadTarget, so that items which share one do not each read it.
  absl::StatusOr<monero::Target> target = monero::Target();
  absl::StatusOr<monero::Target> block_target = monero::Target();
  std::string_view claimed_hash;  // Empty for no claim.
};

// The nonces to write into an item's input.
struct GivenRange {
  std::optional<int64_t> offset;  // The algorithm's usual one if absent.
  int64_t first = 0;
  int64_t count = 0;
};

// From a difficulty or from 32 big-endian bytes. With neither, the target asks for no work. `prefix` goes before
// either word in an error.
absl::StatusOr<monero::Target> ReadTarget(const monero::Difficulty& difficulty, std::string_view bytes,
                                          const char* prefix = "");
absl::StatusOr<monero::Target> ReadTarget(std::string_view difficulty, std::string_view bytes, const char* prefix = "");

// The empty name is rx/0.
absl::StatusOr<const randomx::Algorithm*> AlgorithmNamed(std::string_view name);

absl::Status CheckLength(std::string_view bytes, size_t limit, const char* what, Reason reason);

// Reads only the algorithm and the key.
absl::StatusOr<keys::KeyId> CheckKey(const GivenItem& given, const ItemLimits& limits);

// A block that can be parsed is put in `block`, even if the item then fails. The item's input points into it.
absl::StatusOr<scheduler::Item> CheckItem(const GivenItem& given, Asked asked, const ItemLimits& limits,
                                          std::unique_ptr<monero::Block>& block);

absl::StatusOr<scheduler::NonceRange> CheckRange(const GivenItem& given, const GivenRange& range,
                                                 const ItemLimits& limits);

}  // namespace rxhash::service
