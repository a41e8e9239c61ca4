// The odds of a sample, on chains whose false blocks are known. Every seed is fixed.
#include "client/audit/checks/sample.h"

#include <gmock/gmock.h>

#include "client/audit/reports/figures.h"

namespace rxhash::audit {
namespace {

using Heights = std::vector<uint64_t>;
using DifficultyAt = std::function<monero::Difficulty(uint64_t height)>;

monero::Difficulty Flat(uint64_t /*height*/) { return {{1, 0}}; }

void AddBlocks(Sample& sample, uint64_t first, uint64_t end, const DifficultyAt& difficulty_at) {
  for (uint64_t height = first; height < end; ++height) {
    sample.Add({.header = {.height = height}, .difficulty = difficulty_at(height)});
  }
}

Heights HeightsOf(Sample& sample) {
  Heights heights;
  for (const Candidate& block : sample.Finish()) heights.push_back(block.header.height);
  return heights;
}

Heights Draw(uint64_t size, int seed, uint64_t block_count, const DifficultyAt& difficulty_at) {
  Sample sample({size, std::to_string(seed)});
  AddBlocks(sample, 0, block_count, difficulty_at);
  return HeightsOf(sample);
}

// Within four standard deviations.
void ExpectRate(int count, int trials, double rate) {
  EXPECT_NEAR(count, trials * rate, 4 * std::sqrt(trials * rate * (1 - rate))) << "for the rate " << rate;
}

TEST(Sample, CatchesAKnownPartOfFalseWorkAtTheStatedRate) {
  // A tenth of the work is false: in the oldest blocks, in one heavy block, or just below the newest hundred.
  const DifficultyAt one_heavy = [](uint64_t height) { return monero::Difficulty{{height == 50 ? 199U : 9U, 0}}; };
  const std::tuple<DifficultyAt, uint64_t, uint64_t> forgeries[] = {
      {Flat, 0, 20}, {one_heavy, 50, 51}, {Flat, 80, 100}};
  constexpr int kTrials = 400;
  constexpr int kDraws = 10;
  for (const auto& [difficulty_at, first, end] : forgeries) {
    int slipped = 0;
    for (int seed = 0; seed < kTrials; ++seed) {
      const Heights heights = Draw(kDraws, seed, 200, difficulty_at);
      slipped += *std::ranges::lower_bound(heights, first) >= end ? 1 : 0;
    }
    ExpectRate(slipped, kTrials, std::pow(0.9, kDraws));
  }
}

TEST(Sample, StatesThatRate) {
  EXPECT_EQ(
      SampleMeaning(300),
      "with 300 samples, a chain that lacks 3% of its RandomX work would slip through about once in 10,000 tries");
  EXPECT_THAT(SampleMeaning(10), ::testing::HasSubstr("lacks 60% of"));
  EXPECT_THAT(SampleMeaning(1), ::testing::HasSubstr("1 sample, a chain that lacks 99.99% of"));
  EXPECT_THAT(SampleMeaning(100'000), ::testing::HasSubstr("lacks 0.0092% of"));
}

TEST(Sample, FollowsDifficultyAndNotHeight) {
  // Four stretches of equal length, with difficulties past 64 bits, and then newest blocks that weigh nothing.
  constexpr uint64_t kStretch = 2500;
  constexpr uint64_t kWeights[] = {4, 1, 12, 3, 0};
  const auto difficulty_at = [&](uint64_t height) {
    return monero::Difficulty{{1, kWeights[height / kStretch] << 40}};
  };
  int counts[5] = {};
  for (int seed = 0; seed < 10; ++seed) {
    for (const uint64_t height : Draw(100, seed, 4 * kStretch + kNewestBlocks, difficulty_at)) {
      ++counts[height / kStretch];
    }
  }
  for (int i = 0; i < 4; ++i) ExpectRate(counts[i], 1000, static_cast<double>(kWeights[i]) / 20);
  EXPECT_EQ(counts[4], 10 * kNewestBlocks);
}

TEST(Sample, OnlyTheSameSeedRepeatsIt) {
  EXPECT_EQ(Draw(5, 1, 3000, Flat), Draw(5, 1, 3000, Flat));
  EXPECT_NE(Draw(5, 1, 3000, Flat), Draw(5, 2, 3000, Flat));
  EXPECT_NE(NewSampleSeed().value(), NewSampleSeed().value());
}

TEST(Sample, AShortChainIsHashedWhole) {
  EXPECT_EQ(Draw(300, 1, 3, Flat), (Heights{0, 1, 2}));
  EXPECT_EQ(Draw(300, 1, 0, Flat), Heights());
}

// Or a source could have heavy blocks take the draws, and then withdraw them.
TEST(Sample, BlocksThatWereTakenBackLeaveNoTrace) {
  Sample sample({20, "1"});
  AddBlocks(sample, 0, 2000, Flat);
  AddBlocks(sample, 2000, 2000 + kRememberedBlocks, [](uint64_t /*height*/) { return monero::Difficulty{{0, 1}}; });
  sample.DropFrom(2000);
  EXPECT_EQ(HeightsOf(sample), Draw(20, 1, 2000, Flat));
}

}  // namespace
}  // namespace rxhash::audit
