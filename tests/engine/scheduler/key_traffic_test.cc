// Keys and memory as the engine's callers meet them.
#include "tests/engine/scheduler/rig.h"

namespace rxhash::scheduler {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

using KeyTrafficTest = EngineTest;

TEST_F(KeyTrafficTest, AlternatingKeysAreBuiltOnceEach) {
  Start({&cpu});
  for (int i = 0; i < 40; ++i) HashOne(i % 2 == 0 ? "old" : "new");
  EXPECT_EQ(caches.build_count, 2);
  EXPECT_EQ(cpu.light_count, 2);
}

TEST_F(KeyTrafficTest, OneMemorySlotGivesEachKeyItsOwnHashes) {
  options.host_memory_bytes = randomx::kCacheSize;
  gpu.info = test::FakeGpuInfo("gpu0", 1);
  Start({&cpu, &gpu});
  for (const char* key : {"A", "B", "A"}) {
    HashOne(key, {.device = DeviceKind::kCpu});
    HashOne(key, {.mode = Mode::kFast, .device = DeviceKind::kGpu});
  }
  EXPECT_EQ(gpu.dataset_count, 3);
  EXPECT_EQ(caches.live.peak, 1);
}

TEST_F(KeyTrafficTest, BothKeysAreServedWhileADatasetBuilds) {
  options.mode = ModePolicy::kFast;
  Start({&cpu});
  ASSERT_EQ(Prepare({Id("old"), Mode::kFast}), absl::OkStatus());
  cpu.dataset_gate.Close();
  const Execution meanwhile = HashOne("new").execution;
  EXPECT_EQ(meanwhile.mode, Mode::kLight);
  EXPECT_EQ(meanwhile.reason, ModeReason::kDatasetBuilding);
  ASSERT_TRUE(Eventually([&] { return cpu.dataset_gate.waiting() == 1; }));
  EXPECT_EQ(HashOne("old").execution.mode, Mode::kFast);
  EXPECT_EQ(engine->Readiness(), absl::OkStatus());

  const keys::KeyInfo building = engine->ListKeys().at(0);
  EXPECT_EQ(building.state, keys::State::kReady);
  EXPECT_EQ(building.copies.at(1).state, keys::State::kBuilding);
  EXPECT_EQ(building.copies.at(1).progress, 0.5);
  cpu.dataset_gate.Open();
  EXPECT_TRUE(Until([&] { return HashOne("new").execution.reason == ModeReason::kDatasetReady; }));
}

TEST_F(KeyTrafficTest, SimultaneousRequestsShareOneBuild) {
  Start({&cpu});
  caches.gate.Close();
  const CallPtr first = Submit(Many("new", 2), {.client = "one"});
  const CallPtr second = Submit({{.key = "new", .algorithm = &Rx2()}}, {.client = "two"});
  ASSERT_TRUE(Eventually([&] { return caches.gate.waiting() == 1; }));
  caches.gate.Open();
  ExpectRight(first);
  ExpectRight(second);
  EXPECT_EQ(caches.build_count, 1);
}

TEST_F(KeyTrafficTest, KeysThatDifferPastSixtyBytesOrInTheirAlgorithmAreDifferentKeys) {
  Start({&cpu});
  const std::string start(60, 'k');
  ExpectRight(Submit({{start, "x"},
                      {start + "a", "x"},
                      {start + "b", ""},
                      {"", std::string(20000, 'x')},
                      {.key = start, .algorithm = randomx::FindAlgorithm("rx/wow")}}));
  EXPECT_EQ(caches.build_count, 5);
}

TEST_F(KeyTrafficTest, FiftyKeysPassThroughThreeCachesAndThePinnedOneStays) {
  options.host_memory_bytes = 3 * randomx::kCacheSize;
  Start({&cpu, &gpu});
  ASSERT_EQ(Prepare({.id = Id("pinned"), .pin = true}), absl::OkStatus());
  std::vector<Work> work;
  work.reserve(200);
  for (int i = 0; i < 200; ++i) work.push_back({std::to_string(i % 50), std::to_string(i)});
  ExpectRight(Submit(work));
  HashOne("pinned");
  EXPECT_EQ(caches.live.peak, 3);
  EXPECT_EQ(caches.build_count, 51);
  EXPECT_EQ(events["cache pinned"], 1);
}

TEST_F(KeyTrafficTest, PinsThatFillTheBudgetRefuseOtherKeysUntilOneIsReleased) {
  options.host_memory_bytes = randomx::kCacheSize;
  Start({&cpu});
  ASSERT_EQ(Prepare({.id = Id("pinned"), .pin = true}), absl::OkStatus());
  const absl::Status refused = Prepare({.id = Id("other"), .pin = true});
  EXPECT_EQ(ReasonOf(refused), Reason::kKeyDoesNotFit);
  EXPECT_THAT(std::string(refused.message()), HasSubstr("pinned keys hold 256 MiB"));
  ExpectItemsFail(Submit(Many("other", 3)), Reason::kKeyDoesNotFit);

  EXPECT_TRUE(engine->ReleaseKey(Id("pinned")));
  EXPECT_FALSE(engine->ReleaseKey(Id("pinned")));
  HashOne("other");
  EXPECT_THAT(Keys(), ElementsAre("other"));
}

TEST_F(KeyTrafficTest, ADriverTakesNoRoomFromPinnedKeys) {
  options.host_memory_bytes = 4 * randomx::kCacheSize;
  gpu.info.driver_bytes = 2 * randomx::kCacheSize;
  Start({&cpu, &gpu});
  for (const char* key : {"a", "b", "c", "d"}) {
    EXPECT_EQ(Prepare({.id = Id(key), .device = DeviceKind::kCpu, .pin = true}), absl::OkStatus()) << key;
  }
  EXPECT_THAT(Keys(), ElementsAre("a", "b", "c", "d"));
}

TEST_F(KeyTrafficTest, AFailedAllocationIsRetryableAndSparesOtherKeys) {
  Start({&cpu});
  ASSERT_EQ(Prepare({.id = Id("good"), .pin = true}), absl::OkStatus());
  caches.out_of_memory = true;
  const std::vector<ItemResult> results = *Await(Submit({{"new", "x", kEasy}, {"good", "x", kEasy}}));
  EXPECT_TRUE(absl::IsUnavailable(results[0].status));
  EXPECT_EQ(ReasonOf(results[0].status), Reason::kOutOfMemory);
  EXPECT_EQ(results[0].verdict, Verdict::kNone);
  EXPECT_EQ(results[1].verdict, Verdict::kValid);

  caches.out_of_memory = false;
  clock.Advance(2s);
  ASSERT_TRUE(Until([&] { return Keys().size() == 1; }));
  HashOne("new");
  EXPECT_EQ(StateOf(0), DeviceState::kHealthy);
}

TEST_F(KeyTrafficTest, ADatasetIsBuiltWhenTrafficPaysForIt) {
  cpu.info.fast.key_cost.build_seconds = 2.0;  // Half of what 1,000 hashes save.
  Start({&cpu});
  for (int i = 0; i < 9; ++i) {
    EXPECT_EQ(ExpectRight(Submit(Many("key", 100))).back().execution.reason, ModeReason::kLowTraffic);
  }
  EXPECT_EQ(cpu.dataset_count, 0);
  EXPECT_EQ(events["light cpu low_traffic"], 1);
  ExpectRight(Submit(Many("key", 101)));
  EXPECT_TRUE(Until([&] { return cpu.dataset_count == 1; }));
}

TEST_F(KeyTrafficTest, LightModeSaysWhyAndAFastRequestIsRefused) {
  const auto expect_light = [&](ModeReason reason, const char* words) {
    Start({&cpu});
    EXPECT_EQ(HashOne("key").execution.reason, reason);
    EXPECT_EQ(events["light cpu " + std::string(Name(reason))], 1);
    EXPECT_THAT(engine->GetSnapshot().devices[0].best_mode_reason, HasSubstr(words));
    const absl::Status refusal = Submit(Many("key", 1), {.mode = Mode::kFast})->refusal;
    EXPECT_EQ(ReasonOf(refusal), Reason::kModeUnavailable);
    EXPECT_THAT(std::string(refusal.message()), HasSubstr(words));
    engine.reset();
  };
  options.mode = ModePolicy::kLight;
  expect_light(ModeReason::kConfigured, "set to light mode");
  options.mode = ModePolicy::kFast;
  options.host_memory_bytes = size_t{1} << 30;
  expect_light(ModeReason::kNoMemory, "no room");
  cpu.info.fast = {.placement = "it is a small machine"};
  expect_light(ModeReason::kUnsupported, "small machine");
}

TEST_F(KeyTrafficTest, ADatasetThatCannotBeAllocatedLeavesLightMode) {
  options.mode = ModePolicy::kFast;
  cpu.dataset_error = absl::StatusCode::kResourceExhausted;
  Start({&cpu});
  EXPECT_TRUE(Until([&] { return HashOne("key").execution.reason == ModeReason::kBuildFailed; }));
  ExpectItemsFail(Submit(Many("key", 1), {.mode = Mode::kFast}), Reason::kOutOfMemory);
  EXPECT_EQ(HashOne("key", {.mode = Mode::kLight}).execution.reason, ModeReason::kRequested);
}

TEST_F(KeyTrafficTest, AGpuWithoutMemoryFallsBackToLightModeAndThenToTheCpu) {
  options.mode = ModePolicy::kFast;
  gpu.dataset_error = absl::StatusCode::kResourceExhausted;
  Start({&cpu, &gpu});
  EXPECT_EQ(HashOne("one", {.device = DeviceKind::kGpu}).execution.reason, ModeReason::kBuildFailed);
  gpu.light_error = absl::StatusCode::kResourceExhausted;
  EXPECT_EQ(CountOn(ExpectRight(Submit(Many("two", 500))), "cpu"), 500);
  ExpectItemsFail(Submit(Many("two", 1), {.device = DeviceKind::kGpu}), Reason::kOutOfMemory);
  EXPECT_EQ(StateOf(1), DeviceState::kHealthy);
}

TEST_F(KeyTrafficTest, AShareGetsItsKeyWhileABulkJobHoldsAllTheMemory) {
  options.host_memory_bytes = randomx::kCacheSize;
  options.mode = ModePolicy::kLight;
  cpu.time_scale = 0.1;
  Start({&cpu});
  const CallPtr bulk = Submit(Many("bulk", 100000));
  ASSERT_TRUE(Eventually([&] { return cpu.hash_count > 0; }));
  const CallPtr share = Submit(Many("share", 1));
  clock.Advance(2s);
  ExpectRight(share);
  EXPECT_FALSE(bulk->answered());
  EXPECT_TRUE(Until([&] { return events["cache bulk"] == 2; }));
  EXPECT_EQ(caches.live.peak, 1);
}

TEST_F(KeyTrafficTest, TheNextKeyGetsADatasetIfTheCurrentOneHasOne) {
  Start({&cpu});
  ASSERT_EQ(Prepare({Id("first")}), absl::OkStatus());
  EXPECT_EQ(engine->ListKeys().at(0).copies.size(), 1);
  ASSERT_EQ(Prepare({Id("first"), Mode::kFast}), absl::OkStatus());
  ASSERT_EQ(Prepare({Id("next")}), absl::OkStatus());
  EXPECT_TRUE(Until([&] { return cpu.dataset_count == 2; }));
  EXPECT_EQ(engine->GetSnapshot().host_memory.dataset_bytes, 2 * randomx::kDatasetSize);
}

TEST_F(KeyTrafficTest, ReleasingAKeyStopsItsBuildAndEndsTheWaitForIt) {
  Start({&cpu});
  cpu.dataset_gate.Close();
  std::atomic<absl::StatusCode> code = absl::StatusCode::kUnknown;
  ASSERT_TRUE(
      engine
          ->PrepareKeyAndWait({Id("key"), Mode::kFast}, kNever, [&](const auto& info) { code = info.status().code(); })
          .ok());
  ASSERT_TRUE(Eventually([&] { return cpu.dataset_gate.waiting() == 1; }));
  EXPECT_TRUE(engine->ReleaseKey(Id("key")));
  EXPECT_TRUE(Eventually([&] { return caches.live.now == 0 && code == absl::StatusCode::kAborted; }));
  EXPECT_THAT(Keys(), IsEmpty());
}

TEST_F(KeyTrafficTest, ReadinessWaitsForWarmKeysButNotForTheirDatasets) {
  options.warm_keys = {{.id = Id("warm"), .mode = Mode::kFast, .pin = true}};
  caches.gate.Close();
  cpu.dataset_gate.Close();
  Start({&cpu});
  EXPECT_TRUE(absl::IsUnavailable(engine->Readiness()));
  caches.gate.Open();
  EXPECT_EQ(engine->WaitUntilReady(), absl::OkStatus());
  EXPECT_THAT(Keys(), Contains("warm"));
}

TEST_F(KeyTrafficTest, AWarmKeyThatCannotFitIsNamed) {
  options.host_memory_bytes = randomx::kCacheSize;
  for (const bool pin : {true, false}) {
    options.warm_keys = {{.id = Id("one"), .pin = pin}, {.id = Id("two"), .pin = pin}};
    Start({&cpu});
    EXPECT_THAT(std::string(engine->WaitUntilReady().message()), HasSubstr("the budget is 256 MiB"));
    engine.reset();
  }
}

}  // namespace
}  // namespace rxhash::scheduler
