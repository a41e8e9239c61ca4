// Which device gets which work, and how a GPU's batches are filled.
#include <thread>

#include "engine/scheduler/devices/speed.h"
#include "tests/engine/scheduler/rig.h"

namespace rxhash::scheduler {
namespace {

TEST(SpeedTest, StartsFromTheGuessAndFollowsMeasurements) {
  Speed speed(test::FakeGpuInfo().fast);
  EXPECT_DOUBLE_EQ(speed.Seconds(1), 0.35);
  EXPECT_NEAR(speed.Seconds(16384), 16384 / 20000.0, 1e-9);
  for (int i = 0; i < 100; ++i) {
    speed.Observe(10, 0.2);
    speed.Observe(20000, 4.2);
  }
  EXPECT_NEAR(speed.Seconds(10000), 2.2, 0.05);
  EXPECT_NEAR(speed.HashesWithin(2.2), 10000, 250);
  EXPECT_EQ(speed.HashesWithin(0.1), 0);
}

TEST(SpeedTest, DevicesDivideWorkSoThatTheyEndTogether) {
  const Contender gpu = {0.5, 3000};
  const std::array cpu = {Contender{0.0, 1000}};
  EXPECT_EQ(PartOfWork(400, gpu, cpu), 0);
  EXPECT_EQ(PartOfWork(4500, gpu, cpu), 3000);
  EXPECT_EQ(PartOfWork(4500, cpu[0], std::array{gpu}), 1500);
  EXPECT_EQ(PartOfWork(1, gpu, std::array{gpu, gpu, gpu}), 1);
  EXPECT_EQ(PartOfWork(77, gpu, {}), 77);
}

class RoutingTest : public EngineTest {
 protected:
  // Nothing runs and no time passes unless the test says so.
  void StartHeld(const std::vector<FakeDevice*>& devices) {
    frozen = true;
    Start(devices);
    ASSERT_EQ(Prepare({Id("key"), Mode::kFast}), absl::OkStatus());
    for (FakeDevice* device : devices) device->run_gate.Close();
  }

  // Lets a GPU stop waiting for more, and gives the size of its batch with this index.
  size_t Launch(FakeDevice& device, size_t index) {
    clock.Advance(60ms);
    return Eventually([&] { return device.batches().size() > index; }) ? device.batches()[index].size : 0;
  }

  // Gives the engine's threads time to do what they should not.
  static void Pause() { std::this_thread::sleep_for(30ms); }
};

TEST_F(RoutingTest, SmallJobsRunOnTheCpuEvenIfTheGpuIsIdle) {
  StartHeld({&cpu, &gpu});
  const CallPtr share = Submit(Many("key", 1));
  const CallPtr small = Submit(Many("key", 100));
  clock.Advance(60ms);
  Pause();
  cpu.run_gate.Open();
  EXPECT_EQ(CountOn(ExpectRight(share), "cpu") + CountOn(ExpectRight(small), "cpu"), 101);
}

TEST_F(RoutingTest, ALargeJobIsSplitByExpectedFinishingTime) {
  StartHeld({&cpu, &gpu});
  const CallPtr call = Submit(Many("key", 10000));
  // The GPU takes 0.62 s over its part, in which the CPU is counted on for 800 H/s.
  EXPECT_NEAR(Launch(gpu, 0), 9500, 30);
  cpu.run_gate.Open();
  gpu.run_gate.Open();
  EXPECT_NEAR(CountOn(ExpectRight(call), "cpu"), 500, 30);
}

TEST_F(RoutingTest, AGpuTakesOverWorkThatTheCpuIsNotGettingTo) {
  StartHeld({&cpu, &gpu});
  Submit(Many("key", 100));
  ASSERT_TRUE(Eventually([&] { return cpu.run_gate.waiting() == 2; }));
  clock.Advance(1s);
  EXPECT_EQ(Launch(gpu, 0), 92);
}

TEST_F(RoutingTest, ADeadlineThatAGpuWouldMissKeepsWorkOnTheCpu) {
  StartHeld({&cpu, &gpu});
  Submit(Many("key", 5000, "hurried"), {.deadline = clock.Now() + 300ms});
  Submit(Many("key", 1000, "patient"));
  EXPECT_EQ(Launch(gpu, 0), 1000);
  EXPECT_EQ(gpu.batches()[0].first_input, "patient0");
}

TEST_F(RoutingTest, ABatchIsKeptShortEnoughForTheDeadlinesInIt) {
  options.cpu_checks_only = true;
  StartHeld({&cpu, &gpu});
  Submit(Many("key", 1));
  ASSERT_TRUE(Eventually([&] { return gpu.run_gate.waiting() == 1; }));
  clock.Advance(350ms);
  Submit(Many("key", 1), {.deadline = clock.Now() + 600ms});
  Submit(Many("key", 16000));
  gpu.run_gate.LetThrough(1);
  ASSERT_TRUE(Eventually([&] { return gpu.batches().size() == 2; }));
  EXPECT_GT(gpu.batches()[1].size, 1);
  EXPECT_LT(gpu.batches()[1].size, 8700);
}

TEST_F(RoutingTest, GpusShareAJobByTheirSpeed) {
  options.cpu_checks_only = true;
  gpu.info.fast = {true, "", gpu.info.fast.key_cost, 30000, 20000.0, 0.35};
  gpu1.info.fast = {true, "", gpu.info.fast.key_cost, 30000, 30000 / (0.35 + 3 * 1.15), 0.35};
  StartHeld({&cpu, &gpu, &gpu1});
  Submit(Many("key", 12000));
  EXPECT_NEAR(Launch(gpu, 0), 9000, 20);
  EXPECT_NEAR(Launch(gpu1, 0), 3000, 20);
}

TEST_F(RoutingTest, AGpuWaitsForTheClientsThatItHasJustAnswered) {
  options.cpu_checks_only = true;
  StartHeld({&cpu, &gpu});
  const auto send = [&](size_t client) { return Submit(Many("key", 256), {.client = std::to_string(client)}); };
  std::vector<CallPtr> first_half;
  first_half.reserve(8);
  for (size_t client = 0; client < 8; ++client) first_half.push_back(send(client));
  ASSERT_EQ(Launch(gpu, 0), 8 * 256);
  for (size_t client = 8; client < 16; ++client) send(client);
  clock.Advance(400ms);
  gpu.run_gate.LetThrough(1);
  for (size_t client = 0; client < 8; ++client) {
    ExpectRight(first_half[client]);
    clock.Advance(10ms);
    send(client);
  }
  // The last to return starts the batch, with no more waiting.
  ASSERT_TRUE(Eventually([&] { return gpu.batches().size() == 2; }));
  EXPECT_EQ(gpu.batches()[1].size, 16 * 256);
}

TEST_F(RoutingTest, ClientsThatKeepReturningLeaveTheCpuOnlyAFewJobs) {
  cpu.info.worker_count = 16;
  StartHeld({&cpu, &gpu});
  const CallPtr first = Submit(Many("key", 100), {.device = DeviceKind::kGpu});
  ASSERT_EQ(Launch(gpu, 0), 100);
  for (int client = 0; client < 64; ++client) Submit(Many("key", 256), {.client = std::to_string(client)});
  ASSERT_TRUE(Eventually([&] { return cpu.run_gate.waiting() == 16; }));
  clock.Advance(350ms);
  gpu.run_gate.LetThrough(1);
  ExpectRight(first);
  Submit(Many("key", 256));
  // By finishing time alone the CPU would be left 4,400.
  EXPECT_GT(Launch(gpu, 1), 15000);
}

TEST_F(RoutingTest, ASlowCallbackDoesNotHoldUpTheNextBatch) {
  options.cpu_checks_only = true;
  StartHeld({&cpu, &gpu});
  test::Gate callback;
  callback.Close();
  const Work work = {"key"};
  ASSERT_TRUE(engine->Submit(std::array{work.item()}, {}, [&](const JobResult&) { callback.Pass(); }).ok());
  gpu.run_gate.Open();
  EXPECT_TRUE(Eventually([&] { return callback.waiting() == 1; }));
  HashOne("key");
  callback.Open();
  engine.reset();
}

TEST_F(RoutingTest, ClientsShareAFullBatchEqually) {
  options.cpu_checks_only = true;
  gpu.info.fast.full_batch_size = 2000;
  StartHeld({&cpu, &gpu});
  Submit(Many("key", 20000), {.client = "large"});
  ASSERT_EQ(Launch(gpu, 0), 2000);
  const CallPtr small = Submit(Many("key", 1000), {.client = "small"});
  gpu.run_gate.LetThrough(2);
  ExpectRight(small);
}

// Jobs shaped like a chain: the same number of blocks under each of many keys.
class ChainTest : public RoutingTest {
 protected:
  static std::vector<Work> Blocks(size_t key_count, size_t blocks_per_key) {
    std::vector<Work> work;
    for (size_t key = 0; key < key_count; ++key) {
      std::ranges::move(Many("epoch " + std::to_string(key), blocks_per_key), std::back_inserter(work));
    }
    return work;
  }

  // Scaled down by 16 from 2,048 blocks to a key.
  void StartSmall(const std::vector<FakeDevice*>& gpus, size_t dataset_count) {
    options.cpu_checks_only = true;
    cpu.info.worker_count = 8;
    std::vector<FakeDevice*> devices = {&cpu};
    for (FakeDevice* device : gpus) {
      device->info = test::FakeGpuInfo(device->info.name, dataset_count);
      for (ModeInfo* mode : {&device->info.light, &device->info.fast}) {
        mode->full_batch_size /= 16;
        mode->hashes_per_second /= 16;
      }
      devices.push_back(device);
    }
    Start(devices);
  }
};

TEST_F(ChainTest, OneBatchHoldsManyKeysWhileTheNextAreBuiltInParallel) {
  StartSmall({&gpu}, 16);
  caches.gate.Close();
  gpu.run_gate.Close();
  const CallPtr call = Submit(Blocks(40, 128));
  EXPECT_TRUE(Eventually([&] { return caches.gate.waiting() == 7; }));
  caches.gate.Open();
  EXPECT_TRUE(Until([&] { return caches.build_count == 40 && gpu.dataset_count >= 8 && gpu.run_gate.waiting() == 1; }));
  gpu.run_gate.Open();
  ExpectRight(call);
  const auto batches = gpu.batches();
  EXPECT_GE(std::ranges::max(batches, {}, &FakeDevice::BatchRecord::key_count).key_count, 4);
  EXPECT_EQ(gpu.dataset_count, 40);
  EXPECT_EQ(gpu.light_count, 0);
}

TEST_F(ChainTest, AKeyWithFewBlocksDoesNotPutTheOthersInLightMode) {
  StartSmall({&gpu}, 16);
  std::vector<Work> work = Blocks(8, 128);
  work.push_back({"the start of the next epoch"});
  ExpectRight(Submit(work));
  EXPECT_TRUE(std::ranges::all_of(gpu.batches(), &FakeDevice::BatchRecord::all_fast));
}

TEST_F(ChainTest, AKeyStillGetsItsDatasetIfTheOthersEndBeforeItsCacheIsBuilt) {
  StartSmall({&gpu}, 16);
  std::vector<Work> work = Blocks(1, 256);
  ExpectRight(Submit(work));
  caches.gate.Close();
  work.push_back({"the start of the next epoch"});
  const CallPtr call = Submit(work);
  EXPECT_TRUE(Until([&] { return gpu.hash_count == 512; }));
  caches.gate.Open();
  ExpectRight(call);
  EXPECT_EQ(gpu.light_count, 0);
}

TEST_F(ChainTest, AGpuWithRoomForOneDatasetPrefersManyLightKeys) {
  StartSmall({&gpu}, 1);
  ExpectRight(Submit(Blocks(40, 128)));
  EXPECT_GE(gpu.light_count, 37);
  EXPECT_GE(events["light gpu0 no_memory"], 30);
}

TEST_F(ChainTest, EachOfManyKeysIsLoadedOnOneGpu) {
  StartSmall({&gpu, &gpu1}, 16);
  const std::vector<ItemResult> results = ExpectRight(Submit(Blocks(40, 128)));
  EXPECT_LE(gpu.dataset_count + gpu1.dataset_count, 45);
  EXPECT_GE(std::min(CountOn(results, "gpu0"), CountOn(results, "gpu1")), 15 * 128);
}

}  // namespace
}  // namespace rxhash::scheduler
