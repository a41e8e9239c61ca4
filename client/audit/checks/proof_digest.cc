#include "client/audit/checks/proof_digest.h"

#include "engine/crypto/blake2b.h"

namespace rxhash::audit {
namespace {

bool IsLastOfItsKey(uint64_t height, const monero::SeedSchedule& schedule) {
  return schedule.SeedHeight(height) != schedule.SeedHeight(height + 1);
}

}  // namespace

void ProofDigest::Add(uint64_t height, const Hash256& hash, const monero::SeedSchedule& schedule) {
  if (values.empty()) from = height;
  values.emplace_hint(values.end(), height, crypto::Blake2b256(BytesOf(std::array{value(), hash})));
  if (height < kRememberedBlocks) return;
  const uint64_t settled = height - kRememberedBlocks;
  if (!IsLastOfItsKey(settled, schedule)) values.erase(settled);
  if (values.size() <= kRememberedBlocks + kMostKeys) return;
  // Forgets every other key.
  for (auto old = values.begin(); old->first < settled;) old = std::next(values.erase(old));
}

std::vector<KeyDigest> ProofDigest::ByKey(const monero::SeedSchedule& schedule) const {
  std::vector<KeyDigest> keys;
  for (const auto& [height, digest] : values) {
    if (!IsLastOfItsKey(height, schedule) && height != values.rbegin()->first) continue;
    keys.push_back({keys.empty() ? from : keys.back().to + 1, height, digest});
  }
  return keys;
}

}  // namespace rxhash::audit
