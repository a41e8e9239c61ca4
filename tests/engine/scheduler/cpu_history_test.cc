// Clients that go through many keys on a machine with no GPU: a chain's history, and a sample of it.
#include "tests/engine/scheduler/simulation.h"

namespace rxhash::scheduler {
namespace {

using randomx::kCacheSize;
using randomx::kDatasetSize;

// An eighth of Monero's. A dataset pays from 175 hashes.
constexpr size_t kRunSize = 256;
constexpr size_t kCallSize = 12;

class CpuHistoryTest : public Simulation {
 protected:
  CpuHistoryTest() {
    cpu.info.fast.key_cost.build_seconds = 0.7;
    cpu_cache_seconds = 0.05;
  }

  const Log& SendHistory(size_t key_count) {
    return Keep(window / kCallSize, {.priority = Priority::kBulk}, [=](size_t index) {
      std::vector<Work> work;
      for (size_t block = index * kCallSize; block < std::min(key_count * kRunSize, (index + 1) * kCallSize); ++block) {
        work.push_back({"epoch " + std::to_string(block / kRunSize), std::to_string(block)});
      }
      return work;
    });
  }

  // Gives the seconds for each key.
  double Replay(size_t key_count) {
    const Time start = clock.Now();
    const Log& log = SendHistory(key_count);
    RunUntil([&] { return cpu.hash_count == key_count * kRunSize; });
    Drain();
    EXPECT_TRUE(std::ranges::all_of(log, &Request::ok));
    return ToSeconds(clock.Now() - start) / key_count;
  }

  size_t LightHashCount() const {
    size_t count = 0;
    for (const FakeDevice::BatchRecord& batch : cpu.batches()) count += batch.all_fast ? 0 : batch.size;
    return count;
  }

  size_t window = 2 * kRunSize;  // As the client library's.
};

class CpuHistoryBudgetTest : public CpuHistoryTest, public ::testing::WithParamInterface<size_t> {};

TEST_P(CpuHistoryBudgetTest, EachKeyIsBuiltOnceAndHashedInFastModeInOneDatasetsMemory) {
  options.host_memory_bytes = GetParam();
  Start({&cpu});
  const double seconds = Replay(10);
  EXPECT_EQ(LightHashCount(), 0);
  EXPECT_EQ(cpu.dataset_count, 10);
  EXPECT_EQ(caches.build_count, 10);
  EXPECT_EQ(cpu.host_bytes.peak, kDatasetSize);
  EXPECT_LE(caches.live.peak, 4);
  EXPECT_LT(seconds, 1.1 * (0.7 + kRunSize / 1000.0));
}

TEST_P(CpuHistoryBudgetTest, AKeyIsFinishedFirstThoughTheNextKeysCallHasOvertakenItsLast) {
  options.host_memory_bytes = GetParam();
  Start({&cpu});
  const std::array requests = {Submit(Many("first", 200)), Submit(Many("second", 200)), Submit(Many("first", 50))};
  for (const RequestPtr& request : requests) EXPECT_TRUE(Await(request)->ok());
  EXPECT_EQ(LightHashCount(), 0);
  EXPECT_EQ(cpu.dataset_count, 2);
  EXPECT_EQ(cpu.host_bytes.peak, kDatasetSize);
}

TEST_P(CpuHistoryBudgetTest, NoKeyWaitsForTheDatasetOfEndlessWork) {
  options.host_memory_bytes = GetParam() + kCacheSize;
  Start({&cpu});
  Keep(8, {}, [](size_t) { return Many("endless", 50); });
  RunFor(2s);
  ASSERT_TRUE(Holds("endless", 0, Mode::kFast));
  const RequestPtr request = Submit(Many("other", kRunSize));
  RunFor(5s);
  EXPECT_TRUE(request->ok());
}

INSTANTIATE_TEST_SUITE_P(Budgets, CpuHistoryBudgetTest,
                         ::testing::Values(kDatasetSize + kCacheSize, kDatasetSize + 5 * kCacheSize / 2,
                                           size_t{64} << 30));

TEST_F(CpuHistoryTest, WithNoRoomForADatasetNothingWaitsForOne) {
  options.host_memory_bytes = 4 * kCacheSize;
  Start({&cpu});
  EXPECT_LT(Replay(5), 1.1 * kRunSize / 200.0);
  EXPECT_EQ(caches.build_count, 5);
}

TEST_F(CpuHistoryTest, KeysThatComeAFewBlocksAtATimeGetNoDatasetThatWouldBeTooLate) {
  window = kRunSize / 2;
  Start({&cpu});
  Replay(4);
  RunFor(5s);
  EXPECT_EQ(cpu.dataset_count, 0);
}

TEST_F(CpuHistoryTest, APoolKeepsItsDatasetAndHistoryGoesOnInLightMode) {
  options.host_memory_bytes = kDatasetSize + 3 * kCacheSize;
  Start({&cpu});
  ASSERT_TRUE(Await(Prepare({Id("pool"), Mode::kFast}))->ok());
  Replay(3);
  EXPECT_TRUE(Holds("pool", 0, Mode::kFast));
  EXPECT_EQ(cpu.dataset_count, 1);
}

TEST_F(CpuHistoryTest, OnlyWorkThatPaysForADatasetAndHasTimeWaitsForIt) {
  cpu.info.fast.key_cost.build_seconds = 4.0;
  Start({&cpu});
  const RequestPtr large = Submit(Many("key", 1100), {.client = "large"});
  RunFor(500ms);
  const std::array others = {Submit(Many("key", 1), {.client = "large"}), Submit(Many("key", 20), {.client = "small"}),
                             Submit(Many("other", 20), {.client = "other"})};
  for (const RequestPtr& request : others) EXPECT_LT(Await(request)->seconds(), 1.5);
  EXPECT_EQ(LightHashCount(), 41);

  const RequestPtr hurried = Submit(Many("key", 1100), {.client = "hurried", .deadline = clock.Now() + 7s});
  RunFor(500ms);
  EXPECT_GT(LightHashCount(), 41);
  EXPECT_TRUE(Await(hurried)->ok());
  for (const ItemResult& result : Await(large)->result.value()) ASSERT_EQ(result.execution.mode, Mode::kFast);
}

TEST_F(CpuHistoryTest, WorkThatWaitedGoesOnInLightModeIfTheBuildFails) {
  cpu.dataset_error = absl::StatusCode::kResourceExhausted;
  Start({&cpu});
  Replay(3);
  EXPECT_EQ(LightHashCount(), 3 * kRunSize);
}

TEST_F(CpuHistoryTest, WorkOnAGpuDoesNotHoldUpTheSameClientsDatasetOnTheCpu) {
  Start({&cpu, &gpu});
  Keep(4, {.device = DeviceKind::kGpu}, [](size_t) { return Many("endless", 1000); });
  RunFor(2s);
  EXPECT_LT(Await(Submit(Many("key", kRunSize), {.device = DeviceKind::kCpu}))->seconds(), 1.5);
}

TEST_F(CpuHistoryTest, ASampleKeepsEveryCoreBuildingCachesInTheMemoryOfAFew) {
  cpu_cache_seconds = 0.7;
  Start({&cpu});
  std::vector<Work> sample(300);
  for (size_t i = 0; i < sample.size(); ++i) sample[i].key = std::to_string(i);
  const RequestPtr request = Await(Submit(sample));
  EXPECT_TRUE(request->ok());
  EXPECT_LT(request->seconds(), 1.02 * 300 * 0.7 / 2);
  EXPECT_EQ(caches.build_count, 300);
  EXPECT_LE(caches.live.peak, 4);
}

TEST_F(CpuHistoryTest, KeysThatAClientComesBackToAreBuiltTwiceAtMost) {
  Start({&cpu});
  std::vector<Work> work(8);
  for (size_t i = 0; i < work.size(); ++i) work[i].key = std::to_string(i);
  for (int round = 0; round < 5; ++round) EXPECT_TRUE(Await(Submit(work, {.priority = Priority::kBulk}))->ok());
  EXPECT_LE(caches.build_count, 2 * work.size());
  EXPECT_EQ(Keys().size(), work.size());
}

}  // namespace
}  // namespace rxhash::scheduler
