// Limits, priorities, fairness, deadlines and shutdown.
#include <future>

#include "tests/engine/scheduler/rig.h"

namespace rxhash::scheduler {
namespace {

class LoadTest : public EngineTest {
 protected:
  // One worker in each lane, which takes one hash at a time and is held before it.
  void StartHeld() {
    cpu.info.worker_count = 1;
    cpu.info.light.full_batch_size = 1;
    options.mode = ModePolicy::kLight;
    Start({&cpu});
    ASSERT_EQ(Prepare({Id("key")}), absl::OkStatus());
    cpu.run_gate.Close();
  }
  bool IsHeld(size_t workers) {
    return Eventually([&] { return cpu.run_gate.waiting() == workers; });
  }
};

TEST_F(LoadTest, AFullQueueRefusesAtOnceAndLeavesTheOtherPriorityAlone) {
  options.bulk.hash_count = 100;
  StartHeld();
  const CallPtr first = Submit(Many("key", 50), {.client = "one"});
  const CallPtr second = Submit(Many("key", 50), {.client = "two"});
  const CallPtr third = Submit(Many("key", 20), {.client = "two"});
  EXPECT_TRUE(absl::IsUnavailable(third->refusal));
  EXPECT_EQ(events["refusal queue_full"], 1);
  const CallPtr share = Submit(Many("key", 1));
  const EngineSnapshot snapshot = engine->GetSnapshot();
  EXPECT_EQ(snapshot.queues[0].hash_count, 1);
  EXPECT_EQ(snapshot.queues[1].hash_count, 100);

  cpu.run_gate.Open();
  for (const CallPtr& call : {first, second, share}) ExpectRight(call);
  EXPECT_FALSE(third->answered());
  EXPECT_EQ(engine->GetSnapshot().queues[1].bytes, 0);
  ExpectRight(Submit(Many("key", 300)));  // Larger than the limit, but the queue is empty.
}

TEST_F(LoadTest, APacedJobIsBoundedInBytesAlone) {
  options.interactive = {.hash_count = 2, .bytes = 1 << 20};
  StartHeld();
  size_t accepted = 0;
  while (Submit({{"key", std::string(60000, 'x')}}, {.paced = true})->refusal.ok()) ++accepted;
  EXPECT_EQ(accepted, 16);
}

TEST_F(LoadTest, CancelledAndExpiredWorkIsAnsweredAtOnceAndNeverComputed) {
  StartHeld();
  const CallPtr running = Submit(Many("key", 20));
  ASSERT_TRUE(IsHeld(1));
  const CallPtr cancelled = Submit(Many("key", 100));
  const CallPtr expired = Submit(Many("key", 100), {.deadline = clock.Now() + 1h});
  cancelled->handle.Cancel();
  EXPECT_TRUE(absl::IsCancelled(Await(cancelled).status()));
  EXPECT_FALSE(expired->answered());
  clock.Advance(1h);
  EXPECT_TRUE(absl::IsDeadlineExceeded(Await(expired).status()));
  EXPECT_TRUE(absl::IsDeadlineExceeded(Submit(Many("key", 1), {.deadline = clock.Now()})->refusal));

  cpu.run_gate.Open();
  ExpectRight(running);
  running->handle.Cancel();
  engine.reset();
  running->handle.Cancel();
  EXPECT_EQ(cpu.hash_count, 20);
  EXPECT_EQ(events["job CANCELLED"] + events["job DEADLINE_EXCEEDED"] + events["job OK"], 3);
}

TEST_F(LoadTest, ARunningBatchStopsWhenNobodyWantsIt) {
  Start({&cpu, &gpu});
  gpu.run_gate.Close();
  const CallPtr call = Submit(Many("key", 100), {.device = DeviceKind::kGpu});
  ASSERT_TRUE(Until([&] { return gpu.run_gate.waiting() == 1; }));
  call->handle.Cancel();
  EXPECT_TRUE(Eventually([&] { return gpu.run_gate.waiting() == 0; }));
  gpu.run_gate.Open();
  HashOne("key", {.device = DeviceKind::kGpu});
  EXPECT_EQ(gpu.hash_count, 1);
}

TEST_F(LoadTest, AShareDoesNotWaitForBulkBatchesNorBulkForShares) {
  StartHeld();
  const CallPtr bulk = Submit(Many("key", 50));
  ASSERT_TRUE(IsHeld(1));
  const CallPtr shares = Submit(Many("key", 16));
  EXPECT_TRUE(IsHeld(2));
  bulk->handle.Cancel();
  ASSERT_TRUE(IsHeld(1));
  Submit(Many("key", 50));
  EXPECT_TRUE(IsHeld(2));
}

TEST_F(LoadTest, BulkWorkLeavesCoresToSharesButKeepsAQuarter) {
  cpu.info.worker_count = 8;
  cpu.info.light.full_batch_size = 1;
  Start({&cpu});
  ASSERT_EQ(Prepare({Id("key")}), absl::OkStatus());
  cpu.run_gate.Close();
  const CallPtr shares = Submit(Many("key", 16));
  ASSERT_TRUE(IsHeld(8));
  Submit(Many("key", 100));
  EXPECT_TRUE(IsHeld(10));
  shares->handle.Cancel();
  EXPECT_TRUE(Eventually([&] { return cpu.batches().size() == 16 && cpu.run_gate.waiting() == 8; }));
}

TEST_F(LoadTest, BulkBatchesGiveWayForAMinuteAfterAShare) {
  Start({&cpu});
  const auto gives_way = [&](Priority priority) {
    ExpectRight(Submit(Many("key", 1), {.priority = priority}));
    return cpu.batches().back().gives_way;
  };
  EXPECT_FALSE(gives_way(Priority::kBulk));
  EXPECT_FALSE(gives_way(Priority::kInteractive));
  EXPECT_TRUE(gives_way(Priority::kBulk));
  clock.Advance(std::chrono::seconds(61));
  EXPECT_FALSE(gives_way(Priority::kBulk));
}

TEST_F(LoadTest, ClientsTakeTurnsAndEachClientsJobsRunInOrder) {
  StartHeld();
  ASSERT_EQ(Prepare({Id("other")}), absl::OkStatus());
  const JobOptions a = {.priority = Priority::kBulk, .client = "a"};
  const CallPtr first = Submit(Many("key", 3, "a"), a);
  ASSERT_TRUE(IsHeld(1));
  const CallPtr second = Submit(Many("other", 1, "a-other"), a);
  const CallPtr third = Submit(Many("key", 2, "a-last"), a);
  const CallPtr late = Submit(Many("key", 2, "b"), {.priority = Priority::kBulk, .client = "b"});
  cpu.run_gate.Open();
  ExpectRight(third);
  std::vector<std::string> order;
  for (const FakeDevice::BatchRecord& batch : cpu.batches()) order.push_back(batch.first_input);
  EXPECT_THAT(order, ::testing::ElementsAre("a0", "a1", "b0", "a2", "b1", "a-other0", "a-last0", "a-last1"));
}

TEST_F(LoadTest, KeysWaitingToBePreparedAreLimited) {
  Start({&cpu});
  caches.gate.Close();
  for (size_t i = 0; i < kMostKeysInPreparation; ++i) ASSERT_TRUE(engine->PrepareKey({Id(std::to_string(i))}).ok());
  EXPECT_EQ(ReasonOf(engine->PrepareKey({Id("more")}).status()), Reason::kQueueFull);
  EXPECT_TRUE(engine->PrepareKey({Id("7")}).ok());
  EXPECT_TRUE(engine->ReleaseKey(Id("200")));
  EXPECT_TRUE(engine->PrepareKey({Id("more")}).ok());
}

TEST_F(LoadTest, DrainingFinishesWhatWasAcceptedAndRefusesTheRest) {
  StartHeld();
  const CallPtr accepted = Submit(Many("key", 50));
  std::future<bool> drained = std::async(std::launch::async, [&] { return engine->Drain(kNever); });
  EXPECT_TRUE(Eventually([&] { return !engine->Readiness().ok(); }));
  EXPECT_EQ(ReasonOf(Submit(Many("key", 1))->refusal), Reason::kShuttingDown);
  cpu.run_gate.Open();
  EXPECT_TRUE(drained.get());
  EXPECT_TRUE(accepted->answered());
  ExpectRight(accepted);
}

TEST_F(LoadTest, WorkLeftAtTheDrainLimitFailsAsRetryable) {
  StartHeld();
  const CallPtr call = Submit(Many("key", 50));
  std::future<bool> drained =
      std::async(std::launch::async, [&, limit = clock.Now() + 10s] { return engine->Drain(limit); });
  clock.Advance(10s);
  EXPECT_FALSE(drained.get());
  ASSERT_TRUE(call->answered());
  EXPECT_EQ(ReasonOf(call->result.status()), Reason::kShuttingDown);
}

TEST_F(LoadTest, DestructionAnswersEveryJob) {
  StartHeld();
  const CallPtr call = Submit(Many("key", 50));
  engine.reset();
  ASSERT_TRUE(call->answered());
  EXPECT_TRUE(absl::IsUnavailable(call->result.status()));
}

TEST_F(LoadTest, AnEmptyJobIsAnswered) {
  Start({&cpu});
  EXPECT_TRUE(Await(Submit({}))->empty());
}

TEST_F(LoadTest, OptionsThatCannotWorkAreNamed) {
  const auto error_of = [&](FakeDevice& device, Options bad) {
    Engine::Parts parts = {.build_cache = caches.builder()};
    parts.backends.push_back(device.Open());
    return std::string(Engine::Start(std::move(parts), std::move(bad)).status().message());
  };
  using ::testing::HasSubstr;
  EXPECT_THAT(error_of(cpu, {.host_memory_bytes = 100 << 20}), HasSubstr("100 MiB is less than one key's cache"));
  EXPECT_THAT(error_of(cpu, {.cpu_checks_only = true}), HasSubstr("no device"));
  EXPECT_THAT(error_of(cpu, {.spot_check_fraction = 1.5}), HasSubstr("audit"));
  EXPECT_THAT(error_of(gpu, {}), HasSubstr("exactly one CPU"));
}

}  // namespace
}  // namespace rxhash::scheduler
