#include "engine/monero/header_chain.h"

#include <gmock/gmock.h>

#include <fstream>
#include <random>

#include "tests/support/vectors.h"

namespace rxhash::monero {
namespace {

constexpr uint64_t kNow = 2'000'000'000;

Difficulty Small(uint64_t value) { return {{value, 0}}; }

const Network& Named(std::string_view name) { return *FindNetwork(name); }

// A tail that ends below `height`, with a block every `seconds` at the same difficulty.
ChainTail SteadyTail(const Network& network, uint64_t height, uint64_t seconds, uint64_t difficulty) {
  ChainTail tail;
  for (uint64_t h = height - std::min(height, kDifficultyDepth); h < height; ++h) {
    tail.headers.push_back({h, {}, network.VersionAt(h), h * seconds, Small((h + 1) * difficulty)});
  }
  tail.seeds[SeedSchedule().SeedHeight(height)] = {};
  return tail;
}

// A block that keeps every rule.
Block NextBlock(const HeaderChain& chain, const Network& network, uint64_t timestamp) {
  const Header& parent = chain.tail().headers.back();
  Block block{.major_version = network.VersionAt(parent.height + 1),
              .minor_version = network.VersionAt(parent.height + 1),
              .timestamp = timestamp,
              .miner_transaction_version = 2,
              .unlock_time = parent.height + 61,
              .height = parent.height + 1,
              .previous_id = parent.id};
  StoreBytes(block.id.data(), block.height);
  return block;
}

std::string ReasonFor(const HeaderChain& chain, const Block& block) {
  return chain.Check(block, kNow).value_or(Fault{"none"}).reason;
}

// The rule as it is usually stated, sorting anew for each block.
uint64_t PlainDifficulty(const std::vector<uint64_t>& timestamps, const std::vector<uint64_t>& cumulative) {
  const size_t first = timestamps.size() > 736 ? timestamps.size() - 735 : 1;
  const size_t count = std::min<size_t>(timestamps.size() - first, 720);
  if (count < 2) return 1;
  std::vector<uint64_t> sorted(timestamps.begin() + first, timestamps.begin() + first + count);
  std::ranges::sort(sorted);
  const size_t a = count <= 600 ? 0 : (count - 599) / 2;
  const size_t b = count <= 600 ? count - 1 : a + 599;
  const uint64_t seconds = std::max<uint64_t>(sorted[b] - sorted[a], 1);
  return ((cumulative[first + b] - cumulative[first + a]) * 120 + seconds - 1) / seconds;
}

TEST(HeaderChain, ReproducesARunOfMainnetsDifficulties) {
  RXHASH_REQUIRE_PUBLIC_DATA();
  const Network& mainnet = Named("mainnet");
  ChainTail tail;
  std::optional<HeaderChain> chain;
  size_t checked = 0;
  std::ifstream rows(test::PublicDataPath("difficulty_run.tsv"));  // Its column names are in a comment.
  for (std::string row; std::getline(rows, row);) {
    Header header{.major_version = 16};
    if (!(std::istringstream(row) >> header.height >> header.timestamp >> header.cumulative_difficulty.words[0]))
      continue;
    if (tail.headers.size() < kDifficultyDepth) {
      tail.headers.push_back(header);
      continue;
    }
    if (!chain) chain.emplace(Rules{&mainnet}, tail);
    const Block block = NextBlock(*chain, mainnet, header.timestamp);
    ASSERT_EQ(ReasonFor(*chain, block), "none") << header.height;
    ASSERT_EQ(chain->Append(block, *chain->NextDifficulty())->cumulative_difficulty, header.cumulative_difficulty);
    ++checked;
  }
  EXPECT_EQ(checked, 1265);
}

TEST(HeaderChain, RealBlocksOfEveryEraKeepTheirNetworksRules) {
  RXHASH_REQUIRE_PUBLIC_DATA();
  size_t checked = 0;
  for (const char* file : {"block_ids.tsv", "mainnet_blocks.tsv"}) {
    for (const test::Row& row : test::PublicTable(file)) {
      const Network* network = FindNetwork(row.at("network"));
      if (network == nullptr || row.at("block_blob") == "-") continue;
      const Block block = ParseBlock(test::FromHex(row.at("block_blob"))).value();
      ChainTail tail = SteadyTail(*network, block.height, 0, 1);
      if (block.height > 0) tail.headers.back().id = block.previous_id;
      EXPECT_EQ(ReasonFor(HeaderChain({network}, tail), block), "none") << network->name << " " << block.height;
      ++checked;
    }
  }
  EXPECT_GT(checked, 30);
}

TEST(HeaderChain, AgreesWithThePlainRuleOnDisorderedTimestamps) {
  const Network& regtest = Named("regtest");
  HeaderChain chain({&regtest}, SteadyTail(regtest, 1, 0, 1));
  std::vector<uint64_t> timestamps = {0};
  std::vector<uint64_t> cumulative = {1};
  std::mt19937 random(1);
  for (uint64_t height = 1; height < 2200; ++height) {
    const uint64_t difficulty = PlainDifficulty(timestamps, cumulative);
    ASSERT_EQ(chain.NextDifficulty(), Small(difficulty)) << height;
    ASSERT_EQ(LoadBytes<uint64_t>(chain.NextKey()->data()), height <= 2112 ? 0 : 2048);
    timestamps.push_back(100 * (height + random() % 20));
    cumulative.push_back(cumulative.back() + difficulty);
    ASSERT_TRUE(chain.Append(NextBlock(chain, regtest, timestamps.back()), Small(difficulty)).ok());
  }
}

TEST(HeaderChain, TheTargetDoublesWithVersionTwo) {
  const Network& mainnet = Named("mainnet");
  EXPECT_EQ(HeaderChain({&mainnet}, SteadyTail(mainnet, 1009826, 60, 1000)).NextDifficulty(), Small(1000));
  EXPECT_EQ(HeaderChain({&mainnet}, SteadyTail(mainnet, 1009827, 60, 1000)).NextDifficulty(), Small(2000));
}

TEST(HeaderChain, ADifficultyHas128BitsAndNoMore) {
  const Network& regtest = Named("regtest");
  ChainTail tail = SteadyTail(regtest, 3, 60, 1);
  tail.headers.back().cumulative_difficulty = {{2, uint64_t{1} << 62}};
  EXPECT_EQ(HeaderChain({&regtest}, tail).NextDifficulty(), (Difficulty{{0, uint64_t{1} << 63}}));
  tail.headers.back().cumulative_difficulty = {{2, uint64_t{1} << 63}};
  HeaderChain chain({&regtest}, tail);
  EXPECT_EQ(chain.NextDifficulty(), std::nullopt);
  EXPECT_FALSE(chain.Append(NextBlock(chain, regtest, 0), Difficulty::Max()).ok());
}

TEST(HeaderChain, AFixedDifficultySparesGenesis) {
  const Rules rules{.network = FindNetwork("regtest"), .fixed_difficulty = Small(20)};
  EXPECT_EQ(HeaderChain(rules, {}).NextDifficulty(), Small(1));
  EXPECT_EQ(HeaderChain(rules, SteadyTail(*rules.network, 1, 0, 1)).NextDifficulty(), Small(20));
}

TEST(HeaderChain, NamesTheRuleThatABlockBreaks) {
  const Network& mainnet = Named("mainnet");
  constexpr uint64_t kFirstRandomX = 1978433;
  constexpr uint64_t kMedian = (kFirstRandomX - 31) * 121 + 60;
  const HeaderChain chain({&mainnet}, SteadyTail(mainnet, kFirstRandomX, 121, 1));
  const std::pair<std::function<void(Block&)>, const char*> cases[] = {
      {[](Block& block) { block.minor_version = 200; }, "none"},
      {[](Block& block) { block.timestamp = kNow + 7200; }, "none"},
      {[](Block& block) { block.timestamp = kNow + 7201; }, "wrong_timestamp"},
      {[](Block& block) { block.timestamp = kMedian - 1; }, "wrong_timestamp"},
      {[](Block& block) { block.major_version = 11; }, "wrong_version"},
      {[](Block& block) { block.major_version = block.minor_version = 13; }, "wrong_version"},
      {[](Block& block) { block.minor_version = 11; }, "wrong_version"},
      {[](Block& block) { block.miner_transaction_version = 1; }, "wrong_version"},
      {[](Block& block) { ++block.height; }, "wrong_height"},
      {[](Block& block) { ++block.unlock_time; }, "wrong_height"},
      {[](Block& block) { block.previous_id[31] ^= 1; }, "broken_link"},
  };
  for (const auto& [change, reason] : cases) {
    Block block = NextBlock(chain, mainnet, kMedian);
    change(block);
    EXPECT_EQ(ReasonFor(chain, block), reason);
  }
}

TEST(HeaderChain, TheMedianAppliesFromHeightSixty) {
  const Network& regtest = Named("regtest");
  for (const auto& [height, reason] : {std::pair(59, "none"), std::pair(60, "wrong_timestamp")}) {
    const HeaderChain chain({&regtest}, SteadyTail(regtest, height, 120, 1));
    EXPECT_EQ(ReasonFor(chain, NextBlock(chain, regtest, 0)), reason);
  }
}

TEST(HeaderChain, ACheckpointHoldsBothTheIdAndTheWork) {
  const Network& mainnet = Named("mainnet");
  HeaderChain chain({&mainnet}, SteadyTail(mainnet, 10, 60, 1));
  Block block = NextBlock(chain, mainnet, 0);
  EXPECT_EQ(ReasonFor(chain, block), "wrong_checkpoint");
  block.id = *ParseId("c0e3b387e47042f72d8ccdca88071ff96bff1ac7cde09ae113dbb7ad3fe92381");
  EXPECT_EQ(ReasonFor(chain, block), "none");
  EXPECT_THAT(chain.Append(block, Small(1)).status().ToString(), ::testing::HasSubstr("checkpoint's is 174452"));
  EXPECT_TRUE(chain.Append(block, Small(0x2a974 - 10)).ok());
}

TEST(Network, IsRecognizedFromItsFirstTwoBlocks) {
  for (const char* name : {"mainnet", "testnet", "stagenet", "regtest"}) {
    const Network& network = Named(name);
    EXPECT_EQ(ResembledNetwork(*ParseId(network.genesis_id), network.VersionAt(1)), &network);
    EXPECT_EQ(network.VersionAt(0), 1);
    EXPECT_GE(network.VersionAt(network.FirstRandomXHeight()), kFirstRandomXVersion);
    EXPECT_LT(network.VersionAt(network.FirstRandomXHeight() - 1), kFirstRandomXVersion);
    EXPECT_EQ(network.VersionAt(4'000'000), kLastKnownVersion);
    EXPECT_TRUE(std::ranges::is_sorted(network.fork_heights));
    EXPECT_TRUE(std::ranges::is_sorted(network.checkpoints, {}, &Checkpoint::height));
  }
  EXPECT_EQ(ResembledNetwork({}, 1), nullptr);
  EXPECT_EQ(ResembledNetwork(*ParseId(Named("regtest").genesis_id), 14), nullptr);
}

}  // namespace
}  // namespace rxhash::monero
