#include "client/tables/summary.h"

#include <algorithm>
#include <tuple>

namespace rxhash::tables {

std::string Tally::WorkInDecimal() const {
  std::string digits;
  for (crypto::WideUint<3> rest = work; digits.empty() || !rest.IsZero();) {
    const auto [quotient, digit] = crypto::Divide(rest, crypto::WideUint<1>{{10}});
    digits.insert(0, std::to_string(digit.words[0]));
    rest = quotient;
  }
  return digits;
}

// Work makes one end of a hash zero, and which end depends on the algorithm. So the two halves are folded together.
bool Summary::Remember(const Hash256& hash) {
  const auto words = LoadBytes<std::array<uint64_t, 4>>(hash.data());
  const std::pair folded(words[0] ^ words[2], words[1] ^ words[3]);
  return seen_[folded.second % seen_.size()].insert(folded).second;
}

bool Summary::Add(const std::string& group, const Judgement& judgement) {
  Tally& tally = groups_[group];
  ++tally.rows;
  switch (judgement.result.verdict()) {
    case v1::VERDICT_VALID:
      ++tally.valid;
      break;
    case v1::VERDICT_LOW_DIFFICULTY:
      ++tally.low_difficulty;
      return false;
    case v1::VERDICT_HASH_MISMATCH:
      ++tally.hash_mismatch;
      return false;
    default:
      ++tally.errors;
      return false;
  }
  bool is_new = true;
  for (const Hash256& hash : judgement.hashes) is_new &= Remember(hash);
  if (is_new) tally.work = crypto::Add(tally.work, crypto::Resize<3>(judgement.work)).value;
  if (!is_new) ++tally.repeated;
  return !is_new;
}

std::vector<std::pair<std::string, Tally>> Summary::WorstFirst() const {
  std::vector<std::pair<std::string, Tally>> groups(groups_.begin(), groups_.end());
  std::ranges::sort(groups, {}, [](const auto& group) {
    const Tally& tally = group.second;
    return std::tuple(-tally.offences(), -tally.errors, tally.valid, std::string_view(group.first));
  });
  return groups;
}

}  // namespace rxhash::tables
