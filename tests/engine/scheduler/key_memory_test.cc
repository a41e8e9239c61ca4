// What the key planner keeps, builds and evicts.
#include "tests/engine/scheduler/simulation.h"

namespace rxhash::scheduler {
namespace {

using randomx::kCacheSize;
using randomx::kDatasetSize;
using ::testing::ElementsAre;

class KeyMemoryTest : public Simulation {
 protected:
  void Open(size_t host_bytes) {
    options.host_memory_bytes = host_bytes;
    gpu.info.key_memory_bytes = 2 * gpu.info.fast.key_cost.device_bytes;
    Start({&cpu, &gpu});
  }

  void Use(const std::string& key, const JobOptions& job_options = {.device = DeviceKind::kCpu}) {
    EXPECT_TRUE(Await(Submit(Many(key, 1), job_options))->ok()) << key;
  }

  const JobOptions cpu_fast = {Mode::kFast, DeviceKind::kCpu};
  const JobOptions gpu_fast = {Mode::kFast, DeviceKind::kGpu};
};

TEST_F(KeyMemoryTest, TheLeastRecentlyUsedKeyGoes) {
  Open(3 * kCacheSize);
  for (const char* key : {"a", "b", "c", "a", "d"}) Use(key);
  EXPECT_THAT(Keys(), ElementsAre("a", "c", "d"));
  EXPECT_EQ(scheduler->keys().Describe(Id("a"), clock.Now()).hash_count, 2);
  EXPECT_EQ(scheduler->GetSnapshot(clock.Now()).host_memory.cache_bytes, 3 * kCacheSize);
}

TEST_F(KeyMemoryTest, ALiveKeyOutlastsKeysThatAreUsedOnceUntilItFallsOutOfUse) {
  Open(2 * kCacheSize);
  for (const char* key : {"live", "live", "a", "b", "c"}) Use(key);
  EXPECT_THAT(Keys(), ElementsAre("c", "live"));
  RunFor(keys::kRecentTime);
  Use("d");
  EXPECT_THAT(Keys(), ElementsAre("c", "d"));
}

TEST_F(KeyMemoryTest, AKeyThatComesBackAfterItsEvictionIsLive) {
  Open(2 * kCacheSize);
  for (const char* key : {"live", "a", "b", "live", "c", "d", "live"}) Use(key);
  EXPECT_EQ(events["cache live"], 2);
}

TEST_F(KeyMemoryTest, ALiveKeysCacheOnAGpuMakesWayForTheDatasetThatItsWorkNeeds) {
  gpu.info.key_memory_bytes = gpu.info.fast.key_cost.device_bytes;
  Start({&cpu, &gpu});
  for (int i = 0; i < 2; ++i) Use("live", {Mode::kLight, DeviceKind::kGpu});
  Use("live", gpu_fast);
}

TEST_F(KeyMemoryTest, ALiveKeysDatasetOnTheCpuMakesWayForWhatItsWorkOnAGpuNeeds) {
  gpu.info.fast.key_cost.host_bytes = kDatasetSize / 2;
  Open(kCacheSize + kDatasetSize);
  for (int i = 0; i < 2; ++i) Use("live", cpu_fast);
  Use("live", gpu_fast);
}

// The mode whose client comes first, and whether the GPU can build the dataset from a cache of its own.
class BothModesTest : public KeyMemoryTest, public ::testing::WithParamInterface<std::tuple<Mode, bool>> {
 protected:
  const Log& SendIn(Mode mode) {
    const JobOptions job_options = {mode, DeviceKind::kGpu, {}, mode == Mode::kFast ? "fast" : "light"};
    return Keep(2, job_options, [](size_t) { return Many("key", 1); });
  }
};

TEST_P(BothModesTest, NeitherStarvesOnAGpuWithRoomForOneDataset) {
  const auto [first_mode, builds_caches] = GetParam();
  if (builds_caches) gpu.info = test::FakeCacheBuildingGpuInfo(512, 1, 1);
  gpu.info.key_memory_bytes = gpu.info.fast.key_cost.device_bytes;
  Start({&cpu, &gpu});
  const Log& first = SendIn(first_mode);
  RunFor(5s);
  const Log& second = SendIn(first_mode == Mode::kFast ? Mode::kLight : Mode::kFast);
  RunFor(30s);
  Drain();
  for (const Log* log : {&first, &second}) {
    EXPECT_TRUE(std::ranges::all_of(*log, &Request::ok));
    EXPECT_LT(std::ranges::max(*log, {}, &Request::seconds)->seconds(), 5.0);
  }
}

INSTANTIATE_TEST_SUITE_P(Orders, BothModesTest,
                         ::testing::Combine(::testing::Values(Mode::kLight, Mode::kFast), ::testing::Bool()));

// Keeps the GPU busy with work that the CPU may take too, but only in fast mode.
class HelpingCpuTest : public KeyMemoryTest {
 protected:
  void SendFastBulkWork() {
    Keep(4, {.mode = Mode::kFast, .client = "bulk"}, [](size_t) { return Many("bulk", 4000); });
  }
};

TEST_F(HelpingCpuTest, ItsDatasetIsBuiltInSpareMemory) {
  Open(kCacheSize + kDatasetSize);
  SendFastBulkWork();
  RunUntil([&] { return Holds("bulk", 0, Mode::kFast); });
  EXPECT_TRUE(Holds("bulk", 1, Mode::kFast));
}

TEST_F(HelpingCpuTest, ItsDatasetTakesNothingFromAPool) {
  Open(2 * kCacheSize + kDatasetSize);
  for (int i = 0; i < 2; ++i) Use("pool", cpu_fast);
  SendFastBulkWork();
  for (int i = 0; i < 10; ++i) {
    RunFor(1s);
    ASSERT_TRUE(Holds("pool", 0, Mode::kFast)) << "after " << i << " shares";
    Use("pool", {.client = "pool"});
  }
}

// A budget in caches, and the keys that it holds.
class DriverTest : public KeyMemoryTest, public ::testing::WithParamInterface<std::pair<size_t, size_t>> {};

TEST_P(DriverTest, TakesThePlaceOfCachesInASmallBudget) {
  gpu.info.driver_bytes = kCacheSize;
  Open(GetParam().first * kCacheSize);
  for (int key = 0; key < 12; ++key) Use(std::to_string(key));
  EXPECT_EQ(Keys().size(), GetParam().second);
}

INSTANTIATE_TEST_SUITE_P(Budgets, DriverTest,
                         ::testing::ValuesIn(std::vector<std::pair<size_t, size_t>>{
                             {1, 1}, {2, 2}, {3, 2}, {9, 8}, {10, 10}}));

TEST_F(KeyMemoryTest, StrangersEvictEachOtherBeforeADataset) {
  Open(kDatasetSize + 2 * kCacheSize);
  Use("pool", cpu_fast);
  for (const char* key : {"a", "b", "c"}) Use(key);
  EXPECT_TRUE(Holds("pool", 0, Mode::kFast));
}

TEST_F(KeyMemoryTest, ADatasetThatNothingWaitsForGivesWayToACache) {
  options.mode = ModePolicy::kFast;
  cpu.info.fast.key_cost.build_seconds = 1.0;
  Open(kDatasetSize + kCacheSize);
  Use("old");
  RunUntil([&] { return Holds("old", 0, Mode::kFast); });
  Use("old");
  EXPECT_LT(Await(Submit(Many("new", 1)))->seconds(), 0.8);
  EXPECT_TRUE(Holds("old", 0, Mode::kLight));
}

TEST_F(KeyMemoryTest, AtAKeyChangeTheDatasetMovesOnceTheOldKeyIsOutOfUseAndStaysMoved) {
  options.mode = ModePolicy::kFast;
  cpu.info.fast.key_cost.build_seconds = 1.0;
  Open(kDatasetSize + 2 * kCacheSize);
  const auto use_for = [&](const std::vector<std::string>& keys, Duration span) {
    for (const Time end = clock.Now() + span; clock.Now() < end; RunFor(2s)) {
      for (const std::string& key : keys) Use(key);
    }
  };
  use_for({"old"}, 5s);
  use_for({"old", "new"}, 40s);
  EXPECT_TRUE(Holds("old", 0, Mode::kFast));
  use_for({"new"}, 35s);
  use_for({"old", "new"}, 40s);
  EXPECT_TRUE(Holds("new", 0, Mode::kFast));
  EXPECT_EQ(cpu.dataset_count, 2);
}

TEST_F(KeyMemoryTest, RenewingALightPinDoesNotKeepTheKeysDataset) {
  options.mode = ModePolicy::kFast;
  cpu.info.fast.key_cost.build_seconds = 1.0;
  Open(kDatasetSize + 2 * kCacheSize);
  Use("old", cpu_fast);
  for (const Time end = clock.Now() + keys::kRecentTime + 10s; clock.Now() < end; RunFor(5s)) {
    Await(Prepare({Id("old"), Mode::kLight, {}, true, 20s}));
    Use("new");
  }
  EXPECT_TRUE(Holds("new", 0, Mode::kFast));
  EXPECT_TRUE(Holds("old", 0, Mode::kLight));
}

TEST_F(KeyMemoryTest, BuildsAreCappedAndTheCpusDatasetTakesNoneOfThem) {
  options.max_build_count = 3;
  Open(size_t{32} << 30);
  for (const char* key : {"x", "y"}) Submit(Many(key, 1), cpu_fast);
  RunFor(1s);
  std::vector<Work> work;
  work.reserve(9);
  for (int i = 0; i < 9; ++i) work.push_back({std::to_string(i)});
  EXPECT_NEAR(Await(Submit(work))->seconds(), 3 * cpu_cache_seconds, 0.1);
  RunFor(40s);
  EXPECT_EQ(cpu.dataset_count, 1);
}

TEST_F(KeyMemoryTest, AGpuEvictsItsOwnCopiesAndLeavesTheCaches) {
  Open(size_t{32} << 30);
  Prepare({Id("pinned"), Mode::kFast, DeviceKind::kGpu, true});
  for (const char* key : {"a", "b", "a"}) Use(key, gpu_fast);
  EXPECT_TRUE(Holds("pinned", 1, Mode::kFast));
  EXPECT_EQ(gpu.dataset_count, 4);
  EXPECT_EQ(caches.build_count, 3);

  EXPECT_TRUE(Await(Prepare({Id("a"), Mode::kFast, DeviceKind::kGpu, true}))->ok());
  EXPECT_EQ(ReasonOf(Prepare({Id("b"), Mode::kFast, DeviceKind::kGpu})->result.status()), Reason::kKeyDoesNotFit);
}

TEST_F(KeyMemoryTest, APinEndsAfterItsTimeUnlessItIsRenewed) {
  Open(kCacheSize);
  const auto pin = [&](Duration time) { Await(Prepare({.id = Id("pinned"), .pin = true, .pin_time = time})); };
  pin(10s);
  RunFor(8s);
  pin(10s);
  pin(1s);
  RunFor(9s);
  EXPECT_NEAR(scheduler->keys().Describe(Id("pinned"), clock.Now()).pin_seconds_left.value(), 1.0, 0.01);
  EXPECT_EQ(ReasonOf(Await(Submit(Many("other", 1)))->result->at(0).status), Reason::kKeyDoesNotFit);
  RunFor(1s);
  EXPECT_FALSE(scheduler->keys().Describe(Id("pinned"), clock.Now()).pinned);
  Use("other");
  Await(Prepare({.id = Id("other"), .pin = true}));
  EXPECT_FALSE(scheduler->keys().Describe(Id("other"), clock.Now()).pin_seconds_left);
}

TEST_F(KeyMemoryTest, AFailedAllocationEvictsAnUnusedKeyAndNeverOneThatHasWork) {
  Open(4 * kCacheSize);
  for (const char* key : {"oldest", "older", "newer"}) Use(key);
  caches.out_of_memory = true;
  std::vector<Work> work = Many("oldest", 500);
  work.insert(work.begin(), {"key"});
  const RequestPtr request = Await(Submit(work, {.device = DeviceKind::kCpu}));
  EXPECT_EQ(ReasonOf(request->result->front().status), Reason::kOutOfMemory);
  EXPECT_EQ(request->result->back().status, absl::OkStatus());
  caches.out_of_memory = false;
  Use("key");
  EXPECT_THAT(Keys(), ElementsAre("key", "newer", "oldest"));
}

TEST_F(KeyMemoryTest, WarmKeysAreAllThereWhenTheEngineIsReady) {
  options.warm_keys = {{.id = Id("one")}, {.id = Id("two")}, {.id = Id("three")}};
  options.max_build_count = 1;
  Open(3 * kCacheSize);
  RunFor(1ms);
  Keep(1, {}, [](size_t i) { return Many(std::to_string(i), i < 50 ? 1 : 0); });
  RunUntil([&] { return scheduler->Readiness().ok(); });
  for (const char* key : {"one", "two", "three"}) EXPECT_TRUE(Holds(key, 0, Mode::kLight)) << key;
  Use("stranger");
}

}  // namespace
}  // namespace rxhash::scheduler
