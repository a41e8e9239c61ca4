// A chain's history on GPUs that build their own caches: the same number of blocks under each of many keys.
#include "engine/scheduler/planner/gpu_layout.h"
#include "tests/engine/scheduler/simulation.h"

namespace rxhash::scheduler {
namespace {

// Everything is 8 times smaller than on an H100, so rates are too.
constexpr size_t kScale = 8;
constexpr size_t kBlocksPerKey = 2048 / kScale;

DeviceInfo ScaledGpu(size_t scratchpad_count, size_t dataset_count, size_t cache_count) {
  DeviceInfo info = test::FakeCacheBuildingGpuInfo(scratchpad_count, dataset_count, cache_count);
  for (ModeInfo* mode : {&info.light, &info.fast}) {
    mode->full_batch_size /= kScale;
    mode->hashes_per_second /= kScale;
  }
  return info;
}

class HistoryTest : public Simulation {
 protected:
  HistoryTest() {
    options.cpu_checks_only = true;
    options.spot_check_fraction = 0.001 * kScale;
    options.max_build_count = 3;
    gpu.info = ScaledGpu(21829, 11, 30);
  }

  // Sends the blocks as the client library does, three batches ahead. Gives the blocks a second, at full scale.
  double Replay(size_t key_count, monero::Difficulty difficulty = kEasy) {
    const size_t total = key_count * kBlocksPerKey;
    const size_t full = gpu.info.fast.full_batch_size;
    const size_t size = std::max(full / 16, 256 / kScale);
    const Time start = clock.Now();
    log = &Keep(3 * full / size * (backends.size() - 1), {}, [=](size_t index) {
      std::vector<Work> work;
      for (size_t block = index * size; block < std::min(total, (index + 1) * size); ++block) {
        work.push_back({"epoch " + std::to_string(block / kBlocksPerKey), std::to_string(block), difficulty});
      }
      return work;
    });
    RunUntil([&] {
      return log->size() * size >= total &&
             std::ranges::all_of(*log, [](const RequestPtr& r) { return r->end.has_value(); });
    });
    return kScale * total / ToSeconds(clock.Now() - start);
  }

  bool AllRight() const { return std::ranges::all_of(*log, &Request::ok); }

  const Log* log = nullptr;
};

struct Machine {
  size_t scratchpad_count, dataset_count, cache_count;
  size_t key_count;
  double least_rate;
};

class MachineTest : public HistoryTest, public ::testing::WithParamInterface<Machine> {};

TEST_P(MachineTest, KeysFlowThroughTheGpuAndTheCpuBuildsFewCaches) {
  const Machine& machine = GetParam();
  gpu.info = ScaledGpu(machine.scratchpad_count, machine.dataset_count, machine.cache_count);
  options.host_memory_bytes = size_t{4} << 30;
  Start({&cpu, &gpu});
  const double rate = Replay(machine.key_count);
  RecordProperty("rate", static_cast<int>(rate));
  EXPECT_GT(rate, machine.least_rate);
  EXPECT_TRUE(AllRight());
  EXPECT_EQ(gpu.dataset_count, machine.key_count);
  EXPECT_LE(gpu.own_cache_count, machine.key_count);
  EXPECT_TRUE(std::ranges::all_of(gpu.batches(), &FakeDevice::BatchRecord::all_fast));
  EXPECT_LE(caches.build_count, 2 + machine.key_count / 8);
  EXPECT_GE(events["audit gpu0 agreed"], 1);
}

// 79, 23 and 7 GiB. A GPU that never paused would reach 15,400, 9,700 and 4,600, and the first cache takes 0.8 s.
INSTANTIATE_TEST_SUITE_P(Gpus, MachineTest,
                         ::testing::Values(Machine{21829, 11, 30, 100, 14000}, Machine{6500, 3, 8, 30, 8300},
                                           Machine{2048, 1, 2, 16, 4000}));

TEST_F(HistoryTest, SlowCachesAndKeysThatTrickleInStillFillTheBatches) {
  gpu.info.cache_build.seconds = 1.6;
  client_seconds = 0.02;
  Start({&cpu, &gpu});
  const double rate = Replay(100);
  RecordProperty("rate", static_cast<int>(rate));
  EXPECT_GT(rate, 13000);
  EXPECT_LE(gpu.own_cache_calls, 20);
}

TEST_F(HistoryTest, ACpuThatServesTooBuildsNoCachesJustToHelp) {
  options.cpu_checks_only = false;
  options.spot_check_fraction = 0.0;
  for (ModeInfo* mode : {&cpu.info.light, &cpu.info.fast}) mode->hashes_per_second /= kScale;
  Start({&cpu, &gpu});
  EXPECT_GT(Replay(50), 12500);
  EXPECT_LE(caches.build_count, 3);
}

TEST_F(HistoryTest, WithRoomForOneCacheTheCpuSuppliesThem) {
  gpu.info = ScaledGpu(2048, 1, 1);
  Start({&cpu, &gpu});
  EXPECT_GT(Replay(16), 3900);
  EXPECT_LE(gpu.own_cache_count, 1);
}

TEST_F(HistoryTest, TwoGpusEachBuildTheirOwnKeys) {
  gpu.info = gpu1.info = ScaledGpu(6500, 3, 8);
  gpu1.info.name = "gpu1";
  Start({&cpu, &gpu, &gpu1});
  EXPECT_GT(Replay(60), 15000);
  EXPECT_LE(gpu.dataset_count + gpu1.dataset_count, 64);
}

TEST_F(HistoryTest, ALoneKeyTakesWhicheverWayIsQuicker) {
  gpu.info.cache_build.seconds = 1.0;
  cpu_cache_seconds = 2.0;  // The first guess is 0.7 s.
  Start({&cpu, &gpu});
  EXPECT_TRUE(Await(Submit(Many("first", 1)))->ok());
  EXPECT_EQ(gpu.own_cache_count, 0);
  Await(Submit(Many("second", 1)));
  EXPECT_LT(Await(Submit(Many("third", 1)))->seconds(), 1.5);
}

TEST_F(HistoryTest, NoProofIsRejectedOnACacheThatOnlyTheGpuBuilt) {
  options.recheck_rejected = options.recheck_blocks = false;
  options.spot_check_fraction = 0.0;
  gpu.corrupts_caches = true;
  gpu.info.cache_build.seconds = 0.1;
  Start({&cpu, &gpu});
  std::vector<Work> work;
  for (int key = 0; key < 8; ++key) {
    Work& one = work.emplace_back(std::to_string(key), "blob", kEasy, key % 2 == 0 ? kEasy : monero::Difficulty{});
    if (key % 2 == 1) one.claimed_hash = one.hash();
  }
  const RequestPtr request = Await(Submit(work, {.priority = Priority::kBulk}));
  EXPECT_EQ(gpu.own_cache_count, 8);
  EXPECT_TRUE(request->ok());
  for (const ItemResult& result : request->result.value())
    EXPECT_TRUE(result.verdict == Verdict::kValid && result.rechecked);
  EXPECT_EQ(events["lost gpu0"], 1);
}

TEST_F(HistoryTest, AnAuditFindsAGpuThatCorruptsItsCaches) {
  Start({&cpu, &gpu});
  Replay(12, {});
  gpu.corrupts_caches = true;
  const size_t sound_count = gpu.dataset_count;
  Replay(200, {});
  EXPECT_GE(events["audit gpu0 differed"], 1);
  EXPECT_EQ(events["lost gpu0"], 1);
  EXPECT_LT(gpu.dataset_count - sound_count, 64);
}

TEST_F(HistoryTest, ABadDatasetFromTheGpusOwnCacheIsNeverUsed) {
  gpu.has_bad_dataset = true;
  gpu.info.cache_build.seconds = 0.1;
  Start({&cpu, &gpu});
  std::vector<Work> work = Many("first", 500);
  work.resize(1000, {"second"});
  EXPECT_FALSE(Await(Submit(work))->ok());
  EXPECT_EQ(caches.build_count + gpu.hash_count, 0);
  EXPECT_EQ(events["failed gpu0 bad_dataset"], 1);
}

TEST_F(HistoryTest, AGpuThatCannotAllocateItsCachesGetsTheCpus) {
  gpu.light_error = absl::StatusCode::kResourceExhausted;
  Start({&cpu, &gpu});
  Replay(6);
  EXPECT_TRUE(AllRight());
}

GpuLayout LayoutOf(const DeviceInfo& info, size_t key_count, size_t hashes_per_key,
                   ModePolicy policy = ModePolicy::kAuto) {
  const DeviceInfo cpu_info = test::FakeCpuInfo();
  const Options options = {.host_memory_bytes = size_t{4} << 30};
  const keys::KeyTable table(std::array{&cpu_info, &info}, options.host_memory_bytes);
  return ChooseLayout(Device(1, table, options), {&Rx0(), key_count, hashes_per_key, info.key_memory_bytes, 4.0},
                      policy);
}

TEST(GpuLayoutTest, DatasetsLeaveRoomForAsManyCaches) {
  const GpuLayout layout = LayoutOf(test::FakeCacheBuildingGpuInfo(21829, 13, 0), 32, 2048);
  EXPECT_EQ(layout.mode, Mode::kFast);
  EXPECT_EQ(layout.dataset_count, 11);
  EXPECT_TRUE(layout.builds_caches);
}

TEST(GpuLayoutTest, KeysThatAllFitAllGetDatasets) {
  EXPECT_EQ(LayoutOf(test::FakeCacheBuildingGpuInfo(21829, 4, 1), 4, 100).dataset_count, 4);
}

TEST(GpuLayoutTest, ManyKeysWithLittleWorkEachRunInLightMode) {
  const DeviceInfo small = test::FakeCacheBuildingGpuInfo(2048, 1, 2);
  EXPECT_EQ(LayoutOf(small, 64, 16).mode, Mode::kLight);
  EXPECT_EQ(LayoutOf(small, 64, 2048).mode, Mode::kFast);
}

TEST(GpuLayoutTest, ASlowDatasetIsNotBuiltForAFewHashesUnlessTheOperatorAsks) {
  DeviceInfo slow = test::FakeGpuInfo();
  slow.fast.key_cost.build_seconds = 2.0;
  EXPECT_EQ(LayoutOf(slow, 1, 10).mode, Mode::kLight);
  EXPECT_EQ(LayoutOf(slow, 1, 10, ModePolicy::kFast).mode, Mode::kFast);
}

}  // namespace
}  // namespace rxhash::scheduler
