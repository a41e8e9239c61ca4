// Adds up verdicts by the value of one column, such as the miner.
//
// A valid share is credited the first time it comes, and is a repeat after that, whoever sends it. Its RandomX hash
// tells it from the others, so a share is the same in whatever form a file has it. To know repeats, the summary keeps
// 16 bytes of each hash. With the hash table's spare room that is 20 to 39 bytes for each share.
#pragma once

#include <array>
#include <map>

#include "absl/container/flat_hash_set.h"
#include "client/tables/judgement.h"

namespace rxhash::tables {

struct Tally {
  int64_t rows = 0;
  int64_t valid = 0;  // With the repeats.
  int64_t low_difficulty = 0;
  int64_t hash_mismatch = 0;
  int64_t errors = 0;
  int64_t repeated = 0;
  crypto::WideUint<3> work{};  // The difficulties of the valid rows that are no repeats.

  // An error says nothing of the miner, so it is not among them.
  int64_t offences() const { return low_difficulty + hash_mismatch + repeated; }
  std::string WorkInDecimal() const;
};

class Summary {
 public:
  // True if the row is a repeat.
  bool Add(const std::string& group, const Judgement& judgement);

  // By the most offences, then the most errors, then the fewest valid rows, then the name.
  std::vector<std::pair<std::string, Tally>> WorstFirst() const;

 private:
  // True if the hash is new.
  bool Remember(const Hash256& hash);

  std::map<std::string, Tally> groups_;
  // A table that grows needs its old and its new memory at once. Many small ones do that one at a time.
  std::array<absl::flat_hash_set<std::pair<uint64_t, uint64_t>>, 256> seen_;
};

}  // namespace rxhash::tables
