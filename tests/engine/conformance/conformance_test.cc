// What every back end must do, on each of its paths and in each mode. Knows only engine/backend.h.
// A GPU batch takes long whatever its size, so each test runs as few as it can.
#include <algorithm>
#include <atomic>
#include <cfenv>
#include <future>
#include <iterator>

#include "engine/cpu/backend.h"
#include "engine/cpu/key.h"
#include "engine/monero/difficulty.h"
#include "engine/randomx/interpreter.h"
#include "tests/engine/conformance/targets.h"
#include "tests/support/vectors.h"

namespace rxhash::test {
namespace {

using randomx::Algorithm;

const Algorithm& Rx(std::string_view name) { return *randomx::FindAlgorithm(name); }
CacheId IdOf(const HashVector& vector) { return {vector.algorithm->cache, vector.key}; }

// The behaviour tests use the cheapest algorithm, under two keys, with the interpreter's answers.
const Algorithm& Cheap() { return Rx("rx/arq"); }

std::shared_ptr<const randomx::Cache> CheapCache(size_t key) {
  return SharedCaches(std::array{CacheId{Cheap().cache, Bytes(32 * key, 0xb0)}}).front();
}

const Bytes& CheapInput(size_t index) {
  static const std::array inputs = {Bytes(76, 1), Bytes(), Bytes(129, 2), Bytes(65536, 3)};
  return inputs.at(index);
}

std::string CheapHash(size_t key, size_t input) {
  static std::map<std::pair<size_t, size_t>, std::string> known;
  std::string& hash = known[{key, input}];
  if (!hash.empty()) return hash;
  const auto read_item = [cache = CheapCache(key)](uint32_t index) { return ComputeDatasetItem(*cache, index); };
  Bytes scratchpad(Cheap().vm.l3_size);
  return hash = ToHex(InterpretHash(Cheap().vm, CheapInput(input), read_item, scratchpad));
}

class Conformance : public testing::TestWithParam<Target> {
 protected:
  void SetUp() override {
    const absl::StatusOr<Backend*> opened = GetParam().open();
    if (!opened.ok() && GetParam().is_absent(opened.status())) GTEST_SKIP() << opened.status().message();
    ASSERT_EQ(opened.status(), absl::OkStatus());
    backend_ = *opened;
    if (!mode_info().available) GTEST_SKIP() << mode_info().placement;
    if (BuildsSlowly() && !FullRun())
      GTEST_SKIP() << "without RXHASH_TEST_FULL only CpuFastMode builds a dataset on the CPU";
  }

  const ModeInfo& mode_info() const { return backend_->info().in(GetParam().mode); }
  bool OnCpu() const { return backend_->info().kind == DeviceKind::kCpu; }
  bool BuildsSlowly() const { return OnCpu() && GetParam().mode == Mode::kFast; }

  size_t KeyCapacity() const {
    if (OnCpu()) return BuildsSlowly() ? 1 : CacheCapacity();
    return std::clamp<size_t>(backend_->info().key_memory_bytes / mode_info().key_cost.device_bytes, 1,
                              CacheCapacity());
  }

  std::unique_ptr<DeviceKey> Load(std::shared_ptr<const randomx::Cache> cache) const {
    return backend_->LoadKey(std::move(cache), GetParam().mode, {}).value();
  }

  // One batch, or on the CPU one for each worker if there is work enough.
  std::vector<BatchResult> Run(const Algorithm& algorithm, std::span<const BatchItem> items) const {
    const size_t workers = OnCpu() ? backend_->info().worker_count : 1;
    const size_t share = std::max((items.size() + workers - 1) / workers, 2 * mode_info().full_batch_size);
    std::vector<BatchResult> results(items.size());
    std::vector<std::future<absl::Status>> runs;
    for (size_t at = 0; at < items.size(); at += share) {
      runs.push_back(std::async(std::launch::async, [&, at, size = std::min(share, items.size() - at)] {
        return backend_->NewWorker().value()->Run({&algorithm, items.subspan(at, size)},
                                                  std::span(results).subspan(at, size));
      }));
    }
    for (auto& run : runs) EXPECT_EQ(run.get(), absl::OkStatus());
    return results;
  }

  // The vectors that this run has time for: those of the keys that are `always` wanted, or of all keys, and of each key
  // an even spread, or all.
  std::vector<HashVector> Sample(const std::vector<HashVector>& vectors, bool (*always)(const Bytes& key)) const {
    std::map<std::pair<Bytes, const Algorithm*>, std::vector<HashVector>> groups;
    for (const HashVector& vector : vectors) {
      if (always(vector.key) || (FullRun() && !BuildsSlowly()))
        groups[{vector.key, vector.algorithm}].push_back(vector);
    }
    const size_t most = GetParam().interprets ? (FullRun() ? 10 : 1) : (FullRun() ? SIZE_MAX : 11);
    std::vector<HashVector> sample;
    for (const auto& [id, group] : groups) {
      const size_t count = std::min(most, group.size());
      for (size_t i = 0; i < count; ++i) sample.push_back(group[i * group.size() / count]);
    }
    return sample;
  }

  // Checks hashes and verdicts, with as many keys at a time as fit and one batch for each algorithm.
  void Check(const std::vector<HashVector>& vectors) const {
    ASSERT_FALSE(vectors.empty());
    std::vector<CacheId> ids;
    std::ranges::transform(vectors, std::back_inserter(ids), IdOf);
    std::ranges::sort(ids);
    ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
    if (ids.size() <= CacheCapacity()) SharedCaches(ids);
    for (size_t at = 0; at < ids.size(); at += KeyCapacity()) {
      const auto part = std::span(ids).subspan(at, std::min(KeyCapacity(), ids.size() - at));
      std::map<CacheId, std::unique_ptr<DeviceKey>> keys;
      for (const auto& cache : SharedCaches(part)) keys[{cache->params, cache->key}] = Load(cache);
      for (const Algorithm& algorithm : randomx::Algorithms()) CheckBatch(algorithm, keys, vectors);
    }
  }

  Backend* backend_ = nullptr;

 private:
  void CheckBatch(const Algorithm& algorithm, const std::map<CacheId, std::unique_ptr<DeviceKey>>& keys,
                  const std::vector<HashVector>& vectors) const {
    std::vector<BatchItem> items;
    std::vector<const HashVector*> expected;
    for (const HashVector& vector : vectors) {
      if (vector.algorithm != &algorithm || !keys.contains(IdOf(vector))) continue;
      items.push_back({keys.at(IdOf(vector)).get(), vector.input});
      expected.push_back(&vector);
    }
    const std::vector<BatchResult> results = Run(algorithm, items);
    for (size_t i = 0; i < items.size(); ++i) {
      const HashVector* vector = expected[i];
      SCOPED_TRACE(testing::Message() << algorithm.name << ", key " << ToHex(vector->key) << ", item " << i << " of "
                                      << items.size() << ", " << vector->input.size() << " bytes");
      ASSERT_EQ(ToHex(results[i].hash), vector->hash);
      if (vector->commitment.empty()) continue;
      EXPECT_EQ(ToHex(randomx::Commitment(vector->input, results[i].hash)), vector->commitment);
    }
  }
};

TEST_P(Conformance, GeneratedAndEdgeVectors) {
  std::vector<Row> rows = OwnTable("generated_vectors.tsv");
  std::ranges::copy(OwnTable("edge_vectors.tsv"), std::back_inserter(rows));
  Check(Sample(HashVectors(rows), [](const Bytes& key) {
    return AsText(key) == "test key 000" || AsText(key) == "generator key 33" || key.size() == 60 || key.size() == 61 ||
           key.size() == 200;
  }));
}

TEST_P(Conformance, PublishedVectorsAndMainnetBlocks) {
  RXHASH_REQUIRE_PUBLIC_DATA();
  std::vector<HashVector> blocks;
  for (const Row& row : PublicTable("mainnet_blocks.tsv")) {
    blocks.push_back({&Rx("rx/0"), FromHex(row.at("seed_hash")), FromHex(row.at("hashing_blob")), row.at("pow_hash")});
  }
  std::vector<HashVector> vectors =
      Sample(HashVectors(PublicTable("published_vectors.tsv")), [](const Bytes&) { return true; });
  std::ranges::copy(Sample(blocks, [](const Bytes& key) { return key.front() == 0xbf; }), std::back_inserter(vectors));
  Check(vectors);
}

// The table has no hashes. But a wrong one would meet such a difficulty less than once in a billion times.
TEST_P(Conformance, RealP2PoolSharesMeetTheirDifficulties) {
  RXHASH_REQUIRE_PUBLIC_DATA();
  const std::vector<Row> rows = PublicTable("p2pool_shares.tsv");
  ASSERT_GT(rows.size(), 4000);
  const size_t count = GetParam().interprets ? 1 : FullRun() || !OnCpu() ? rows.size() : 8;
  const auto row = [&](size_t i) -> const Row& { return rows[i * rows.size() / count]; };
  const auto key = Load(SharedCaches(std::array{CacheId{Rx("rx/0").cache, FromHex(rows[0].at("seed_hash"))}}).front());
  std::vector<Bytes> blobs(count);
  std::vector<BatchItem> items(count);
  for (size_t i = 0; i < count; ++i) {
    ASSERT_EQ(row(i).at("seed_hash"), rows[0].at("seed_hash"));
    items[i] = {key.get(), blobs[i] = FromHex(row(i).at("hashing_blob"))};
  }
  const std::vector<BatchResult> results = Run(Rx("rx/0"), items);
  for (size_t i = 0; i < count; ++i) {
    const monero::Difficulty reached = monero::ReachedDifficulty(results[i].hash);
    const uint64_t difficulty = std::stoull(row(i).at("difficulty"));
    ASSERT_GT(difficulty, 1'000'000'000);
    ASSERT_TRUE(reached.words[1] != 0 || reached.words[0] >= difficulty) << row(i).at("hashing_blob");
  }
}

TEST_P(Conformance, VariantVectors) {
  RXHASH_REQUIRE_PUBLIC_DATA();
  Check(Sample(HashVectors(PublicTable("variants.tsv")), [](const Bytes& key) { return key.empty(); }));
}

TEST_P(Conformance, OtherProjectsVectors) {
  RXHASH_REQUIRE_PUBLIC_DATA();
  // Those of YadaCoin, Scash and Epic Cash.
  Check(Sample(HashVectors(PublicTable("other_projects.tsv")), [](const Bytes& key) {
    return key.size() == 32 && (key.front() == 0x41 || key.front() == 0x3b || key == Bytes(32));
  }));
}

// The least and the most of each parameter that --algorithm-file accepts.
TEST_P(Conformance, ParametersAtTheirLimits) {
  Algorithm least = Rx("rx/0");
  least.name = "least";
  least.cache = {.salt = "8 bytes.", .argon_passes = 1, .argon_lanes = 8, .superscalar_latency = 64};
  least.vm.program_size = 64;
  least.vm.iteration_count = 129;
  least.vm.program_count = 2;
  least.vm.l2_size = least.vm.l1_size;
  least.vm.l3_size = 64 << 10;
  Algorithm most = Rx("rx/2");
  most.name = "most";
  most.cache = least.cache;
  most.vm.iteration_count = FullRun() ? 4096 : 128;
  most.vm.program_count = FullRun() ? 16 : 2;
  most.vm.l2_size = most.vm.l3_size;
  using enum randomx::Op;
  randomx::Frequencies heavy{};
  for (const randomx::Op op : {kIsmulhM, kFdivM, kCbranch, kIstore}) heavy[static_cast<size_t>(op)] = 64;
  most.vm.ops = randomx::OpcodeTable(heavy);

  const auto cache = SharedCaches(std::array{CacheId{least.cache, Bytes()}}).front();
  const std::unique_ptr<DeviceKey> key = Load(cache);
  const BatchItem item = {key.get(), CheapInput(0)};
  for (const Algorithm& algorithm : {least, most}) {
    static std::map<std::string_view, Hash256> expected;
    Bytes scratchpad(algorithm.vm.l3_size);
    const auto read_item = [&cache](uint32_t index) { return ComputeDatasetItem(*cache, index); };
    if (!expected.contains(algorithm.name))
      expected[algorithm.name] = InterpretHash(algorithm.vm, item.input, read_item, scratchpad);
    EXPECT_EQ(ToHex(Run(algorithm, {&item, 1}).front().hash), ToHex(expected[algorithm.name])) << algorithm.name;
  }
}

TEST_P(Conformance, XorOfAThousandNonces) {
  RXHASH_REQUIRE_PUBLIC_DATA();
  if (!FullRun() || GetParam().interprets) GTEST_SKIP() << "2,000 hashes need RXHASH_TEST_FULL and compiled code";
  std::vector<Row> rows = PublicTable("intermediate.tsv");
  std::erase_if(rows, [](const Row& row) { return !row.at("kind").starts_with("xor_of_1000_v"); });
  ASSERT_EQ(rows.size(), 2);
  ASSERT_EQ(rows[0].at("key"), rows[1].at("key"));
  const auto key = Load(SharedCaches(std::array{CacheId{Rx("rx/0").cache, FromHex(rows[0].at("key"))}}).front());
  for (const Row& row : rows) {
    std::vector<Bytes> blobs(1000, FromHex(row.at("arg")));
    std::vector<BatchItem> items;
    for (uint32_t nonce = 0; nonce < blobs.size(); ++nonce) {
      StoreBytes(&blobs[nonce][39], nonce);
      items.push_back({key.get(), blobs[nonce]});
    }
    Hash256 sum{};
    for (const BatchResult& result : Run(Rx(row.at("kind").ends_with('1') ? "rx/0" : "rx/2"), items)) {
      std::ranges::transform(sum, result.hash, sum.begin(), std::bit_xor{});
    }
    EXPECT_EQ(ToHex(sum), row.at("value")) << row.at("kind");
  }
}

TEST_P(Conformance, KeysModesAndLengthsMixInOneBatch) {
  const KeyCost& light = backend_->info().light.key_cost;
  if (mode_info().key_cost.device_bytes + light.device_bytes > backend_->info().key_memory_bytes) {
    GTEST_SKIP() << "the device has memory for one key";
  }
  const std::array keys = {Load(CheapCache(0)), backend_->LoadKey(CheapCache(1), Mode::kLight, {}).value()};
  EXPECT_EQ(keys[0]->mode(), GetParam().mode);
  EXPECT_EQ(keys[1]->mode(), Mode::kLight);
  // Runs of 1, 2, 3, ... items of each key in turn.
  std::vector<BatchItem> items;
  std::vector<std::string> expected;
  for (size_t run = 1; run <= (GetParam().interprets ? 3 : 10); ++run) {
    for (size_t i = 0; i < run; ++i) {
      items.push_back({keys[run % 2].get(), CheapInput((run + i) % 4)});
      expected.push_back(CheapHash(run % 2, (run + i) % 4));
    }
  }
  std::vector<BatchResult> results(items.size());
  ASSERT_EQ(backend_->NewWorker().value()->Run({&Cheap(), items}, results), absl::OkStatus());
  for (size_t i = 0; i < items.size(); ++i) EXPECT_EQ(ToHex(results[i].hash), expected[i]) << i;
}

TEST_P(Conformance, KeysThatTakeTurnsInOneSlotGiveTheirOwnHashes) {
  const auto worker = backend_->NewWorker().value();
  for (const size_t which : {0, 1, 0}) {
    const auto key = Load(CheapCache(which));
    BatchResult result;
    ASSERT_EQ(worker->Run({&Cheap(), std::array{BatchItem{key.get(), CheapInput(0)}}}, {&result, 1}), absl::OkStatus());
    EXPECT_EQ(ToHex(result.hash), CheapHash(which, 0));
  }
}

TEST_P(Conformance, AKeyInAnotherKeysMemoryGivesItsOwnHashes) {
  if (!OnCpu()) GTEST_SKIP() << "only the CPU builds a key in another's memory";
  if (GetParam().name != "cpu_jit_light" && !FullRun()) GTEST_SKIP() << "every path builds caches with the same code";
  const std::shared_ptr<const randomx::Cache> wanted = CheapCache(1);
  const std::shared_ptr<crypto::Argon2Block[]> memory = cpu::ShareAs<crypto::Argon2Block>(cpu::AllocateCache().value());
  std::copy_n(CheapCache(0)->blocks.get(), randomx::kCacheBlockCount, memory.get());
  const auto cache = backend_->ReplaceCache(memory, wanted->params, wanted->key);
  ASSERT_EQ(cache->blocks, memory);
  const auto key = BuildsSlowly() ? backend_->ReplaceDataset(Load(CheapCache(0)), cache, {}).value() : Load(cache);
  EXPECT_EQ(ToHex(Run(Cheap(), std::array{BatchItem{key.get(), CheapInput(0)}}).front().hash), CheapHash(1, 0));
}

TEST_P(Conformance, AWorkerIsSoundAfterCancellationAndIgnoresTheCallersRounding) {
  const auto key = Load(CheapCache(0));
  const auto worker = backend_->NewWorker().value();
  const std::vector items(40, BatchItem{key.get(), CheapInput(0)});
  std::vector<BatchResult> results(items.size());
  for (const int allowed_polls : {0, 1}) {
    std::atomic<int> polls = 0;
    const absl::Status status = worker->Run({&Cheap(), items, [&] { return polls++ >= allowed_polls; }}, results);
    EXPECT_TRUE(absl::IsCancelled(status)) << "after " << allowed_polls << " polls: " << status;
  }
  EXPECT_EQ(worker->Run({&Cheap(), {}}, {}), absl::OkStatus());
  std::fesetround(FE_UPWARD);
  const absl::Status status = worker->Run({&Cheap(), std::span(items).first(1)}, std::span(results).first(1));
  const volatile double tiny = 1e-300;
  const volatile double sum = 1 + tiny;
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(status, absl::OkStatus());
  EXPECT_GT(sum, 1) << "the caller's rounding mode has changed";
  EXPECT_EQ(ToHex(results[0].hash), CheapHash(0, 0));
}

TEST_P(Conformance, ABuildCanBeCancelled) {
  if (GetParam().mode == Mode::kLight && !OnCpu())
    GTEST_SKIP() << "a light key is only copied, which is too short to stop";
  const auto key = backend_->LoadKey(CheapCache(0), GetParam().mode, {.should_stop = [] { return true; }});
  EXPECT_TRUE(absl::IsCancelled(key.status())) << key.status();
}

TEST_P(Conformance, ReadsTheItemsThatTheSpecificationDefines) {
  const auto cache = CheapCache(1);
  std::vector<uint32_t> indices = {0, randomx::kCacheItemCount - 1, randomx::kCacheItemCount,
                                   randomx::kDatasetBaseItemCount, randomx::kDatasetItemCount - 1};
  for (uint32_t index = 1; index < randomx::kDatasetItemCount; index += 33331) indices.push_back(index);
  const std::vector<randomx::Item> items = Load(cache)->ReadItems(indices).value();
  ASSERT_EQ(items.size(), indices.size());
  for (size_t i = 0; i < items.size(); ++i) ASSERT_EQ(items[i], ComputeDatasetItem(*cache, indices[i])) << indices[i];
}

// One whole dataset, on the path that a server would choose, for the runs that have no time for one on every path. It
// is built over the noise of an old one, as a chain's datasets are.
TEST(CpuFastMode, GivesTheKnownHashesOfBothVersions) {
  std::vector<HashVector> vectors = HashVectors(OwnTable("generated_vectors.tsv"));
  std::erase_if(vectors, [](const HashVector& vector) { return AsText(vector.key) != "test key 000"; });
  for (const char* name : {"rx/0", "rx/2"})
    ASSERT_GT(std::ranges::count(vectors, &Rx(name), &HashVector::algorithm), 0);
  const std::unique_ptr<Backend> cpu = cpu::OpenCpu({}).value();
  cpu::Mapping memory = cpu::AllocatePages(randomx::kDatasetSize, {}, "a test").value();
  std::fill_n(memory.get(), randomx::kDatasetSize, 0x5a);
  auto old = std::make_unique<cpu::CpuKey>(std::move(memory));
  const auto key = cpu->ReplaceDataset(std::move(old), SharedCaches(std::array{IdOf(vectors[0])}).front(), {}).value();
  const auto worker = cpu->NewWorker().value();
  for (const HashVector& vector : vectors) {
    BatchResult result;
    ASSERT_EQ(worker->Run({vector.algorithm, std::array{BatchItem{key.get(), vector.input}}}, {&result, 1}),
              absl::OkStatus());
    EXPECT_EQ(ToHex(result.hash), vector.hash) << vector.algorithm->name << " of " << ToHex(vector.input);
  }
}

INSTANTIATE_TEST_SUITE_P(All, Conformance, testing::ValuesIn(AllTargets()),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace rxhash::test
