// What an audit has established so far. A state file holds exactly this.
//
// A block gets here in two steps. chain_reader.h holds it to every rule but that of its proof, which makes it a
// Candidate. prover.h has a server hash it, and gives the results back in order of height. So a ledger always ends
// with its last good block. confirmation.h says when its blocks count, and reorganization.h when to take some back.
//
// With --sample the ledger takes the candidates as they are, and sample.h chooses a few of them to be hashed at the
// end.
#pragma once

#include <set>

#include "client/audit/checks/profile.h"
#include "client/audit/checks/proof_digest.h"

namespace rxhash::audit {

// Running totals, from the first block of the audit.
struct Tally {
  uint64_t next_height = 0;
  uint64_t randomx_count = 0;
  monero::Difficulty randomx_work;  // The sum of the difficulties of those blocks.
};

// A source, and the first height that came from it. Its stretch ends where the next one begins.
struct Stretch {
  std::string source;  // Empty if the state file did not record it.
  uint64_t from = 0;
};

struct Ledger {
  monero::Rules rules;
  uint64_t from = 0;       // The first height that is checked.
  monero::ChainTail tail;  // Ends with the last good block. What it holds below `from` was taken on trust.
  uint64_t randomx_count = 0;
  monero::Difficulty randomx_work;
  std::optional<uint64_t> reported_from;  // The first height whose difficulty is the source's word.
  uint64_t misreport_count = 0;
  std::string first_misreport;
  std::vector<Stretch> stretches;  // In order of height. The last is this run's, and may still be empty.
  ProofDigest digest;
  Profile profile;
  std::set<std::string> devices;  // That computed the proofs.
  double seconds = 0;             // Of all the runs that made it.

  bool has_good_block() const { return tail.next_height() > from; }
  Tally tally() const { return {tail.next_height(), randomx_count, randomx_work}; }

  // Begins this run's stretch at the next height.
  void ReadOnFrom(const std::string& source) {
    std::erase_if(stretches, [this](const Stretch& stretch) { return stretch.from >= tail.next_height(); });
    stretches.push_back({source, tail.next_height()});
  }

  // `hash` is null if the block was not hashed.
  void Add(const Candidate& block, const Hash256* hash = nullptr) {
    tail.Push(block.header, rules.schedule, kRememberedBlocks);
    profile.AddBlock(block.header.height - from, block.difficulty);
    if (hash != nullptr) {
      digest.Add(block.header.height, *hash, rules.schedule);
      profile.AddHash(block.header.height - from, block.difficulty, *hash);
    }
    if (block.header.has_randomx_proof()) {
      ++randomx_count;
      randomx_work = crypto::Add(randomx_work, block.difficulty).value;
    }
    if (rules.network == nullptr && !reported_from) reported_from = block.header.height;
    if (!block.misreport.empty() && misreport_count++ == 0) first_misreport = block.misreport;
  }

  // Takes back the blocks from `height` on. It is at least `from`, and the tail supports it.
  void DropFrom(uint64_t height) {
    while (tail.next_height() > height) {
      const monero::Header last = tail.headers.back();
      tail.Pop();
      if (!last.has_randomx_proof()) continue;
      --randomx_count;
      const monero::Difficulty difficulty =
          crypto::Subtract(last.cumulative_difficulty, tail.cumulative_difficulty()).value;
      randomx_work = crypto::Subtract(randomx_work, difficulty).value;
    }
    digest.DropFrom(height);
    if (reported_from >= height) reported_from.reset();
    if (!stretches.empty() && stretches.back().from > height) ReadOnFrom(std::string(stretches.back().source));
  }
};

}  // namespace rxhash::audit
