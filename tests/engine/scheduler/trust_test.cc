// Verdicts, and what happens when a device is wrong, broken or stuck.
#include "tests/engine/scheduler/rig.h"

namespace rxhash::scheduler {
namespace {

using ::testing::HasSubstr;

const JobOptions kOnGpu = {.device = DeviceKind::kGpu};

class TrustTest : public EngineTest {
 protected:
  Verdict VerdictOf(const Work& work) { return ExpectRight(Submit({work})).at(0).verdict; }

  // Starts a job too large for the CPU alone, and holds it until the GPU has its part.
  CallPtr StartOnBoth(monero::Difficulty difficulty = {}) {
    EXPECT_EQ(Prepare({Id("key"), Mode::kLight}), absl::OkStatus());
    cpu.run_gate.Close();
    gpu.run_gate.Close();
    CallPtr call = Submit(Many("key", 600, "", difficulty));
    EXPECT_TRUE(Until([&] { return gpu.run_gate.waiting() == 1; }));
    return call;
  }

  void AddKnownAnswers() {
    for (const randomx::Algorithm* algorithm : {&Rx0(), &Rx2()}) {
      options.known_answers.push_back(
          {algorithm, "known", "x", test::FakeHash(*algorithm, AsBytes("known"), AsBytes("x"))});
    }
  }
};

TEST_F(TrustTest, TheVerdictRestsOnTheComputedHash) {
  Start({&cpu});
  Work work = {"key", "blob", kEasy};
  EXPECT_EQ(VerdictOf(work), Verdict::kValid);
  EXPECT_EQ(VerdictOf({"key", "blob"}), Verdict::kNone);
  work.claimed_hash = work.hash();
  EXPECT_EQ(VerdictOf(work), Verdict::kValid);
  work.difficulty = kImpossible;
  EXPECT_EQ(VerdictOf(work), Verdict::kLowDifficulty);
  work.claimed_hash = Hash256{};  // Meets any difficulty.
  EXPECT_EQ(VerdictOf(work), Verdict::kHashMismatch);
  work.difficulty = kEasy;
  EXPECT_EQ(VerdictOf(work), Verdict::kHashMismatch);
}

TEST_F(TrustTest, BothHalvesOfADifficultyCountAndTheHashIsLittleEndian) {
  Start({&cpu});
  EXPECT_EQ(VerdictOf({"key", "blob", {{1, 1}}}), Verdict::kLowDifficulty);
  const CallPtr call = Submit(Many("key", 200, "", {{2, 0}}));
  for (const ItemResult& result : ExpectRight(call)) {
    EXPECT_EQ(result.verdict, result.hash.back() < 0x80 ? Verdict::kValid : Verdict::kLowDifficulty);
  }
}

TEST_F(TrustTest, OnlyAValidProofMeetsTheBlockDifficulty) {
  Start({&cpu});
  const auto results = ExpectRight(Submit({{"key", "blob", kEasy, kEasy},
                                           {"key", "blob", kEasy, kImpossible},
                                           {"key", "blob", kEasy},
                                           {"key", "blob", kEasy, kEasy, Hash256{}}}));
  for (size_t i = 0; i < results.size(); ++i) EXPECT_EQ(results[i].meets_block_difficulty, i == 0);
}

TEST_F(TrustTest, Rx2IsJudgedByItsCommitment) {
  Start({&cpu});
  std::vector<Work> work = Many("key", 100, "", {{2, 0}});
  for (Work& one : work) one.algorithm = &Rx2();
  const std::vector<ItemResult> results = ExpectRight(Submit(work));
  for (size_t i = 0; i < work.size(); ++i) {
    const bool meets = randomx::Commitment(AsBytes(work[i].input), work[i].hash()).back() < 0x80;
    EXPECT_EQ(results[i].verdict, meets ? Verdict::kValid : Verdict::kLowDifficulty);
  }
}

TEST_F(TrustTest, JunkRx2ClaimsCostNeitherAHashNorAKey) {
  Start({&cpu});
  Work junk = {"key", "blob", kImpossible, {}, Hash256{}, &Rx2()};
  const ItemResult result = Await(Submit({junk}))->at(0);
  EXPECT_EQ(result.verdict, Verdict::kLowDifficulty);
  EXPECT_FALSE(result.has_hash());
  EXPECT_EQ(cpu.hash_count + caches.build_count, 0);

  junk.difficulty = kEasy;  // A claim that passes the filter is still checked.
  EXPECT_EQ(VerdictOf(junk), Verdict::kHashMismatch);
}

TEST_F(TrustTest, TheCpuRechecksRejectionsAndBlocks) {
  options.cpu_checks_only = true;
  Start({&cpu, &gpu});
  const auto results = ExpectRight(Submit({{"key", "share", kEasy},
                                           {"key", "hash"},
                                           {"key", "low", kImpossible},
                                           {"key", "claim", kEasy, {}, Hash256{}},
                                           {"key", "block", kEasy, kEasy}}));
  for (size_t i = 0; i < results.size(); ++i) EXPECT_EQ(results[i].rechecked, i >= 2);
  EXPECT_EQ(CountOn(results, "gpu0"), 5);
  EXPECT_EQ(events["recheck gpu0 agreed"], 3);
  EXPECT_EQ(cpu.hash_count, 3);
  EXPECT_EQ(HashOne("key", {.device = DeviceKind::kCpu}).execution.device->kind, DeviceKind::kCpu);
}

TEST_F(TrustTest, RechecksCanBeTurnedOff) {
  options.recheck_rejected = options.recheck_blocks = false;
  options.cpu_checks_only = true;
  Start({&cpu, &gpu});
  for (const ItemResult& result : ExpectRight(Submit({{"key", "low", kImpossible}, {"key", "block", kEasy, kEasy}}))) {
    EXPECT_FALSE(result.rechecked);
  }
}

TEST_F(TrustTest, RechecksCountAgainstTheQueue) {
  options.bulk.hash_count = 1000;
  Start({&cpu, &gpu});
  cpu.run_gate.Close();
  const CallPtr junk = Submit(Many("key", 900, "", kImpossible), kOnGpu);
  ASSERT_TRUE(Until([&] { return gpu.hash_count == 900; }));
  EXPECT_EQ(ReasonOf(Submit(Many("key", 900), kOnGpu)->refusal), Reason::kQueueFull);
  cpu.run_gate.Open();
  ExpectRight(junk);
}

TEST_F(TrustTest, AValidProofThatALyingGpuRejectsIsValid) {
  Start({&cpu, &gpu});
  gpu.lies = true;
  Work work = {"key", "blob", kEasy};
  work.claimed_hash = work.hash();
  const ItemResult result = ExpectRight(Submit({work}, kOnGpu)).at(0);
  EXPECT_EQ(result.verdict, Verdict::kValid);
  EXPECT_EQ(result.execution.device->name, "cpu");
  EXPECT_EQ(events["recheck gpu0 differed"], 1);
  EXPECT_EQ(events["failed gpu0 mismatch"], 1);
  EXPECT_EQ(events["lost gpu0"], 1);
  EXPECT_TRUE(engine->GetSnapshot().can_serve);
  EXPECT_EQ(ReasonOf(Submit({work}, kOnGpu)->refusal), Reason::kDeviceFault);
  EXPECT_EQ(engine->Readiness(), absl::OkStatus());
  EXPECT_TRUE(Eventually([&] { return gpu.device_bytes.now == 0; }));
}

TEST_F(TrustTest, AGpuThatIsFoundOutHasItsUnsentHashesRedone) {
  Start({&cpu, &gpu});
  gpu.lies = true;
  // The GPU accepts half of these with a wrong hash, and only the rest are rechecked.
  const CallPtr call = StartOnBoth({{2, 0}});
  gpu.run_gate.Open();
  cpu.run_gate.Open();
  EXPECT_EQ(CountOn(ExpectRight(call), "cpu"), 600);
}

TEST_F(TrustTest, AnAuditCatchesALiarWithoutHoldingUpAnswers) {
  options.spot_check_fraction = 0.01;
  Start({&cpu, &gpu});
  cpu.run_gate.Close();
  ExpectRight(Submit(Many("key", 1000), kOnGpu));
  cpu.run_gate.Open();
  EXPECT_TRUE(Until([&] { return events["audit gpu0 agreed"] == 10; }));
  gpu.lies = true;
  Await(Submit(Many("key", 1), kOnGpu));
  EXPECT_TRUE(Until([&] { return events["failed gpu0 mismatch"] == 1; }));
  EXPECT_EQ(events["audit gpu0 differed"], 1);
}

TEST_F(TrustTest, AuditsThatTheCpuCannotKeepUpWithAreSkipped) {
  options.spot_check_fraction = 1.0;
  Start({&cpu, &gpu});
  cpu.run_gate.Close();
  for (int i = 0; i < 3; ++i) ExpectRight(Submit(Many("key", 1000), kOnGpu));
  cpu.run_gate.Open();
  EXPECT_TRUE(Until([&] { return events["audit gpu0 agreed"] >= 1024; }));
  engine.reset();
  EXPECT_EQ(cpu.hash_count, 1024);
}

TEST_F(TrustTest, TheWorkOfAFaultyGpuFinishesElsewhere) {
  Start({&cpu, &gpu});
  const CallPtr call = StartOnBoth();
  const CallPtr only_there = Submit(Many("key", 5, "", kEasy), kOnGpu);
  gpu.run_error = absl::StatusCode::kInternal;
  gpu.run_gate.Open();
  cpu.run_gate.Open();
  EXPECT_EQ(CountOn(ExpectRight(call), "cpu"), 600);
  ExpectItemsFail(only_there, Reason::kDeviceFault);
  EXPECT_THAT(std::string(engine->GetSnapshot().devices[1].fault.message()), HasSubstr("a fake error"));
}

TEST_F(TrustTest, TheWorkOfAStalledGpuFinishesElsewhereAndItsLateResultsAreIgnored) {
  options.host_memory_bytes = randomx::kCacheSize;
  Start({&cpu, &gpu});
  gpu.ignores_stop = gpu.lies = true;
  const CallPtr call = StartOnBoth();
  clock.Advance(60s);
  ASSERT_TRUE(Until([&] { return events["failed gpu0 stall"] == 1; }));
  cpu.run_gate.Open();
  EXPECT_EQ(CountOn(ExpectRight(call), "cpu"), 600);
  HashOne("another key, in the stalled one's memory");
  gpu.run_gate.Open();
  EXPECT_TRUE(Eventually([&] { return gpu.device_bytes.now == 0; }));
}

TEST_F(TrustTest, AGpuThatStallsOverAKeyIsTakenOut) {
  Start({&cpu, &gpu});
  gpu.ignores_stop = true;
  gpu.light_gate.Close();
  const CallPtr call = Submit(Many("key", 1), {Mode::kLight, DeviceKind::kGpu});
  ASSERT_TRUE(Until([&] { return gpu.light_gate.waiting() == 1; }));
  clock.Advance(60s);
  ExpectItemsFail(call, Reason::kDeviceFault);
  EXPECT_TRUE(Until([&] { return events["failed gpu0 stall"] == 1; }));
}

TEST_F(TrustTest, WithTheCpuOutARejectionIsAnErrorAndTheEngineIsNotReady) {
  Start({&cpu, &gpu});
  cpu.run_error = absl::StatusCode::kInternal;
  ExpectItemsFail(Submit({{"key", "low", kImpossible}}, kOnGpu), Reason::kDeviceFault);
  EXPECT_EQ(ReasonOf(engine->Readiness()), Reason::kDeviceFault);
  EXPECT_FALSE(engine->GetSnapshot().can_serve);
  HashOne("a key whose cache is yet to be built", kOnGpu);
}

class StallTest : public TrustTest {
 protected:
  void Stall() {
    AddKnownAnswers();
    options.cpu_checks_only = true;
    options.warm_keys = {{.id = Id("pinned"), .pin = true}};
    Start({&cpu, &gpu});
    ASSERT_EQ(engine->WaitUntilReady(), absl::OkStatus());
    gpu.ignores_stop = true;
    gpu.run_gate.Close();
    const CallPtr call = Submit(Many("key", 1));
    ASSERT_TRUE(Until([&] { return gpu.run_gate.waiting() == 1; }));
    clock.Advance(60s);
    ExpectItemsFail(call, Reason::kDeviceFault);
    EXPECT_FALSE(engine->Readiness().ok());
    EXPECT_TRUE(engine->GetSnapshot().can_serve);
  }

  void ExpectLost() {
    ASSERT_TRUE(Until([&] { return events["lost gpu0"] == 1; }));
    gpu.run_gate.Open();
    ASSERT_TRUE(Eventually([&] { return gpu.device_bytes.now == 0; }));
    clock.Advance(1h);
    EXPECT_EQ(ReasonOf(Submit(Many("key", 1))->refusal), Reason::kDeviceFault);
    EXPECT_TRUE(engine->GetSnapshot().devices[1].lost);
    EXPECT_FALSE(engine->GetSnapshot().can_serve);
  }
};

TEST_F(StallTest, AGpuThatComesBackIsTestedAndServesAgain) {
  Stall();
  gpu.run_gate.Open();
  ASSERT_TRUE(Until([&] { return engine->Readiness().ok(); }));
  EXPECT_TRUE(Eventually([&] { return events["hashes gpu0 self_test"] == 4; }));
  EXPECT_EQ(HashOne("key").execution.device->name, "gpu0");
  EXPECT_EQ(events["lost gpu0"], 0);
  EXPECT_TRUE(Until([&] { return engine->PrepareKey({Id("pinned")})->copies.at(1).pinned; }));
}

TEST_F(StallTest, OneThatComesBackWithWrongHashesIsLost) {
  Stall();
  gpu.lies = true;
  gpu.run_gate.Open();
  ExpectLost();
}

TEST_F(StallTest, OneThatComesBackWithAnErrorIsLost) {
  Stall();
  gpu.run_error = absl::StatusCode::kInternal;
  gpu.run_gate.Open();
  ExpectLost();
}

TEST_F(StallTest, OneThatStaysAwayIsLost) {
  Stall();
  clock.Advance(121s);
  ExpectLost();
}

TEST_F(TrustTest, BatchesThatRunOutOfMemoryAreRetriedAndThenFailAsRetryable) {
  Start({&cpu, &gpu});
  gpu.run_error = absl::StatusCode::kResourceExhausted;
  ExpectItemsFail(Submit(Many("key", 3), kOnGpu), Reason::kOutOfMemory);
  EXPECT_EQ(gpu.batches().size(), 3);
  gpu.run_error = absl::StatusCode::kOk;
  HashOne("key", kOnGpu);
}

TEST_F(TrustTest, AFaultThatAGpuFindsInTheBackgroundTakesItOut) {
  Start({&cpu, &gpu, &gpu1});
  gpu.fault = absl::StatusCode::kDataLoss;
  gpu1.fault = absl::StatusCode::kInternal;
  EXPECT_TRUE(Until([&] { return events["failed gpu0 bad_dataset"] == 1 && events["failed gpu1 error"] == 1; }));
  EXPECT_EQ(HashOne("key").execution.device->name, "cpu");
}

TEST_F(TrustTest, ABadDatasetIsNeverUsed) {
  Start({&cpu, &gpu});
  gpu.has_bad_dataset = true;
  ExpectItemsFail(Submit(Many("key", 3), {.mode = Mode::kFast, .device = DeviceKind::kGpu}), Reason::kDeviceFault);
  EXPECT_TRUE(Until([&] { return events["failed gpu0 bad_dataset"] == 1; }));
  EXPECT_EQ(gpu.hash_count, 0);
}

TEST_F(TrustTest, ADeviceServesOnlyAfterItsKnownAnswers) {
  AddKnownAnswers();
  gpu1.lies = true;
  gpu.run_gate.Close();
  Start({&cpu, &gpu, &gpu1});
  const CallPtr early = Submit(Many("key", 3), kOnGpu);
  HashOne("key", {.device = DeviceKind::kCpu});
  EXPECT_TRUE(absl::IsUnavailable(engine->Readiness()));
  EXPECT_EQ(StateOf(1), DeviceState::kChecking);

  gpu.run_gate.Open();
  EXPECT_EQ(CountOn(ExpectRight(early), "gpu0"), 3);
  EXPECT_EQ(engine->WaitUntilReady(), absl::OkStatus());
  EXPECT_TRUE(Until([&] { return events["failed gpu1 self_test"] == 1; }));
  EXPECT_EQ(events["hashes gpu1 request"], 0);
  EXPECT_EQ(events["cache known"], 1);
  EXPECT_THAT(Keys(), ::testing::ElementsAre("key"));
}

TEST_F(TrustTest, AnEngineWithNoSoundDeviceIsNeverReady) {
  AddKnownAnswers();
  cpu.lies = true;
  Start({&cpu});
  EXPECT_THAT(std::string(engine->WaitUntilReady().message()), HasSubstr("known rx/0 hash wrong"));
  EXPECT_EQ(ReasonOf(Submit(Many("key", 1))->refusal), Reason::kDeviceFault);
}

}  // namespace
}  // namespace rxhash::scheduler
