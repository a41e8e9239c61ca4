// The two things that the rules can make of a block: a candidate for the check of its proof, or a bad block.
#pragma once

#include <cmath>

#include "engine/monero/header_chain.h"

namespace rxhash::audit {

// How many good blocks a reorganization can take back.
inline constexpr uint64_t kDeepestReorganization = 1000;

// How many of the newest blocks a ledger remembers, so that the rules can go on after such a reorganization.
inline constexpr uint64_t kRememberedBlocks = kDeepestReorganization + monero::kDifficultyDepth;

struct BadBlock {
  uint64_t height = 0;
  std::optional<Hash256> id;
  monero::Fault fault;
  std::optional<monero::Difficulty> difficulty;
  std::optional<Hash256> key;
  uint64_t seed_height = 0;  // Of the key.
  std::optional<uint64_t> file_offset;
};

// A block that keeps every rule but, perhaps, that of its proof of work.
struct Candidate {
  monero::Header header;
  monero::Difficulty difficulty;
  Hash256 key{};
  std::vector<uint8_t> hashing_blob;
  std::string misreport;  // What the source says of it that is not so. Empty if nothing.
  std::optional<uint64_t> file_offset;
  std::optional<monero::Fault> fault;  // Only with Faults::kPassOn: it breaks a rule after all.

  bool needs_proof() const { return header.has_randomx_proof() && !fault; }

  BadBlock AsBad(monero::Fault why, const monero::Rules& rules) const {
    return {header.height, header.id, std::move(why), difficulty, key, rules.schedule.SeedHeight(header.height),
            file_offset};
  }
};

// What --keep-going has found.
struct BadBlockList {
  std::vector<uint64_t> heights;        // Of them all, in order.
  std::vector<BadBlock> first;          // The first hundred. A forged chain can have millions.
  std::optional<uint64_t> searched_to;  // The last height that the search reached.
  std::string stopped_by;               // Why it did not reach the end. Empty if it did.

  void Add(const BadBlock& bad) {
    heights.push_back(bad.height);
    if (first.size() < 100) first.push_back(bad);
  }
};

// For plots and percentages, never for a verdict.
inline double Roughly(const monero::Difficulty& work) {
  return std::ldexp(static_cast<double>(work.words[1]), 64) + static_cast<double>(work.words[0]);
}

}  // namespace rxhash::audit
