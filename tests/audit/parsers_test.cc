#include <gmock/gmock.h>

#include <random>

#include "tests/audit/parser_properties.h"
#include "tests/audit/scratch_folder.h"
#include "tests/audit/synthetic_chain.h"
#include "tests/support/vectors.h"

namespace rxhash::audit {
namespace {

using ::testing::HasSubstr;

// A status, a start height of 5, an array of numbers, and two blocks of which the first has a transaction.
std::string TwoBlockReply() {
  return absl::HexStringToBytes(
      "011101010101020101"
      "10"
      "06626c6f636b73"
      "8c"
      "08"
      "08"
      "05626c6f636b"
      "0a"
      "0c"
      "aabbcc"
      "03747873"
      "8c"
      "04"
      "04"
      "04626c6f62"
      "0a"
      "04"
      "ee"
      "04"
      "05626c6f636b"
      "0a"
      "0500"
      "dd"
      "07696e6469636573"
      "85"
      "04"
      "0100000000000000"
      "0c73746172745f686569676874"
      "05"
      "0500000000000000"
      "06737461747573"
      "0a"
      "08"
      "4f4b");
}

std::string HeaderReply(const std::string& difficulty) {
  return R"({"result":{"status":"OK","count":9,"blob":"00ff","headers":[{"height":7,"major_version":16,"hash":")" +
         std::string(64, 'a') + R"(","timestamp":5,"cumulative_difficulty":12,)" + difficulty + "}]}}";
}

Ledger LedgerOf(uint64_t block_count) {
  Ledger ledger{.rules = {.network = monero::FindNetwork("regtest"), .fixed_difficulty = monero::Difficulty{{1, 1}}}};
  test::ChainMaker maker({.mean_transaction_count = 0});
  while (ledger.tail.next_height() < block_count) {
    const monero::Header header = maker.Next().header;
    ledger.Add({.header = header, .difficulty = {{1, 0}}}, header.has_randomx_proof() ? &header.id : nullptr);
  }
  ledger.devices = {"cpu"};
  ledger.stretches = {{"export raw", 0}, {"node", 1}};
  return ledger;
}

// How many of `rounds` changed copies of `original` are accepted.
int AcceptedMutants(const std::string& original, int rounds, const std::function<bool(ByteSpan)>& check) {
  EXPECT_TRUE(check(AsBytes(original)));
  std::mt19937 random(1);
  int accepted = 0;
  while (rounds-- > 0) {
    std::string mutant = original;
    mutant[random() % mutant.size()] ^= static_cast<char>(1 + random() % 255);
    if (random() % 4 == 0) mutant.erase(random() % mutant.size(), 1 + random() % 8);
    accepted += static_cast<int>(check(AsBytes(mutant)));
  }
  return accepted;
}

TEST(PortableStorage, AsksForPrunedBlocks) {
  EXPECT_EQ(absl::BytesToHexString(BlocksRequest(5, 2)),
            "011101010101020101100c73746172745f686569676874050500000000000000"
            "0f6d61785f626c6f636b5f636f756e74050200000000000000057072756e650b010b6e6f5f6d696e65725f74780b01");
}

TEST(PortableStorage, GivesTheBlocksAndPassesOverTheRest) {
  const std::string bytes = TwoBlockReply();
  const auto reply = ParseBlocksReply(AsBytes(bytes), 10);
  ASSERT_TRUE(reply.ok()) << reply.status();
  EXPECT_EQ(reply->status, "OK");
  EXPECT_EQ(reply->start_height, 5);
  ASSERT_EQ(reply->blobs.size(), 2);
  EXPECT_EQ(test::ToHex(reply->blobs[0]), "aabbcc");
  EXPECT_EQ(test::ToHex(reply->blobs[1]), "dd");
  EXPECT_EQ(ParseBlocksReply(AsBytes(bytes), 1)->blobs.size(), 1);
  for (size_t size = 0; size < bytes.size(); ++size)
    EXPECT_FALSE(ParseBlocksReply(AsBytes(bytes).first(size), 10).ok());
}

TEST(PortableStorage, RefusesDeepNestingAndImpossibleCounts) {
  const std::string signature = TwoBlockReply().substr(0, 9);
  std::string nested = signature;
  for (int depth = 0; depth < 100'000; ++depth) nested += "\x04\x01x\x0c";
  EXPECT_THAT(ParseBlocksReply(AsBytes(nested), 1).status().ToString(), HasSubstr("nested too deeply"));
  const std::string endless = signature + "\x04\x01x\x8c" + std::string(8, '\xff');
  EXPECT_THAT(ParseBlocksReply(AsBytes(endless), 1).status().ToString(), HasSubstr("cut short"));
}

TEST(NodeReplies, PreferTheWideDifficulty) {
  const auto wide = ParseClaims(HeaderReply(R"("difficulty":1,"wide_difficulty":"0x10000000000000001")"), 7, 1);
  ASSERT_TRUE(wide.ok()) << wide.status();
  EXPECT_EQ(wide->front().difficulty, (monero::Difficulty{{1, 1}}));
  EXPECT_EQ(wide->front().cumulative_difficulty, (monero::Difficulty{{12, 0}}));
  EXPECT_FALSE(ParseClaims(HeaderReply(R"("difficulty":-1)"), 7, 1).ok());
  EXPECT_FALSE(ParseClaims(HeaderReply(R"("difficulty":1)"), 8, 1).ok());
  EXPECT_FALSE(ParseClaims(HeaderReply(R"("difficulty":1)"), 7, 2).ok());
}

TEST(NodeReplies, RefuseWhatWouldExhaustTheStackOrMemory) {
  const std::string nested = std::string(200'000, '[') + std::string(200'000, ']');
  EXPECT_THAT(ParseTipHeight(R"({"result":{"count":)" + nested + "}}").status().ToString(), HasSubstr("too deeply"));
  for (const char* part : {"{},", "0,"}) {
    std::string wide = "[";
    for (int i = 0; i < 300'000; ++i) wide += part;
    EXPECT_THAT(ParseTipHeight(wide).status().ToString(), HasSubstr("too many parts"));
  }
}

TEST(StateFile, KeepsTheWholeLedger) {
  Ledger ledger = LedgerOf(2100);
  ledger.rules.network = nullptr;
  ledger.reported_from = 3;
  ledger.misreport_count = 2;
  ledger.first_misreport = "a lie";
  ledger.seconds = 0.1;
  const auto parsed = ParseState(FormatState(ledger));
  ASSERT_TRUE(parsed.ok()) << parsed.status();
  EXPECT_EQ(parsed->tail.headers, ledger.tail.headers);
  EXPECT_EQ(parsed->tail.seeds, ledger.tail.seeds);
  EXPECT_EQ(parsed->digest.values, ledger.digest.values);
  EXPECT_EQ(parsed->profile.bins.back().margin_sum, ledger.profile.bins.back().margin_sum);
  EXPECT_EQ(parsed->randomx_work, (monero::Difficulty{{2099, 0}}));
  EXPECT_EQ(FormatState(*parsed), FormatState(ledger));
}

// Users keep these files from one release to the next.
TEST(StateFile, ReadsVersionOne) {
  std::stringstream text;
  text << std::ifstream(test::SourceDir() / "tests/data/audit_state_v1.json").rdbuf();
  const auto ledger = ParseState(text.str());
  ASSERT_TRUE(ledger.ok()) << ledger.status();
  EXPECT_EQ(ledger->rules.network->name, "regtest");
  EXPECT_EQ(ledger->randomx_count, 3);
  EXPECT_EQ(ledger->tail.cumulative_difficulty(), (monero::Difficulty{{4, 0}}));
  ASSERT_EQ(ledger->stretches.size(), 1);
  EXPECT_EQ(ledger->stretches[0].source, "");
}

TEST(StateFile, ReadsVersionTwo) {
  std::stringstream text;
  text << std::ifstream(test::SourceDir() / "tests/data/audit_state_v2.json").rdbuf();
  const auto ledger = ParseState(text.str());
  ASSERT_TRUE(ledger.ok()) << ledger.status();
  EXPECT_EQ(ledger->randomx_count, 3);
  EXPECT_EQ(ledger->digest.from, 1);
  EXPECT_EQ(ledger->digest.values.size(), 3);
  EXPECT_EQ(ledger->profile.bins.size(), 3);
}

// Release 0.2.0 wrote such states for what it took to be regtest.
TEST(StateFile, WithASourcesDifficultiesVouchesForNoNetwork) {
  Ledger ledger = LedgerOf(5);
  ledger.reported_from = 3;
  EXPECT_EQ(ParseState(FormatState(ledger))->rules.network, nullptr);
}

TEST(StateFile, NamesALaterVersion) {
  std::string text = FormatState(LedgerOf(2));
  text.replace(text.find(R"("version":2)"), 11, R"("version":3)");
  EXPECT_THAT(ParseState(text).status().ToString(), HasSubstr("it has version 3"));
}

TEST(Parsers, KeepTheirPropertiesOnChangedInput) {
  EXPECT_GT(AcceptedMutants(TwoBlockReply(), 5000, test::CheckBlocksReply), 100);
  EXPECT_GT(AcceptedMutants(HeaderReply(R"("difficulty":1)"), 2000, test::CheckJsonReply), 100);
  const std::string state = FormatState(LedgerOf(3));
  AcceptedMutants(state, 1000, [&](ByteSpan bytes) {
    const bool accepted = test::CheckState(bytes);
    if (accepted) {
      EXPECT_EQ(FormatState(*ParseState(AsText(bytes))), state);
    }
    return accepted;
  });

  const test::ScratchFolder folder;
  test::ChainMaker maker({.mean_transaction_count = 2});
  std::string file = test::ExportHeader(0, 9);
  for (int height = 0; height <= 9; ++height) file += test::ExportRecord(maker.Next());
  EXPECT_GT(AcceptedMutants(file, 1000, [&](ByteSpan bytes) { return test::CheckExport(bytes, folder.path / "raw"); }),
            100);
}

}  // namespace
}  // namespace rxhash::audit
