// One digest of all the hashes of an audit, by which two audits are compared. It starts as 32 zero bytes. For each
// RandomX block in order of height, it becomes the Blake2b-256 of its value so far followed by the block's hash.
#pragma once

#include "client/audit/checks/blocks.h"

namespace rxhash::audit {

// The blocks of one key, and the digest's value after the last of them.
struct KeyDigest {
  uint64_t from = 0;
  uint64_t to = 0;
  Hash256 digest{};
};

struct ProofDigest {
  // A private chain with short epochs can have more keys than this. Some stretches then cover several.
  static constexpr size_t kMostKeys = 4096;

  uint64_t from = 0;  // The first height that it covers, unless it has no values.

  // By height, its value after the last block of each key, and after each block that a reorganization could leave as
  // the last.
  std::map<uint64_t, Hash256> values;

  Hash256 value() const { return values.empty() ? Hash256() : values.rbegin()->second; }

  // Heights must be consecutive.
  void Add(uint64_t height, const Hash256& hash, const monero::SeedSchedule& schedule);
  void DropFrom(uint64_t height) { values.erase(values.lower_bound(height), values.end()); }

  std::vector<KeyDigest> ByKey(const monero::SeedSchedule& schedule) const;
};

}  // namespace rxhash::audit
