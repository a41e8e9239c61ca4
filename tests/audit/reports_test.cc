// What only a chain of Monero's length, or a clock, would show: the size of a page, and the notice of a long audit.
#include <gmock/gmock.h>

#include "client/audit/pace.h"
#include "client/audit/reports/page.h"

namespace rxhash::audit {
namespace {

using ::testing::HasSubstr;
using namespace std::chrono_literals;

constexpr uint64_t kMainnetTip = 3'800'000;

// Made up, with mainnet's lengths and as many keys as a ledger keeps.
Ledger MainnetLedger() {
  Ledger ledger{.rules = {monero::FindNetwork("mainnet")}, .from = 1};
  const uint64_t first_proof = ledger.rules.network->FirstRandomXHeight();
  ledger.tail.headers = {
      {.height = kMainnetTip, .timestamp = 1'790'000'000, .cumulative_difficulty = {{7ULL << 57, 0}}}};
  ledger.randomx_count = kMainnetTip + 1 - first_proof;
  ledger.randomx_work = {{13ULL << 56, 0}};
  ledger.digest.from = first_proof;
  for (uint64_t key = 0; key < ProofDigest::kMostKeys; ++key)
    ledger.digest.values[first_proof / 2048 * 2048 + 2112 + key * 2048] = {};
  for (uint64_t offset = 0; offset < kMainnetTip; offset += 4096) {
    const monero::Difficulty difficulty = {{1'000'000 + offset * offset / 20, 0}};
    ledger.profile.AddBlock(offset, difficulty);
    if (offset >= first_proof) ledger.profile.AddHash(offset, difficulty, {});
  }
  return ledger;
}

TEST(Page, StaysUnderAMegabyteForAllOfMonero) {
  const Ledger ledger = MainnetLedger();
  Report report{.ledger = &ledger, .before = {1}, .goal = kMainnetTip};
  const std::string checked = FormatPage(report, {}, {});
  EXPECT_LT(checked.size(), 1'000'000);
  for (const char* part : {"blocks 1 to 3,800,000 of Monero's mainnet", "Before RandomX", "CryptoNight",
                           "Fixed by a checkpoint", "<th>2,046,000</th><td><code>5e867f0b"}) {
    EXPECT_THAT(checked, HasSubstr(part));
  }

  BadBlockList list;
  for (uint64_t height = kMainnetTip + 1; height < kMainnetTip + 150'000; ++height) list.Add({height});
  report.bad_blocks = &list;
  const std::string bad = FormatPage(report, {.result = Ending::Result::kBad, .bad = list.first.front()}, {});
  EXPECT_LT(bad.size(), 1'000'000);
  EXPECT_THAT(bad, HasSubstr("149,999 blocks fail the audit"));
  EXPECT_THAT(bad, HasSubstr("only its first 10,000"));

  SampleOutcome sample{.options = {100'000, "seed"}};
  for (uint64_t height = 2'000'000; height < kMainnetTip; height += 18) sample.valid_heights.push_back(height);
  EXPECT_LT(FormatPage({.ledger = &ledger, .before = {1}, .sample = &sample}, {}, {}).size(), 1'000'000);
}

TEST(ProofDigest, KeepsABoundedNumberOfKeysAndLeavesNoGap) {
  constexpr monero::SeedSchedule kEveryBlock = {1, 0};
  ProofDigest digest;
  for (uint64_t height = 5; height < 6000; ++height) digest.Add(height, {}, kEveryBlock);
  const std::vector<KeyDigest> keys = digest.ByKey(kEveryBlock);
  EXPECT_LE(keys.size(), ProofDigest::kMostKeys + kRememberedBlocks);
  EXPECT_EQ(keys.front().from, 5);
  EXPECT_EQ(keys.back().to, 5999);
  EXPECT_EQ(keys.back().digest, digest.value());
}

// The seconds after which blocks that arrive in bursts draw a warning.
std::vector<int> WarningTimes(uint64_t goal, uint64_t burst, std::chrono::seconds pause) {
  Pace pace;
  std::vector<int> times;
  for (uint64_t height = 1; height <= std::min<uint64_t>(goal, 10'000); ++height) {
    const std::chrono::seconds elapsed = (height - 1) / burst * pause;
    pace.Advance({.height = height, .major_version = 16}, goal, Time() + elapsed);
    if (pace.TakeWarning()) times.push_back(static_cast<int>(elapsed.count()));
  }
  return times;
}

TEST(Pace, WarnsOnceAndEarlyOfMoreThanTenMinutes) {
  EXPECT_EQ(WarningTimes(70'000, 100, 1s), std::vector{10});
  EXPECT_EQ(WarningTimes(50'000, 100, 1s), std::vector<int>());
  EXPECT_EQ(WarningTimes(50'000, 2000, 20s), std::vector<int>());
  EXPECT_EQ(WarningTimes(70, 1, 15s), std::vector<int>());
}

}  // namespace
}  // namespace rxhash::audit
