#include "engine/monero/block.h"

#include <gmock/gmock.h>

#include <random>

#include "engine/monero/keccak.h"
#include "engine/monero/seed.h"
#include "engine/monero/target.h"
#include "tests/support/vectors.h"

namespace rxhash::monero {
namespace {

using test::Bytes;
using test::FromHex;
using test::ToHex;
using ::testing::HasSubstr;

// Monero's mainnet block 2751210, which has two transactions.
Bytes RealBlock() {
  return FromHex(
      "1010d8faa89b06f8a36d0dbe4d27d2f52160000563896048d71067c31e99a3869bf9b7142227bb5328010b02a6f6a70101ffeaf5a70101"
      "a08bc8b3bb11036d6713f5aa552a1aaf33baed7591f795b86daf339e51029a9062dfe09f0f909b312b0124d6023d591c4d434000e5e31c"
      "6db718a1e96e865939930e90a7042a1cd4cbd202083786a78452fdfc000002a89e380a44d8dfc64b551baa171447a0f9c9262255be6e8f"
      "8ef10896e36e2bf90c4d343e416e394ad9cc10b7d2df7b2f39370a554730f75dfcb04944bd62c299");
}

// RealBlock with `count` bytes at `offset` replaced.
Bytes Spliced(size_t offset, size_t count, std::string_view hex) {
  return FromHex(ToHex(RealBlock()).replace(2 * offset, 2 * count, hex));
}

void ExpectRowsParse(std::string_view file) {
  size_t checked = 0;
  for (const test::Row& row : test::PublicTable(file)) {
    if (row.at("block_blob") == "-") continue;
    SCOPED_TRACE(row.at("network") + " " + row.at("height"));
    const auto block = ParseBlock(FromHex(row.at("block_blob")));
    ASSERT_TRUE(block.ok()) << block.status();
    EXPECT_EQ(ToHex(block->hashing_blob), row.at("hashing_blob"));
    EXPECT_EQ(ToHex(block->id), row.at("block_id"));
    EXPECT_EQ(std::to_string(block->height), row.at("height"));
    EXPECT_EQ(std::to_string(block->major_version), row.at("major_version"));
    ++checked;
  }
  EXPECT_GT(checked, 30);
}

TEST(Block, GivesTheFieldsOfARealBlock) {
  const auto block = ParseBlock(RealBlock());
  ASSERT_TRUE(block.ok()) << block.status();
  EXPECT_EQ(block->height, 2751210);
  EXPECT_EQ(block->nonce_offset, 39);
  EXPECT_EQ(block->hashing_blob.size(), 76);
  EXPECT_EQ(ToHex(block->previous_id), "f8a36d0dbe4d27d2f52160000563896048d71067c31e99a3869bf9b7142227bb");
  EXPECT_EQ(ToHex(block->id), "86d421322b700166dde2d7eba1cc8600925ef640abf6c0a2cc8ce0d6dd90abfd");
}

TEST(Block, GivesThePublishedIdsOfEveryEra) {
  RXHASH_REQUIRE_PUBLIC_DATA();
  ExpectRowsParse("block_ids.tsv");
}

TEST(Block, GivesTheHashingBlobsOfRealProofs) {
  RXHASH_REQUIRE_PUBLIC_DATA();
  ExpectRowsParse("mainnet_blocks.tsv");
}

TEST(Block, NonceMovesWithTheTimestampsLength) {
  EXPECT_EQ(ParseBlock(Spliced(2, 5, "00"))->nonce_offset, 35);
  EXPECT_EQ(ParseBlock(Spliced(2, 5, "ffffffffffffffffff01"))->nonce_offset, 44);
}

TEST(Block, HeightAloneEarnsNoSpecialId) {
  const auto block = ParseBlock(Spliced(50, 4, "f4ae0c"));
  ASSERT_EQ(block->height, 202612);
  EXPECT_NE(ToHex(block->id), "bbd604d2ba11ba27935e006ed39c9bfdd99b76bf4a50654bc1e1e61217962698");
}

TEST(Block, NamesWhatIsMalformed) {
  const size_t size = RealBlock().size();
  const std::pair<Bytes, const char*> cases[] = {
      {Spliced(0, 1, "00"), "major version is not 1 to 255"},
      {Spliced(0, 1, "9000"), "major version is padded"},
      {Spliced(1, 1, "8002"), "minor version exceeds"},
      {Spliced(2, 5, "ffffffffffffffffff02"), "timestamp exceeds 64 bits"},
      {Spliced(43, 1, "03"), "version is not Monero's"},
      {Spliced(48, 1, "02"), "input count is not Monero's"},
      {Spliced(49, 1, "02"), "input's type is not Monero's"},
      {Spliced(54, 1, "ffffffffffffffff7f"), "output's type is not Monero's"},
      {Spliced(95, 1, "ffffffffffffffffff01"), "extra field is cut short"},
      {Spliced(size - 66, 1, "05"), "RingCT type is not 0"},
      {Spliced(size - 65, 1, "ffffffffffffffffff01"), "transactions is cut short"},
      {Spliced(size, 0, "00"), "stray bytes"},
  };
  for (const auto& [blob, cause] : cases) {
    const absl::Status status = ParseBlock(blob).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << cause;
    EXPECT_THAT(status.ToString(), HasSubstr(cause));
  }
}

TEST(Block, RefusesEveryTruncation) {
  const Bytes blob = RealBlock();
  for (size_t size = 0; size < blob.size(); ++size) {
    EXPECT_TRUE(absl::IsInvalidArgument(ParseBlock(ByteSpan(blob).first(size)).status())) << size;
  }
}

TEST(Block, AnyChangeIsRefusedOrChangesTheId) {
  const Bytes original = RealBlock();
  const Hash256 original_id = ParseBlock(original)->id;
  std::mt19937 random(1);
  size_t accepted = 0;
  for (int round = 0; round < 20000; ++round) {
    Bytes blob = original;
    for (uint32_t edits = 1 + random() % 3; edits > 0; --edits) {
      const auto at = blob.begin() + random() % blob.size();
      const uint32_t kind = random() % 4;
      if (kind == 0) blob.erase(at);
      if (kind == 1) blob.insert(at, random());
      if (kind >= 2) *at = random();
    }
    const auto block = ParseBlock(blob);
    if (!block.ok() || blob == original) continue;
    ++accepted;
    ASSERT_NE(block->id, original_id) << ToHex(blob);
    ASSERT_TRUE(std::equal(blob.data(), blob.data() + block->nonce_offset + 4, block->hashing_blob.data()));
  }
  EXPECT_GT(accepted, 1000);
}

TEST(Block, OnlyRandomXVersionsHaveAnAlgorithm) {
  for (const uint64_t version : {12, 16}) EXPECT_EQ(AlgorithmForVersion(version).value()->name, "rx/0");
  EXPECT_THAT(AlgorithmForVersion(11).status().ToString(), HasSubstr("before RandomX"));
  for (const uint64_t version : {1, 11, 17}) EXPECT_TRUE(absl::IsUnimplemented(AlgorithmForVersion(version).status()));
  EXPECT_TRUE(absl::IsUnimplemented(ParseBlock(Spliced(0, 1, "11")).status()));
}

// RealBlock's header and miner transaction, which has one output, with RingCT data of a type from 1 to 6.
Bytes WithRingCt(uint8_t major_version, int type) {
  const auto filler = [](size_t bytes) { return std::string(2 * bytes, 'a'); };
  const std::string vectors = "06" + filler(6 * 32) + "06" + filler(6 * 32);
  const std::string bulletproof = filler(6 * 32) + vectors + filler(3 * 32);
  const std::string after_fee[] = {filler(64 + 32) + filler(6176) + filler(96),
                                   filler(32 + 64 + 32) + filler(6176) + filler(96),
                                   filler(64 + 32) + "01000000" + bulletproof + filler(96 + 32),
                                   filler(8 + 32) + "01" + bulletproof + filler(96 + 32),
                                   filler(8 + 32) + "01" + bulletproof + filler(96 + 32),
                                   filler(8 + 32) + "01" + filler(6 * 32) + vectors + filler(96 + 32)};
  Bytes blob = Spliced(RealBlock().size() - 66, 66, "0" + std::to_string(type) + "8101" + after_fee[type - 1] + "00");
  blob[0] = major_version;
  return blob;
}

TEST(Block, AMinerTransactionMayHaveRingCtDataBeforeVersionTwelve) {
  // As monerod 0.18.0.0 computes them.
  const char* const ids[] = {"f8d3c44fbf2c81225bff2fa016cae75d96c7d19e1dc4fcd9c07aa4ed868eeaf1",
                             "9a87a2ed79880d20fbd860f8a1d46b2b112cd851f08f9b9fb9ca2272ea539ac2",
                             "5c4e2224bef1f9968e21ceb656e6a58485c19a43155b78204094e4add530b56c",
                             "3deed6478bef8cea3d42c71f9c015ad16483e5db272c4d69644330e0bc60922e",
                             "53ff3139af4f62dfec08a40e624bab26ea0206369883ef9fa3b65f64b7663ec3",
                             "1fe7cc1a341b99ef74d84d0f3804a0c7333ce35ff4d376c51ab159e32baed8d4"};
  for (int type = 1; type <= 6; ++type) {
    const Bytes blob = WithRingCt(11, type);
    const auto block = ParseBlock(blob);
    ASSERT_TRUE(block.ok()) << type << ": " << block.status();
    EXPECT_EQ(ToHex(block->id), ids[type - 1]);
    EXPECT_THAT(ParseBlock(WithRingCt(12, type)).status().ToString(), HasSubstr("RingCT type is not 0"));
    for (size_t size = 0; size < blob.size(); size += 7) EXPECT_FALSE(ParseBlock(ByteSpan(blob).first(size)).ok());
  }
  Bytes unknown = Spliced(RealBlock().size() - 66, 1, "07");
  unknown[0] = 11;
  EXPECT_THAT(ParseBlock(unknown).status().ToString(), HasSubstr("RingCT type is unknown"));
}

TEST(Block, AHashingBlobShowsWhereItsNonceIs) {
  for (const Bytes& blob : {RealBlock(), Spliced(2, 5, "00")}) {
    EXPECT_EQ(NonceOffsetIn(ParseBlock(blob)->hashing_blob), ParseBlock(blob)->nonce_offset);
    EXPECT_EQ(NonceOffsetIn(blob), std::nullopt);
  }
}

// Monero's rule as Monero states it.
bool MeetsDifficulty(const Hash256& hash, const Difficulty& difficulty) {
  const auto product = crypto::Multiply(LoadBytes<crypto::WideUint<4>>(hash.data()), difficulty);
  return (product.words[4] | product.words[5]) == 0;
}

TEST(Target, IsMetByTheSameValuesAsItsDifficulty) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 2000; ++round) {
    const Difficulty difficulty = crypto::ShiftRight(Difficulty{{random(), random()}}, random() % 128);
    const auto edge = crypto::Divide(crypto::WideUint<4>::Max(), difficulty).quotient;
    for (const auto& value : {edge, crypto::Add(edge, {{1}}).value}) {
      const auto bytes = LoadBytes<Hash256>(&value);
      ASSERT_EQ(Target(difficulty).IsMetBy(bytes), MeetsDifficulty(bytes, difficulty));
    }
  }
  const Target target = Target::FromBigEndian({0, 1});
  Hash256 value{};
  value[30] = 1;
  EXPECT_TRUE(target.IsMetBy(value));
  value[0] = 1;
  EXPECT_FALSE(target.IsMetBy(value));
}

TEST(Keccak, PairsAgreeWithSingleHashes) {
  std::vector<Hash256> nodes;
  for (size_t pair_count = 0; pair_count <= 9; ++pair_count) {
    while (nodes.size() < 2 * pair_count) nodes.push_back(Keccak({BytesOf(nodes.size())}));
    std::vector<Hash256> hashed = nodes;
    KeccakPairs(hashed);
    for (size_t i = 0; i < pair_count; ++i) EXPECT_EQ(hashed[i], Keccak({nodes[2 * i], nodes[2 * i + 1]}));
  }
}

TEST(SeedSchedule, FollowsMonero) {
  const SeedSchedule mainnet;
  const std::pair<uint64_t, uint64_t> cases[] = {{0, 0},       {64, 0},      {2112, 0},         {2113, 2048},
                                                 {4160, 2048}, {4161, 4096}, {3000000, 2998272}};
  for (const auto& [height, seed] : cases) EXPECT_EQ(mainnet.SeedHeight(height), seed) << height;
  EXPECT_EQ(mainnet.NextSeedHeight(2048), 0);
  EXPECT_EQ(mainnet.NextSeedHeight(2049), 2048);

  const SeedSchedule short_epochs{.epoch_blocks = 8, .lag = 4};
  EXPECT_EQ(short_epochs.SeedHeight(12), 0);
  EXPECT_EQ(short_epochs.SeedHeight(13), 8);
}

}  // namespace
}  // namespace rxhash::monero
