// What one client gets beside another that takes all it can.
#include "tests/engine/scheduler/simulation.h"

namespace rxhash::scheduler {
namespace {

TEST(RoomTest, AClientAloneMayFillItAndANewcomerStillGetsItsPart) {
  FairRoom room(100);
  EXPECT_TRUE(room.Admits("greedy", 100));
  room.Add("greedy", 100);
  EXPECT_FALSE(room.Admits("greedy", 1));
  room.Add("modest", 49);
  EXPECT_TRUE(room.Admits("modest", 1));
  EXPECT_FALSE(room.Admits("modest", 2));
  room.Add("greedy", -48);
  EXPECT_FALSE(room.Admits("greedy", 1));
  room.Add("greedy", -3);
  EXPECT_TRUE(room.Admits("greedy", 1));
}

TEST(RoomTest, RequestsLargerThanAPartLeaveRoomForSmallOnes) {
  FairRoom room(100);
  for (const char* client : {"a", "b"}) {
    EXPECT_TRUE(room.Admits(client, 5000));
    room.Add(client, 5000);
  }
  EXPECT_FALSE(room.Admits("c", 5000));
  EXPECT_TRUE(room.Admits("c", 33));
}

TEST(RoomTest, NoNumberOfClientsTakesItPastTwiceTheLimit) {
  for (const size_t amount : {1, 7, 30, 100}) {
    FairRoom room(100);
    for (int client = 0; client < 300; ++client) {
      while (room.Admits(std::to_string(client), amount)) room.Add(std::to_string(client), amount);
    }
    EXPECT_LE(room.total(), 200) << amount;
  }
}

TEST(SlotsTest, ANewcomerTakesTheNewestSlotsOfWhoeverHoldsMostUntilTheyAreEven) {
  FairSlots slots;
  std::array<int, 9> holders{};
  std::vector<size_t> closed;
  const auto take = [&](size_t i, const char* client) {
    const auto displaced =
        slots.Take(&holders.at(i), client, 5, [&closed, i](const absl::Status&) { closed.push_back(i); });
    if (displaced && *displaced) (*displaced)(absl::OkStatus());
    return displaced.has_value();
  };
  for (size_t i = 0; i < 5; ++i) EXPECT_TRUE(take(i, "greedy"));
  EXPECT_FALSE(take(5, "greedy"));
  EXPECT_TRUE(take(6, "other") && take(7, "other"));
  EXPECT_FALSE(take(8, "other"));
  EXPECT_THAT(closed, ::testing::ElementsAre(4, 3));
  slots.Return(holders.data());
  EXPECT_TRUE(take(8, "other"));
}

class FairnessTest : public Simulation {
 protected:
  // The longest of `count` requests, sent one after another with a pause between them.
  double Slowest(size_t count, const std::vector<Work>& work, const JobOptions& job_options = {.client = "pool"}) {
    double slowest = 0.0;
    for (size_t i = 0; i < count; ++i) {
      const RequestPtr request = Await(Submit(work, job_options));
      EXPECT_TRUE(request->ok()) << request->result.status();
      slowest = std::max(slowest, request->seconds());
      RunFor(230ms);
    }
    return slowest;
  }

  const Log& FloodWithNewKeys(const std::string& client, size_t window) {
    return Keep(window, {.client = client}, [client](size_t i) { return Many(client + std::to_string(i), 1); });
  }

  static size_t HashesOf(const Log& log) {
    size_t count = 0;
    for (const RequestPtr& request : log) count += request->end && request->result.ok() ? request->work.size() : 0;
    return count;
  }
};

TEST_F(FairnessTest, ASmallBatchRunsBesideTheLargestRequest) {
  options.bulk.hash_count = 4096;
  Start({&cpu});
  const RequestPtr large = Submit(Many("key", 65536), {.client = "large"});
  RunFor(2s);
  EXPECT_LT(Slowest(10, Many("key", 17)), 0.7);
  EXPECT_FALSE(large->end);
}

TEST_F(FairnessTest, ARequestOverItsPartRunsInPiecesBesideSeveralOthers) {
  options.bulk.hash_count = 256;
  Start({&cpu});
  for (const char* client : {"a", "b", "c"}) Submit(Many("key", 2000), {.client = client});
  RunFor(1s);
  EXPECT_LT(Slowest(1, Many("key", 100)), 2.5);
}

TEST_F(FairnessTest, SharesRunBesideALargeRequestThatIsMarkedInteractive) {
  Start({&cpu});
  Await(Prepare({.id = Id("pinned"), .pin = true}));
  const RequestPtr large = Submit(Many("pinned", 5000), {.priority = Priority::kInteractive, .client = "large"});
  EXPECT_LT(Slowest(20, Many("pinned", 1)), 0.1);
  EXPECT_FALSE(large->end);
}

TEST_F(FairnessTest, FloodsOfNewKeysHoldUpAnotherClientsKeyForOneBuild) {
  options.host_memory_bytes = 8 * randomx::kCacheSize;
  options.interactive.hash_count = 200;
  Start({&cpu});
  Await(Prepare({.id = Id("pinned"), .pin = true}));
  const Log& first = FloodWithNewKeys("first", 110);
  const Log& second = FloodWithNewKeys("second", 110);
  RunFor(3s);
  EXPECT_LT(Slowest(1, Many("next", 1)), 1.5);
  EXPECT_LT(Slowest(1, Many("bulk", 20)), 1.7);
  EXPECT_LT(Await(Prepare({.id = Id("prepared"), .pin = true, .client = "pool"}))->seconds(), 1.5);
  EXPECT_LT(Slowest(10, Many("pinned", 1)), 0.05);
  EXPECT_GT(HashesOf(first), 8);
  EXPECT_NEAR(HashesOf(first), HashesOf(second), 2);
}

TEST_F(FairnessTest, ABusyPoolGetsItsNextKeyBesideFloods) {
  options.max_build_count = 1;
  Start({&cpu});
  Keep(4, {.client = "pool"}, [](size_t) { return Many("old", 1); });
  for (const char* client : {"first", "second"}) FloodWithNewKeys(client, 10);
  RunFor(3s);
  EXPECT_LT(Slowest(1, Many("new", 1)), 4 * cpu_cache_seconds + 0.1);
}

class TightMemoryTest : public FairnessTest, public ::testing::WithParamInterface<size_t> {};

TEST_P(TightMemoryTest, TablesOfManyKeysLeaveALiveKeyAlone) {
  options.host_memory_bytes = GetParam() * randomx::kCacheSize;
  Start({&cpu});
  Slowest(2, Many("live", 1));
  std::vector<RequestPtr> tables;
  for (const std::string client : {"first", "second"}) {
    std::vector<Work> table;
    table.reserve(20);
    for (int i = 0; i < 20; ++i) table.push_back({client + std::to_string(i)});
    tables.push_back(Submit(table, {.client = client}));
  }
  while (!tables[0]->end || !tables[1]->end) ASSERT_LT(Slowest(1, Many("live", 1)), 0.05);
  EXPECT_EQ(events["cache live"], 1);
  EXPECT_LE(caches.build_count, 42);  // The first table may lose a key that it was given while it was alone.
  EXPECT_NEAR(tables[0]->seconds(), tables[1]->seconds(), 2.0);
}

INSTANTIATE_TEST_SUITE_P(Caches, TightMemoryTest, ::testing::Values(2, 3, 4));

TEST_F(FairnessTest, WithMemoryForOneKeyBusyClientsTakeTurns) {
  options.host_memory_bytes = randomx::kCacheSize;
  Start({&cpu});
  const Log& shares = Keep(2, {.client = "pool"}, [](size_t) { return Many("pool", 1); });
  const Log& first = Keep(2, {.client = "first"}, [](size_t) { return Many("first", 20); });
  const Log& second = Keep(2, {.client = "second"}, [](size_t) { return Many("second", 20); });
  RunFor(40s);
  EXPECT_LT(caches.build_count, 23);
  for (const Log* log : {&shares, &first, &second}) {
    EXPECT_GT(HashesOf(*log), 800);
    for (const RequestPtr& request : *log) EXPECT_TRUE(request->seconds() < 6.0 || !request->end);
  }
}

TEST_F(FairnessTest, ClientsGetEqualPartsOfEitherDeviceWhateverTheirWindows) {
  gpu.info = test::FakeCacheBuildingGpuInfo(1024, 4, 4);
  options.mode = ModePolicy::kLight;
  Start({&cpu, &gpu});
  std::vector<std::array<const Log*, 2>> pairs;
  for (const auto& [device, size] : {std::pair(DeviceKind::kCpu, 20), std::pair(DeviceKind::kGpu, 512)}) {
    const auto work = [size = size](size_t) { return Many("key", size); };
    const std::string name(keys::Name(device));
    pairs.push_back({&Keep(12, {.device = device, .client = "large " + name}, work),
                     &Keep(2, {.device = device, .client = "small " + name}, work)});
  }
  RunFor(12s);
  for (const auto& [large, small] : pairs) EXPECT_NEAR(HashesOf(*large), HashesOf(*small), HashesOf(*large) / 8.0);
}

TEST_F(FairnessTest, SharesOnAGpuLeaveBulkWorkOfAnotherAlgorithmItsTurns) {
  options.cpu_checks_only = true;
  Start({&cpu, &gpu});
  Keep(50, {.client = "pool"}, [](size_t) { return std::vector<Work>{{.key = "key", .algorithm = &Rx2()}}; });
  RunFor(2s);
  EXPECT_LT(Slowest(3, Many("key", 100), {.client = "bulk"}), 0.8);
}

class DeadlineTest : public FairnessTest {
 protected:
  const Log& FillTheGpu() {
    gpu.info = test::FakeCacheBuildingGpuInfo(21829, 11, 30);
    Start({&cpu, &gpu});
    const Log& bulk =
        Keep(12, {.device = DeviceKind::kGpu, .client = "bulk"}, [](size_t) { return Many("key", 4096); });
    RunFor(2500ms);
    return bulk;
  }

  RequestPtr Hurry(Duration timeout, Mode mode = Mode::kFast) {
    return Await(Submit(Many("key", 100), {mode, DeviceKind::kGpu, {}, "hurried", clock.Now() + timeout}));
  }
};

TEST_F(DeadlineTest, AHundredHashesMeetTheirsBesideWorkThatFillsTheGpu) {
  const Log& bulk = FillTheGpu();
  for (const Duration pause : {0ms, 10ms, 150ms, 300ms, 600ms, 900ms}) {
    RunFor(pause);
    EXPECT_TRUE(Hurry(900ms)->ok()) << ToSeconds(pause);
  }
  for (const RequestPtr& request : bulk) EXPECT_TRUE(!request->end || request->result.ok());
}

TEST_F(DeadlineTest, SoDoThoseWhoseKeyMustFirstBeLoaded) {
  FillTheGpu();
  Await(Submit(Many("other", 1), {.device = DeviceKind::kCpu}));
  Await(Submit(Many("key", 1), {.device = DeviceKind::kGpu, .client = "until a batch begins"}));
  EXPECT_TRUE(Await(Submit(Many("other", 100), {{}, DeviceKind::kGpu, {}, "hurried", clock.Now() + 900ms}))->ok());
}

TEST_F(DeadlineTest, OneThatIsFarOrHopelessInterruptsNothing) {
  FillTheGpu();
  const size_t before = gpu.hash_count;
  const Time start = clock.Now();
  for (int i = 0; i < 2; ++i) EXPECT_TRUE(Hurry(3s)->ok());
  for (int i = 0; i < 3; ++i) EXPECT_FALSE(Hurry(300ms)->ok());
  EXPECT_GE(gpu.hash_count - before, 21829 * static_cast<size_t>(ToSeconds(clock.Now() - start) / 1.06));
}

TEST_F(DeadlineTest, OneAfterAnotherTheyDoNotStarveBulkWork) {
  const Log& bulk = FillTheGpu();
  Await(Prepare({Id("key"), Mode::kLight}));
  for (const Mode mode : {Mode::kFast, Mode::kLight}) {
    const size_t before = HashesOf(bulk);
    for (const Time end = clock.Now() + 4s; clock.Now() < end; RunFor(5ms))
      Hurry(mode == Mode::kFast ? 600ms : 900ms, mode);
    EXPECT_GT(HashesOf(bulk) - before, 12000);
  }
}

using BurstTest = EngineTest;

TEST_F(BurstTest, APoolsBurstFitsTheDefaultQueueOfASmallMachine) {
  Start({&cpu});
  cpu.run_gate.Close();
  std::vector<CallPtr> shares;
  shares.reserve(600);
  for (int i = 0; i < 600; ++i) shares.push_back(Submit(Many("key", 1)));
  cpu.run_gate.Open();
  for (const CallPtr& share : shares) ExpectRight(share);
}

}  // namespace
}  // namespace rxhash::scheduler
