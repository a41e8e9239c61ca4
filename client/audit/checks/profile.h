// What the plots need of a chain of any length, in a few kilobytes: sums over equal ranges of height.
#pragma once

#include "client/audit/checks/blocks.h"

namespace rxhash::audit {

// Only means are taken from it, so the few blocks that a reorganization replaced are left in.
struct Profile {
  static constexpr size_t kMostBins = 256;

  struct Bin {
    double block_count = 0;
    double difficulty_sum = 0;
    double hash_count = 0;
    double margin_sum = 0;
  };

  uint64_t bin_width = 1;  // In blocks. It doubles when the bins run out.
  std::vector<Bin> bins;

  // An `offset` is a height less the audit's first.
  void AddBlock(uint64_t offset, const monero::Difficulty& difficulty) {
    Bin& bin = BinAt(offset);
    ++bin.block_count;
    bin.difficulty_sum += Roughly(difficulty);
  }

  // A valid hash's margin is how far it lies below its target, as a part of the target. Chance spreads it evenly from 0
  // to 1.
  void AddHash(uint64_t offset, const monero::Difficulty& difficulty, const Hash256& hash) {
    const auto product = crypto::Multiply(LoadBytes<crypto::WideUint<4>>(hash.data()), difficulty);
    Bin& bin = BinAt(offset);
    ++bin.hash_count;
    bin.margin_sum += 1 - std::ldexp(static_cast<double>(product.words[3]), -64);
  }

  Bin& BinAt(uint64_t offset) {
    for (; offset / bin_width >= kMostBins; bin_width *= 2) {
      std::vector<Bin> wider((bins.size() + 1) / 2);
      for (size_t i = 0; i < bins.size(); ++i) {
        wider[i / 2].block_count += bins[i].block_count;
        wider[i / 2].difficulty_sum += bins[i].difficulty_sum;
        wider[i / 2].hash_count += bins[i].hash_count;
        wider[i / 2].margin_sum += bins[i].margin_sum;
      }
      bins = std::move(wider);
    }
    bins.resize(std::max<size_t>(bins.size(), offset / bin_width + 1));
    return bins[offset / bin_width];
  }
};

}  // namespace rxhash::audit
