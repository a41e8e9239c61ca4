// Chooses the proofs that --sample hashes: N draws in proportion to difficulty, and the newest blocks.
//
// A source must be unable to foresee or steer the draws. So they are made while the chain is read, under a seed that
// stays secret until the audit ends, and the drawn blocks are kept from that one reading. The source is never asked for
// a drawn block, so it can neither learn which they are nor give another block the second time.
//
// Each draw holds one block, and is independent of the others. When a block of difficulty d brings the work so far to
// W, it takes each draw's place with probability d / W. At the end, every block is then held with probability d / (all
// the work). To spare a random number for each block and draw, a draw that changes hands at the work W takes a u from
// (0, 1], and keeps its block until the work exceeds W / u. That has the same odds.
#pragma once

#include <memory>
#include <queue>

#include "client/audit/checks/blocks.h"

namespace rxhash::audit {

// These are all hashed, since a forgery is cheapest at the tip.
inline constexpr size_t kNewestBlocks = 100;

struct SampleOptions {
  uint64_t size = 0;            // The number of draws.
  std::string seed;             // Bytes. The same seed draws the same blocks of the same chain.
  bool seed_was_given = false;  // By the user, so that it may be no secret.
};

// A secret seed, from the system's randomness.
absl::StatusOr<std::string> NewSampleSeed();

// What has become of a sample.
struct SampleOutcome {
  SampleOptions options;
  std::vector<uint64_t> valid_heights;  // Of the blocks that were hashed and are good, in order.
  monero::Difficulty proven_work;       // The sum of their difficulties.
};

class Sample {
 public:
  explicit Sample(SampleOptions options);

  // Takes the RandomX blocks in order of height.
  void Add(Candidate block);

  // Takes back at most kRememberedBlocks below the highest block that was ever added.
  void DropFrom(uint64_t height);

  // The blocks to hash, each once, in order of height. Call it once, after the last block.
  std::vector<Candidate> Finish();

 private:
  using Work = crypto::WideUint<3>;
  using Expiry = std::pair<Work, uint64_t>;  // The work up to which a draw keeps its block, and the draw's number.

  void Offer(const Candidate& block);

  const SampleOptions options_;
  std::deque<Candidate> recent_;  // These are offered only when no reorganization can take them back.
  Work work_;                     // Of the blocks that were offered.
  std::vector<std::shared_ptr<const Candidate>> held_;  // By each draw.
  std::priority_queue<Expiry, std::vector<Expiry>, std::greater<>> expiries_;
};

}  // namespace rxhash::audit
