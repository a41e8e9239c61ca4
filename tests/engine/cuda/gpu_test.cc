// What only a GPU can show. Each test skips without one, unless one is required.

#include <gtest/gtest.h>

#include <future>
#include <thread>

#include "engine/cpu/backend.h"
#include "engine/cuda/cluster/cluster.h"
#include "engine/cuda/cluster/self_test.h"
#include "engine/cuda/driver.h"
#include "engine/randomx/interpreter.h"
#include "tests/engine/cuda/test_gpu.h"
#include "tests/support/programs.h"
#include "tests/support/vectors.h"

namespace rxhash::cuda {
namespace {

using test::OpenTestGpus;

class GpuTest : public testing::Test {
 protected:
  static constexpr size_t kGiB = size_t{1} << 30;

  void SetUp() override {
    static const absl::Status opened = OpenTestGpus({.scratchpad_count = 1}).status();
    if (!opened.ok()) RXHASH_SKIP_WITHOUT_GPU(opened);
  }

  static std::shared_ptr<Cluster> Open(const Options& options) { return OpenCluster(test::OnTestGpu(options)).value(); }

  static std::shared_ptr<const randomx::Cache> CacheOf(const std::string& key) {
    static std::map<std::string, std::shared_ptr<const randomx::Cache>> caches;
    if (!caches.contains(key)) caches[key] = cpu::BuildCache(Rx("rx/0").cache, AsBytes(key)).value();
    return caches[key];
  }

  static const randomx::Algorithm& Rx(std::string_view name) { return *randomx::FindAlgorithm(name); }

  // The real algorithm with fewer and shorter programs, which every placement and slice treats alike.
  static const randomx::Algorithm& Brief(std::string_view name) {
    static std::map<std::string_view, randomx::Algorithm> brief;
    randomx::Algorithm& algorithm = brief[name] = Rx(name);
    algorithm.vm.iteration_count = 200;
    algorithm.vm.program_count = 2;
    return algorithm;
  }

  // Item i has key i modulo their number, and an input of its own.
  static absl::StatusOr<std::vector<Hash256>> HashAll(Worker& worker, const randomx::Algorithm& algorithm,
                                                      const std::vector<const DeviceKey*>& keys, size_t count,
                                                      StopCheck should_stop = {}) {
    std::vector<std::string> inputs(count);
    std::vector<BatchItem> items(count);
    for (size_t i = 0; i < count; ++i) items[i] = {keys[i % keys.size()], AsBytes(inputs[i] = Input(i))};
    std::vector<BatchResult> results(count);
    RXHASH_RETURN_IF_ERROR(worker.Run({&algorithm, items, std::move(should_stop)}, results));
    std::vector<Hash256> hashes(count);
    std::ranges::transform(results, hashes.begin(), &BatchResult::hash);
    return hashes;
  }

  static std::string Input(size_t i) { return std::to_string(i) + std::string(i % 200, 'x'); }

  // Compares the first and last few hashes, and some between, with the plain interpreter's.
  static void ExpectRight(const absl::StatusOr<std::vector<Hash256>>& hashes, const randomx::Algorithm& algorithm,
                          const std::vector<std::string>& keys) {
    ASSERT_TRUE(hashes.ok()) << hashes.status();
    static std::map<std::tuple<const void*, std::string, size_t>, std::shared_future<Hash256>> expected;
    std::map<size_t, std::shared_future<Hash256>> sample;
    for (size_t i = 0; i < hashes->size(); i += i < 33 || i + 260 > hashes->size() ? 1 + i / 64 : 251) {
      std::shared_future<Hash256>& known = expected[{&algorithm, keys[i % keys.size()], i}];
      if (!known.valid()) {
        known = std::async(std::launch::async, [vm = algorithm.vm, cache = CacheOf(keys[i % keys.size()]), i] {
          test::Bytes scratchpad(vm.l3_size);
          return InterpretHash(
              vm, AsBytes(Input(i)), [&](uint32_t n) { return ComputeDatasetItem(*cache, n); }, scratchpad);
        });
      }
      sample[i] = known;
    }
    for (const auto& [i, hash] : sample)
      ASSERT_EQ((*hashes)[i], hash.get()) << "hash " << i << " of " << hashes->size();
  }

  static void AwaitCompiled(const DeviceKey& key) {
    const ItemKernel& compiled = static_cast<const GpuKey&>(key).part().cache()->kernel();
    for (int i = 0; i < 6000 && !compiled.ready(); ++i) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    ASSERT_TRUE(compiled.ready());
  }

  static void ExpectItemsRight(const DeviceKey& key, const randomx::Cache& cache) {
    std::vector<uint32_t> indices = {randomx::kDatasetItemCount - 1};
    for (uint32_t first = 0; first < randomx::kDatasetItemCount; first += kSegmentItemCount) {
      indices.insert(indices.end(), {first, first + 1, first + 77777, first + kSegmentItemCount - 2});
    }
    const std::vector<randomx::Item> items = key.ReadItems(indices).value();
    for (size_t i = 0; i < indices.size(); ++i)
      ASSERT_EQ(items[i], ComputeDatasetItem(cache, indices[i])) << indices[i];
  }
};

TEST_F(GpuTest, RunsCraftedAndRandomProgramsAsTheInterpreterDoes) {
  const auto cluster = Open({});
  cluster->devices[0]->hardware.multiprocessor_count = 2;  // Full warps, whose largest images need several sittings.
  StageTotals totals;
  const auto worker = GpuWorker::Open(*cluster->devices[0], 512, totals).value();
  for (const char* name : {"rx/0", "rx/2"}) {
    randomx::VmParams params = Rx(name).vm;
    params.program_count = 1;
    params.iteration_count = 300;
    std::vector<test::NamedProgram> named = test::CraftedPrograms(params);
    for (size_t i = 0, crafted = named.size(); i < crafted; ++i) {
      // A hash starts in the default mode, so a copy of each program sets its own.
      named.push_back(named[i]);
      named.back().bytes.instructions[0] =
          Encode(params, {randomx::Op::kCfround, 0, static_cast<uint8_t>(i % 8), 0, 0});
    }
    for (uint64_t seed = 0; seed < 50; ++seed) named.push_back(test::RandomProgram(seed));
    std::vector<randomx::ProgramBytes> programs(named.size());
    std::ranges::transform(named, programs.begin(), &test::NamedProgram::bytes);
    std::vector<Hash256> expected;
    expected.reserve(programs.size());
    for (const auto& program : programs) expected.push_back(ExpectedProgramHash(params, program));
    // The smaller batches run on chip.
    for (const size_t batch : {programs.size(), size_t{16}}) {
      std::vector<BatchResult> results(programs.size());
      for (size_t i = 0; i < programs.size(); i += batch) {
        const size_t count = std::min(batch, programs.size() - i);
        ASSERT_EQ(worker->RunPrograms(params, {&programs[i], count}, GpuWorker::Seating::kOnChip, {&results[i], count}),
                  absl::OkStatus());
      }
      for (size_t i = 0; i < programs.size(); ++i) {
        EXPECT_EQ(results[i].hash, expected[i]) << name << " " << named[i].name << " in a batch of " << batch;
      }
    }
  }
}

TEST_F(GpuTest, KeepsMemoryInOrderWithTheWholeGpuColliding) {
  const auto cluster = Open({});
  StageTotals totals;
  const size_t count = cluster->devices[0]->plan.scratchpad_count;
  EXPECT_EQ(TestVm(*GpuWorker::Open(*cluster->devices[0], count, totals).value(), count), absl::OkStatus());
}

TEST_F(GpuTest, HashesBatchesOfAnySize) {
  const auto gpus = OpenTestGpus({.memory_bytes = 12 * kGiB}).value();
  const auto worker = gpus[0]->NewWorker().value();
  const auto key =
      gpus[0]->LoadKey(CacheOf("a"), gpus[0]->info().fast.available ? Mode::kFast : Mode::kLight, {}).value();
  for (const size_t count : {0, 1, 31, 33, 1024, 1584, 1585, 4100, 9000}) {
    ExpectRight(HashAll(*worker, Brief("rx/0"), {key.get()}, count), Brief("rx/0"), {"a"});
  }
  if (gpus[0]->info().scratchpad_bytes < 5 * kGiB) GTEST_SKIP() << "the GPU is too small for offsets past 4 GiB";
}

// Runs in a process of its own, in which the driver may use neither the build's machine code nor its PTX.
TEST(GpuDeathTest, AGpuThatTheBuildHasNoKernelForIsNamed) {
  const Options options = {.gpus = {0}, .scratchpad_count = 1};
  if (std::getenv("CUDA_DISABLE_PTX_JIT") == nullptr) {
    if (const auto cluster = OpenCluster(options); !cluster.ok()) RXHASH_SKIP_WITHOUT_GPU(cluster.status());
  }
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const std::array variables = {"CUDA_FORCE_PTX_JIT", "CUDA_DISABLE_PTX_JIT", "CUDA_CACHE_DISABLE"};
  for (const char* variable : variables) setenv(variable, "1", 1);
  const auto report = [&] {
    std::cerr << OpenCluster(options).status();
    std::_Exit(0);
  };
  EXPECT_EXIT(report(), testing::ExitedWithCode(0), "this build cannot run on .* of compute capability");
  for (const char* variable : variables) unsetenv(variable);
}

// Runs in a process of its own, which has not used the GPU before.
TEST(GpuDeathTest, AGpuThatCannotBeUsedKeepsNoContext) {
  if (const absl::StatusOr<int> count = CountGpus(); !count.ok()) RXHASH_SKIP_WITHOUT_GPU(count.status());
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto report = [] {
    std::cerr << OpenGpus({.memory_bytes = 1 << 20}).status();
    const bool let_go = !HasContext(Gpu(0)).value();
    std::_Exit(let_go && OpenTestGpus({.scratchpad_count = 1}).ok() && HasContext(Gpu(0)).value() ? 0 : 1);
  };
  EXPECT_EXIT(report(), testing::ExitedWithCode(0), "CUDA device 0 .*GPU-.* has room for 0 scratchpads");
}

TEST_F(GpuTest, IsFoundByItsUuidAndServesWithoutAMemoryPool) {
  const std::string uuid = OpenTestGpus({.scratchpad_count = 1}).value().front()->info().uuid;
  const auto gpus = OpenTestGpus({.gpus = {uuid, uuid.substr(0, 12)},
                                  .placement = *ParsePlacement("partitioned"),
                                  .scratchpad_count = 64,
                                  .use_memory_pool = false})
                        .value();
  EXPECT_NE(gpus[1]->info().code_path.find("no memory pool"), std::string::npos);
  const auto worker = gpus[1]->NewWorker().value();
  const auto stored = gpus[0]->LoadKey(CacheOf("a"), Mode::kFast, {}).value();
  std::jthread churn([&](const std::stop_token& stop) {
    while (!stop.stop_requested())
      EXPECT_EQ(gpus[1]->LoadKey(CacheOf("a"), Mode::kLight, {}).status(), absl::OkStatus());
  });
  const auto hashes = HashAll(*worker, Brief("rx/0"), {stored.get()}, 33);
  churn = {};
  ExpectRight(hashes, Brief("rx/0"), {"a"});
}

TEST_F(GpuTest, GivesTheSameHashesAtEverySliceAndShape) {
  for (const auto& [slice, warps] : {std::pair{1U, 1U}, {7U, 5U}, {200U, 12U}, {5000U, 99U}}) {
    for (const bool one_shape : {false, true}) {
      const auto gpus = OpenTestGpus({.scratchpad_count = 1200,
                                      .warps_per_multiprocessor = warps,
                                      .slice_iterations = slice,
                                      .one_shape = one_shape})
                            .value();
      const auto key = gpus[0]->LoadKey(CacheOf("a"), Mode::kFast, {}).value();
      ExpectRight(HashAll(*gpus[0]->NewWorker().value(), Brief("rx/2"), {key.get()}, 1200), Brief("rx/2"), {"a"});
    }
  }
}

TEST_F(GpuTest, GivesTheSameHashesInEveryPlacement) {
  for (const char* text : {"local=100", "local=75,host=25", "local=50,computed=50", "host=100", "partitioned",
                           "local=40,peer=20,host=20,computed=20"}) {
    SCOPED_TRACE(text);
    const auto gpus =
        OpenTestGpus({.gpus = {0, 0}, .placement = *ParsePlacement(text), .scratchpad_count = 64}).value();
    std::vector<std::unique_ptr<DeviceKey>> keys;
    for (const auto& gpu : gpus) {
      EXPECT_EQ(gpu->info().fast.placement, std::string(text) + ": as asked");
      if (keys.empty() || !gpu->info().shares_datasets) {
        keys.push_back(gpu->LoadKey(CacheOf("a"), Mode::kFast, {}).value());
      }
      const DeviceKey& key = *keys.back();
      ExpectItemsRight(key, *CacheOf("a"));
      const auto worker = gpu->NewWorker().value();
      for (const char* name : {"rx/0", "rx/2"})
        ExpectRight(HashAll(*worker, Brief(name), {&key}, 33), Brief(name), {"a"});
    }
  }
}

TEST_F(GpuTest, MixesInterpretedCompiledAndStoredKeysInOneBatch) {
  const auto gpus = OpenTestGpus({.scratchpad_count = 100, .assemble_keys = false}).value();
  EXPECT_NE(gpus[0]->info().code_path.find("keys are slower to start"), std::string::npos);
  const auto worker = gpus[0]->NewWorker().value();
  const auto compiled = gpus[0]->LoadKey(CacheOf("a"), Mode::kLight, {}).value();
  AwaitCompiled(*compiled);
  ExpectItemsRight(*compiled, *CacheOf("a"));
  const auto stored = gpus[0]->LoadKey(CacheOf("b"), Mode::kFast, {}).value();
  const auto fresh = gpus[0]->LoadKey(CacheOf("c"), Mode::kLight, {}).value();
  for (const char* name : {"rx/0", "rx/2"}) {
    ExpectRight(HashAll(*worker, Brief(name), {compiled.get(), stored.get(), fresh.get()}, 130), Brief(name),
                {"a", "b", "c"});
  }
}

TEST_F(GpuTest, AssemblesAKeysKernelAtOnce) {
  const auto cluster = Open({.scratchpad_count = 1});
  if (!CanAssembleFor(cluster->devices[0]->hardware.architecture))
    GTEST_SKIP() << "the assembler does not know this GPU";
  ASSERT_EQ(cluster->devices[0]->limits, std::vector<std::string>());
  const auto key = LoadKey(*cluster->devices[0], *CacheOf("a"), Mode::kLight, {}).value();
  EXPECT_TRUE(static_cast<const GpuKey&>(*key).part().cache()->kernel().ready());
  ExpectItemsRight(*key, *CacheOf("a"));
}

TEST_F(GpuTest, BuildsTheCpusCachesForEveryAlgorithm) {
  const auto gpus = OpenTestGpus({.scratchpad_count = 1}).value();
  const std::string long_key(200, 'k');
  const std::array keys = {AsBytes(""), AsBytes(long_key)};
  std::vector<std::jthread> threads;
  for (const randomx::Algorithm& algorithm : randomx::Algorithms()) {
    if (gpus[0]->info().key_memory_bytes < 8 * kGiB) threads.clear();
    threads.emplace_back([&] {
      const auto built = gpus[0]->BuildKeys(algorithm.cache, keys, {}).value();
      for (size_t i = 0; i < keys.size(); ++i) {
        const auto expected = cpu::BuildCache(algorithm.cache, keys[i]).value();
        const ItemRun run = static_cast<const GpuKey&>(*built.at(i)).part().cache()->Run(nullptr, nullptr, 0);
        test::Bytes bytes(randomx::kCacheSize);
        ASSERT_EQ(cudaMemcpy(bytes.data(), run.cache, bytes.size(), cudaMemcpyDefault), cudaSuccess);
        EXPECT_EQ(std::memcmp(bytes.data(), expected->bytes(), bytes.size()), 0) << algorithm.name;
        ExpectItemsRight(*built[i], *expected);
      }
    });
  }
}

TEST_F(GpuTest, BuildsKeysAndDatasetsBesideARunningBatch) {
  const auto gpus = OpenTestGpus({.scratchpad_count = 600}).value();
  const auto worker = gpus[0]->NewWorker().value();
  const auto running = gpus[0]->LoadKey(CacheOf("c"), Mode::kLight, {}).value();
  auto building = std::async(std::launch::async, [&] {
    auto keys = gpus[0]->BuildKeys(Rx("rx/0").cache, std::array{AsBytes("a"), AsBytes("b")}, {}).value();
    keys[1] = gpus[0]->BuildDataset(*keys[1], {}).value();
    return keys;
  });
  while (building.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    ExpectRight(HashAll(*worker, Brief("rx/0"), {running.get()}, 600), Brief("rx/0"), {"c"});
  }
  const auto keys = building.get();
  EXPECT_EQ(keys[1]->mode(), Mode::kFast);
  ExpectItemsRight(*keys[1], *CacheOf("b"));
  ExpectRight(HashAll(*worker, Brief("rx/0"), {keys[0].get(), keys[1].get()}, 600), Brief("rx/0"), {"a", "b"});
}

TEST_F(GpuTest, HoldsAsManyKeysAsTheirStatedCostsAllow) {
  const auto gpus = OpenTestGpus({.memory_bytes = 7 * kGiB}).value();
  Backend& gpu = *gpus[0];
  const KeyCost& fast = gpu.info().fast.key_cost;
  const size_t room = (gpu.info().key_memory_bytes - (fast.device_bytes - fast.transient_bytes)) /
                      gpu.info().light.key_cost.device_bytes;
  const randomx::CacheParams& params = Rx("rx/arq").cache;
  const std::vector<ByteSpan> keys(room, AsBytes("a"));
  EXPECT_TRUE(absl::IsCancelled(gpu.BuildKeys(params, keys, {.should_stop = [] { return true; }}).status()));
  auto light = gpu.BuildKeys(params, keys, {}).value();
  const auto dataset = gpu.BuildDataset(*light[0], {}).value();
  EXPECT_TRUE(absl::IsResourceExhausted(gpu.BuildKeys(params, {keys.data(), 1}, {}).status()));
  light[0].reset();
  EXPECT_EQ(gpu.BuildKeys(params, {keys.data(), 1}, {}).status(), absl::OkStatus());
  EXPECT_TRUE(absl::IsInvalidArgument(gpu.BuildDataset(*dataset, {}).status()));
}

TEST_F(GpuTest, BuildsSeveralDatasetsAtOnce) {
  const auto gpus = OpenTestGpus({.scratchpad_count = 1}).value();
  const size_t count =
      std::min<size_t>(3, gpus[0]->info().key_memory_bytes / gpus[0]->info().fast.key_cost.device_bytes);
  const std::array caches = {CacheOf("a"), CacheOf("b"), CacheOf("c")};
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (const auto& cache : std::span(caches).first(count)) {
    threads.emplace_back([&] { ExpectItemsRight(*gpus[0]->LoadKey(cache, Mode::kFast, {}).value(), *cache); });
  }
}

// Short enough for compute-sanitizer's racecheck. Opening the GPU runs Argon2d and the kernels that compute items.
TEST_F(GpuTest, RunsEveryKernelBriefly) {
  const auto cluster = Open({.scratchpad_count = 16});
  Device& device = *cluster->devices[0];
  device.hardware.multiprocessor_count = 1;  // Several teams to a warp.
  const auto key = LoadKey(*cluster->devices[0], *CacheOf("a"), Mode::kLight, {}).value();
  StageTotals totals;
  const auto worker = GpuWorker::Open(device, 16, totals).value();
  static std::array tiny = {Rx("rx/0"), Rx("rx/2")};
  for (randomx::Algorithm& algorithm : tiny) {
    randomx::VmParams& params = algorithm.vm;
    params.iteration_count = 4;
    params.program_count = 1;
    params.l3_size = params.l2_size = 2 * params.l1_size;
    ExpectRight(HashAll(*worker, algorithm, {key.get()}, 16), algorithm, {"a"});
    const std::array programs = {test::RandomProgram(1).bytes};
    std::array<BatchResult, 1> on_chip;
    ASSERT_EQ(worker->RunPrograms(params, programs, GpuWorker::Seating::kOnChip, on_chip), absl::OkStatus());
    EXPECT_EQ(on_chip[0].hash, ExpectedProgramHash(params, programs[0]));
  }
}

// More hashes than fill the GPU once, so that the batch runs in parts, and some parts have only stored items.
TEST_F(GpuTest, RunsALargeLightBatchInParts) {
  const auto cluster = Open({.scratchpad_count = 500});
  cluster->devices[0]->hardware.multiprocessor_count = 2;
  StageTotals totals;
  const auto worker = GpuWorker::Open(*cluster->devices[0], 500, totals).value();
  const auto first = LoadKey(*cluster->devices[0], *CacheOf("a"), Mode::kLight, {}).value();
  const auto second = LoadKey(*cluster->devices[0], *CacheOf("b"), Mode::kFast, {}).value();
  for (const char* name : {"rx/0", "rx/2"}) {
    ExpectRight(HashAll(*worker, Brief(name), {first.get(), second.get()}, 499), Brief(name), {"a", "b"});
  }
}

TEST_F(GpuTest, ServesWithinSmallBudgets) {
  for (const size_t budget : {kGiB, 5 * kGiB / 2, 8 * kGiB}) {
    const auto gpus = OpenTestGpus({.memory_bytes = budget}).value();
    const DeviceInfo& info = gpus[0]->info();
    size_t before = 0, after = 0, total = 0;
    ASSERT_EQ(cudaMemGetInfo(&before, &total), cudaSuccess);
    const auto worker = gpus[0]->NewWorker().value();
    std::vector<std::unique_ptr<DeviceKey>> keys;
    keys.push_back(gpus[0]->LoadKey(CacheOf("a"), info.fast.available ? Mode::kFast : Mode::kLight, {}).value());
    for (;;) {
      auto more = gpus[0]->LoadKey(CacheOf("b"), Mode::kLight, {});
      if (absl::IsResourceExhausted(more.status())) break;
      keys.push_back(std::move(more).value());
    }
    ExpectRight(HashAll(*worker, Brief("rx/0"), {keys[0].get(), keys.back().get()}, 600), Brief("rx/0"), {"a", "b"});
    ASSERT_EQ(cudaMemGetInfo(&after, &total), cudaSuccess);
    EXPECT_LE(static_cast<int64_t>(before - after), budget + (128 << 20));  // The driver's own needs are beside it.
  }
}

TEST_F(GpuTest, ServesOnAfterACancelledBatch) {
  const auto gpus = OpenTestGpus({.scratchpad_count = 64}).value();
  const auto worker = gpus[0]->NewWorker().value();
  for (const Mode mode : {Mode::kLight, Mode::kFast}) {
    EXPECT_TRUE(absl::IsCancelled(gpus[0]->LoadKey(CacheOf("a"), mode, {.should_stop = [] { return true; }}).status()));
    const auto key = gpus[0]->LoadKey(CacheOf("a"), mode, {}).value();
    EXPECT_TRUE(absl::IsCancelled(HashAll(*worker, Rx("rx/0"), {key.get()}, 40, [] { return true; }).status()));
    ExpectRight(HashAll(*worker, Brief("rx/0"), {key.get()}, 33), Brief("rx/0"), {"a"});
  }
}

}  // namespace
}  // namespace rxhash::cuda
