// What an audit has established so far. A state file holds exactly this.
//
// A block gets here in two steps. chain_reader.h holds it to every rule but that of its proof, which makes it a
// Candidate. proof_pool.h has a server hash it, and gives the results back in order of height. So a ledger always ends
// with its last good block. confirmation.h says when its blocks count, and reorganization.h when to take some back.
#pragma once

#include <set>

#include "engine/monero/header_chain.h"

namespace rxhash::audit {

// How many good blocks a reorganization can take back.
inline constexpr uint64_t kDeepestReorganization = 1000;

// A block that keeps every rule but, perhaps, that of its proof of work.
struct Candidate {
  monero::Header header;
  monero::Difficulty difficulty;
  Hash256 key{};
  std::vector<uint8_t> hashing_blob;
  std::string misreport;  // What the source says of it that is not so. Empty if nothing.
  std::optional<uint64_t> file_offset;
};

struct BadBlock {
  uint64_t height = 0;
  std::optional<Hash256> id;
  monero::Fault fault;
  std::optional<monero::Difficulty> difficulty;
  std::optional<Hash256> key;
  uint64_t seed_height = 0;  // Of the key.
  std::optional<uint64_t> file_offset;
};

// Running totals, from the first block of the audit.
struct Tally {
  uint64_t next_height = 0;
  uint64_t proof_count = 0;
  monero::Difficulty proven_work;  // The sum of the difficulties of those proofs.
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
  uint64_t proof_count = 0;
  monero::Difficulty proven_work;
  std::optional<uint64_t> reported_from;  // The first height whose difficulty is the source's word.
  uint64_t misreport_count = 0;
  std::string first_misreport;
  std::vector<Stretch> stretches;  // In order of height. The last is this run's, and may still be empty.
  std::set<std::string> devices;   // That computed the proofs.
  double seconds = 0;              // Of all the runs that made it.

  bool has_good_block() const { return tail.next_height() > from; }
  Tally tally() const { return {tail.next_height(), proof_count, proven_work}; }

  // Begins this run's stretch at the next height.
  void ReadOnFrom(const std::string& source) {
    std::erase_if(stretches, [this](const Stretch& stretch) { return stretch.from >= tail.next_height(); });
    stretches.push_back({source, tail.next_height()});
  }

  void Add(const Candidate& block) {
    tail.Push(block.header, rules.schedule, monero::kDifficultyDepth + kDeepestReorganization);
    if (block.header.has_randomx_proof()) {
      ++proof_count;
      proven_work = crypto::Add(proven_work, block.difficulty).value;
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
      --proof_count;
      const monero::Difficulty difficulty =
          crypto::Subtract(last.cumulative_difficulty, tail.cumulative_difficulty()).value;
      proven_work = crypto::Subtract(proven_work, difficulty).value;
    }
    if (reported_from >= height) reported_from.reset();
    if (!stretches.empty() && stretches.back().from > height) ReadOnFrom(std::string(stretches.back().source));
  }
};

}  // namespace rxhash::audit
