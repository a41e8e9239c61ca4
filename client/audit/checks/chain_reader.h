// Reads a source's blocks in order, holds them to the rules, and compares the source's claims with the result.
#pragma once

#include "client/audit/checks/ledger.h"
#include "client/audit/sources/source.h"

namespace rxhash::audit {

// A bad block, or none; or why a block could not be checked.
using Finding = absl::StatusOr<std::optional<BadBlock>>;

inline bool IsClear(const Finding& finding) { return finding.ok() && !*finding; }

// Returns from the enclosing function if a Finding is an error or a bad block.
#define RXHASH_RETURN_UNLESS_CLEAR(...)                                                          \
  do {                                                                                           \
    if (Finding rxhash_finding = (__VA_ARGS__); !IsClear(rxhash_finding)) return rxhash_finding; \
  } while (false)

inline bool IsBad(const Finding& finding) { return finding.ok() && *finding; }

// The error for a block that could not be checked.
absl::Status Unchecked(uint64_t height, absl::string_view cause);

// Finds the source's first blocks bad if they are not of `network`, and says what they look like instead. A null
// `network` takes any chain.
Finding RequireNetwork(Source& source, const monero::Network* network);

// What the rules need of the blocks below `height`, as the source has them. They must form a chain.
absl::StatusOr<monero::ChainTail> ReadTrustedTail(Source& source, uint64_t height,
                                                  const monero::SeedSchedule& schedule);

using TakeBlock = std::function<bool(Candidate)>;

// What becomes of a block that breaks a rule.
enum class Faults {
  kStop,    // It is the finding.
  kPassOn,  // It is a candidate with a fault, and the reading goes on as if the block had been what it should be.
};

// Gives `take` the blocks that follow the ledger's, up to the height `last` or until it returns false. Fails with
// OutOfRange if the source ends before that. It reads the ledger only before the first block.
//
// Only a ledger without a network gets the source's difficulties.
Finding ReadChain(Source& source, const Ledger& ledger, uint64_t last, const TakeBlock& take,
                  Faults faults = Faults::kStop);

}  // namespace rxhash::audit
