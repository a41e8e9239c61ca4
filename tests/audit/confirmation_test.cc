// Whole audits of a small public network, which has Monero's shape: RandomX begins between two checkpoints.
#include "client/audit/checks/confirmation.h"

#include <gmock/gmock.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "client/audit/audit.h"
#include "tests/audit/scratch_folder.h"
#include "tests/audit/synthetic_chain.h"
#include "tests/support/server_process.h"

namespace rxhash::audit {
namespace {

using ::testing::HasSubstr;

struct Outcome final : AuditEvents {
  void OnNotice(const std::string& /*message*/) override {}
  absl::Status OnGoodBlock(const monero::Header& /*header*/, const Hash256* hash) override {
    valid_count += hash != nullptr ? 1 : 0;
    return absl::OkStatus();
  }
  void OnProgress(const Headway& /*headway*/) override {}
  absl::Status OnBadBlock(const BadBlock& /*bad*/) override { return absl::OkStatus(); }
  absl::Status OnReport(const Report& /*report*/) override {
    ++checked_count;
    return absl::OkStatus();
  }
  void OnEnd(const Report& report, const Ending& ending) override {
    last_line = nlohmann::json::parse(FormatJson(report, ending));
  }

  int valid_count = 0;
  int checked_count = 0;
  nlohmann::json last_line;
};

class Confirmation : public ::testing::Test {
 protected:
  static void SetUpTestSuite() {
    server = test::ServerProcess::Start({"--self-test=false", "--backend=cpu", "--mode=light"}).value();
  }
  static void TearDownTestSuite() { server.reset(); }

  Confirmation() {
    const std::vector<test::MadeBlock> blocks = Chain(18);
    for (const uint64_t height : {5, 14, 16}) {
      const monero::Header& header = blocks[height].header;
      checkpoints_.push_back(
          {height, ids_.emplace_back(monero::FormatId(header.id)), header.cumulative_difficulty.words[0]});
    }
    network_.checkpoints = checkpoints_;
  }

  std::vector<test::MadeBlock> Chain(uint64_t tip, uint64_t fork_height = 0) const {
    test::ChainMaker maker({.fork_height = fork_height, .network = &network_});
    std::vector<test::MadeBlock> blocks(tip + 1);
    for (test::MadeBlock& block : blocks) block = maker.Next();
    return blocks;
  }

  // Under the small network's rules, unless the options have no network.
  Outcome Audit(const std::vector<test::MadeBlock>& blocks, Options options = {}) const {
    options.export_file = folder_.path / "raw";
    if (options.rules.network != nullptr) options.rules.network = &network_;
    std::string bytes = test::ExportHeader(0, blocks.size() - 1);
    for (const test::MadeBlock& block : blocks) bytes += test::ExportRecord(block);
    std::ofstream(options.export_file, std::ios::binary) << bytes;
    client::CallGroup calls({});
    Outcome outcome;
    RunAudit(options, {client::Client::Connect({.servers = {server->address()}}).value()}, calls, outcome);
    return outcome;
  }

  static void ExpectNothingCounts(const Outcome& outcome, const std::string& result, const std::string& cause) {
    EXPECT_EQ(outcome.last_line.at("result"), result);
    EXPECT_THAT(outcome.last_line.value("cause", ""), HasSubstr(cause));
    EXPECT_FALSE(outcome.last_line.contains("last_good_height"));
    EXPECT_EQ(outcome.checked_count, 0);
  }

  static inline std::unique_ptr<test::ServerProcess> server;
  const test::ScratchFolder folder_;
  std::deque<std::string> ids_;
  std::vector<monero::Checkpoint> checkpoints_;
  monero::Network network_ = {.name = "smallnet",
                              .genesis_id = monero::FindNetwork("mainnet")->genesis_id,
                              .fork_heights = {2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 10, 99, 99, 99, 99}};
};

TEST_F(Confirmation, AChainPastTheCheckpointCounts) {
  const Outcome outcome = Audit(Chain(17));
  EXPECT_EQ(outcome.last_line.at("result"), "checked");
  EXPECT_EQ(outcome.last_line.at("valid_proofs"), 8);
  EXPECT_EQ(outcome.last_line.at("before_randomx"), 9);
  EXPECT_EQ(outcome.last_line.at("last_block_time"), "2001-09-09T02:23:30Z");
  EXPECT_FALSE(outcome.last_line.contains("ends_below_checkpoint"));
  EXPECT_EQ(outcome.checked_count, 1);
}

TEST_F(Confirmation, AChainThatEndsBeforeItHasNoProofCalledValid) {
  for (const uint64_t tip : {10, 13}) {
    const Outcome outcome = Audit(Chain(tip, 7));
    ExpectNothingCounts(outcome, "failed", "below the checkpoint at 14");
    EXPECT_EQ(outcome.valid_count, 0);
  }
}

TEST_F(Confirmation, AnEarlierEndReadsOnToTheCheckpoint) {
  const Outcome honest = Audit(Chain(14), {.to = 11});
  EXPECT_EQ(honest.last_line.at("result"), "checked");
  EXPECT_EQ(honest.last_line.at("to"), 11);
  EXPECT_EQ(honest.last_line.at("ends_below_checkpoint"), 16);
  EXPECT_EQ(honest.valid_count, 2);

  const Outcome forged = Audit(Chain(14, 7), {.to = 11});
  ExpectNothingCounts(forged, "bad", "smallnet has " + ids_[1]);
  EXPECT_EQ(forged.last_line.at("height"), 14);
}

TEST_F(Confirmation, TheExpectedIdConfirmsOnlyItsOwnChain) {
  const Options options{.expected_last_id = Chain(11).back().header.id};
  EXPECT_EQ(Audit(Chain(11), options).last_line.at("result"), "checked");
  ExpectNothingCounts(Audit(Chain(11, 7), options), "bad", "the last id should be");
}

TEST_F(Confirmation, ALaterStartNeedsTwoCheckpointsOrTheExpectedId) {
  const std::vector<test::MadeBlock> blocks = Chain(17);
  EXPECT_EQ(Audit(blocks, {.from = 14, .to = 14}).last_line.at("result"), "checked");
  ExpectNothingCounts(Audit(Chain(15), {.from = 14}), "failed", "below the checkpoint at 16");
  ExpectNothingCounts(Audit(blocks, {.from = 15}), "failed", "a --from of at most 14");
  EXPECT_EQ(Audit(blocks, {.from = 17, .expected_last_id = blocks.back().header.id}).last_line.at("result"), "checked");
}

TEST_F(Confirmation, ShiftedDifficultiesBelowTheStartMeetOnlyOneCheckpoint) {
  // Here the true difficulty is about 100, and the source claims 1, with totals that come out right at height 14.
  std::vector<test::MadeBlock> blocks = Chain(17);
  checkpoints_[1].cumulative_difficulty += 1000;
  checkpoints_[2].cumulative_difficulty += 1200;
  for (test::MadeBlock& block : blocks) block.header.cumulative_difficulty.words[0] += 1000;
  ExpectNothingCounts(Audit(blocks, {.from = 14, .to = 14}), "failed", "block 16 could not be checked");
}

TEST_F(Confirmation, AnotherNetworkHasNoCheckpointToWaitFor) {
  const std::vector<test::MadeBlock> blocks = Chain(10);
  ExpectNothingCounts(Audit(blocks, {.rules = {}}), "failed", "give --expect-id");
  ExpectNothingCounts(Audit(blocks, {.rules = {}, .follow = true}), "failed", "give --expect-id");
  EXPECT_EQ(Audit(blocks, {.rules = {}, .expected_last_id = blocks.back().header.id}).last_line.at("result"),
            "checked");
}

TEST_F(Confirmation, ASampleNeedsTheCheckpointTooAndDrawsOnlyRandomXBlocks) {
  const Options options{.sample = SampleOptions{5, "seed"}};
  const Outcome forged = Audit(Chain(13, 7), options);
  ExpectNothingCounts(forged, "failed", "below the checkpoint at 14");
  EXPECT_EQ(forged.valid_count, 0);
  const Outcome honest = Audit(Chain(14), options);
  EXPECT_EQ(honest.last_line.at("result"), "sampled");
  EXPECT_EQ(honest.last_line.at("valid_proofs"), 5);
  EXPECT_EQ(honest.last_line.at("before_randomx"), 9);
}

TEST_F(Confirmation, FollowingToAHeightNeedsAProofToo) {
  const Outcome outcome = Audit(Chain(17), {.to = 5, .follow = true});
  EXPECT_THAT(outcome.last_line.value("cause", ""), HasSubstr("unsupported"));
  EXPECT_EQ(outcome.checked_count, 0);
}

TEST(AwaitedCheckpoint, ClosesTheGapOfEachPublicNetwork) {
  const std::tuple<const char*, uint64_t, uint64_t> gaps[] = {
      {"mainnet", 1'978'433, 2'046'000}, {"testnet", 1'308'737, 1'450'000}, {"stagenet", 454'721, 550'000}};
  for (const auto& [name, first_proof, checkpoint] : gaps) {
    for (const uint64_t last : {first_proof, checkpoint - 1, checkpoint}) {
      const Ledger ledger{.rules = {monero::FindNetwork(name)},
                          .from = 1,
                          .tail = {.headers = {{.height = last}}},
                          .randomx_count = last + 1 - first_proof};
      EXPECT_EQ(AwaitedCheckpoint(ledger), last < checkpoint ? std::optional(checkpoint) : std::nullopt) << name;
    }
  }
}

}  // namespace
}  // namespace rxhash::audit
