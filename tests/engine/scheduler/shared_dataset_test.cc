// GPUs that have one dataset between them for each key.
#include "tests/engine/scheduler/rig.h"

namespace rxhash::scheduler {
namespace {

class SharedDatasetTest : public EngineTest {
 protected:
  void StartSharing(size_t first_room = 2, size_t second_room = 2) {
    gpu.info = test::FakeGpuInfo("gpu0", first_room);
    gpu1.info = test::FakeGpuInfo("gpu1", second_room);
    for (FakeDevice* member : {&gpu, &gpu1}) member->info.fast.full_batch_size = 500;
    FakeDevice::ShareDatasets({&gpu, &gpu1});
    options.cpu_checks_only = true;
    Start({&cpu, &gpu, &gpu1});
  }

  // Starts a job of two batches, and holds one on each GPU.
  CallPtr StartOnBoth() {
    for (FakeDevice* member : {&gpu, &gpu1}) member->run_gate.Close();
    CallPtr call = Submit(Many("key", 1000));
    EXPECT_TRUE(Until([&] { return gpu.run_gate.waiting() + gpu1.run_gate.waiting() == 2; }));
    return call;
  }

  size_t DatasetBytesOn(size_t device) const { return engine->GetSnapshot().devices[device].memory.dataset_bytes; }

  static bool AllLight(const std::vector<ItemResult>& results) {
    return std::ranges::all_of(results, [](const ItemResult& result) { return result.execution.mode == Mode::kLight; });
  }
};

TEST_F(SharedDatasetTest, ItIsBuiltOnceServesAllAndIsChargedToEach) {
  StartSharing();
  const CallPtr call = StartOnBoth();
  for (FakeDevice* member : {&gpu, &gpu1}) member->run_gate.Open();
  EXPECT_NEAR(CountOn(ExpectRight(call), "gpu1"), 500, 10);
  EXPECT_EQ(gpu.dataset_count + gpu1.dataset_count, 1);
  for (const size_t member : {1, 2}) EXPECT_EQ(DatasetBytesOn(member), gpu.info.fast.key_cost.device_bytes);
  EXPECT_EQ(std::ranges::count(engine->ListKeys().at(0).copies, Mode::kFast, &keys::CopyInfo::mode), 2);
}

TEST_F(SharedDatasetTest, TheSmallestBudgetBoundsThem) {
  StartSharing(3, 1);
  for (const char* key : {"a", "b", "c", "a"}) HashOne(key, {.mode = Mode::kFast});
  EXPECT_EQ(gpu1.device_bytes.peak, gpu1.info.key_memory_bytes);
  ASSERT_EQ(Prepare({.id = Id("a"), .mode = Mode::kFast, .pin = true}), absl::OkStatus());
  EXPECT_THAT(std::string(Prepare({Id("b"), Mode::kFast}).message()), ::testing::HasSubstr("gpu1 memory"));
}

TEST_F(SharedDatasetTest, WhenAGpuIsLostTheOthersRunningWorkIsRedoneInLightMode) {
  StartSharing();
  const CallPtr call = StartOnBoth();
  gpu.fault = absl::StatusCode::kInternal;
  ASSERT_TRUE(Until([&] { return events["lost gpu0"] == 1; }));
  gpu1.run_gate.Open();
  EXPECT_TRUE(AllLight(ExpectRight(call)));
  EXPECT_TRUE(Until([&] { return DatasetBytesOn(2) == 0; }));
  EXPECT_EQ(ReasonOf(Submit(Many("key", 1), {.mode = Mode::kFast})->refusal), Reason::kDeviceFault);
  EXPECT_THAT(engine->GetSnapshot().devices[2].best_mode_reason, ::testing::HasSubstr("taken out"));
}

TEST_F(SharedDatasetTest, SoAreTheHashesThatTheyHaveYetToSend) {
  StartSharing();
  const CallPtr call = StartOnBoth();
  gpu.run_gate.Open();
  ASSERT_TRUE(Until([&] { return gpu.hash_count > 0 && engine->GetSnapshot().devices[1].running_hash_count == 0; }));
  gpu1.fault = absl::StatusCode::kDataLoss;
  EXPECT_TRUE(AllLight(ExpectRight(call)));
}

TEST_F(SharedDatasetTest, FastModeReturnsWithAGpuThatHadStalled) {
  StartSharing();
  gpu1.ignores_stop = true;
  const CallPtr call = StartOnBoth();
  gpu.run_gate.Open();
  ASSERT_TRUE(Until([&] { return gpu.hash_count > 0 && engine->GetSnapshot().devices[1].running_hash_count == 0; }));
  clock.Advance(60s);
  EXPECT_TRUE(AllLight(ExpectRight(call)));
  gpu1.run_gate.Open();
  ASSERT_TRUE(Until([&] { return StateOf(2) == DeviceState::kHealthy; }));
  HashOne("key", {.mode = Mode::kFast});
  EXPECT_EQ(gpu.dataset_count, 2);
}

}  // namespace
}  // namespace rxhash::scheduler
