#include "tests/engine/fakes/fake_backend.h"

#include <algorithm>
#include <set>
#include <thread>

#include "engine/system/clock.h"

namespace rxhash::test {
namespace {

using namespace std::chrono_literals;

constexpr size_t kFakeGpuDatasetBytes = randomx::kDatasetSize + randomx::kCacheSize;

class FakeKey : public DeviceKey {
 public:
  FakeKey(FakeDevice& device, std::shared_ptr<const randomx::Cache> cache, Mode mode)
      : device_(device), mode_(mode), cache_(std::move(cache)) {
    Count(1);
  }
  ~FakeKey() override { Count(-1); }

  Mode mode() const override { return mode_; }
  const randomx::Cache& cache() const { return *cache_; }

  absl::StatusOr<std::vector<randomx::Item>> ReadItems(std::span<const uint32_t> indices) const override {
    std::vector<randomx::Item> items;
    for (const uint32_t index : indices) {
      items.push_back(randomx::ComputeDatasetItem(*cache_, index));
      items.back()[0] ^=
          mode_ == Mode::kFast && device_.has_bad_dataset && index > randomx::kDatasetItemCount / 2 ? 1 : 0;
    }
    return items;
  }

 private:
  void Count(ptrdiff_t sign) {
    const KeyCost& cost = device_.info.in(mode_).key_cost;
    for (FakeDevice* holder : mode_ == Mode::kFast ? device_.dataset_holders : std::vector{&device_}) {
      holder->device_bytes.Add(sign * (cost.device_bytes - cost.transient_bytes));
    }
    device_.host_bytes.Add(sign * cost.host_bytes);
  }

  FakeDevice& device_;
  const Mode mode_;
  const std::shared_ptr<const randomx::Cache> cache_;
};

class FakeWorker : public Worker {
 public:
  explicit FakeWorker(FakeDevice& device) : device_(device) {}

  absl::Status Run(const Batch& batch, std::span<BatchResult> results) override {
    std::set<const DeviceKey*> keys;
    for (const BatchItem& item : batch.items) keys.insert(item.key);
    const bool all_fast = std::ranges::all_of(keys, [](const DeviceKey* key) { return key->mode() == Mode::kFast; });
    device_.Record(
        {batch.items.size(), keys.size(), all_fast, std::string(AsText(batch.items.front().input)), batch.gives_way});
    const Time end =
        std::chrono::steady_clock::now() + TimeOf(batch.items.size(), all_fast ? Mode::kFast : Mode::kLight);
    if (!device_.run_gate.Pass(device_.ignores_stop ? nullptr : batch.should_stop))
      return absl::CancelledError("stopped");
    if (absl::Status error(device_.run_error, "a fake error"); !error.ok()) return error;

    for (size_t i = 0; i < results.size(); ++i) {
      const BatchItem& item = batch.items[i];
      const randomx::Cache& cache = static_cast<const FakeKey*>(item.key)->cache();
      if (cache.params != batch.algorithm->cache) return absl::InternalError("a key of another algorithm");
      Hash256& hash = results[i].hash;
      hash = FakeHash(*batch.algorithm, cache.key, item.input);
      hash[0] ^= device_.lies ? 1 : 0;
    }
    std::this_thread::sleep_until(end);
    device_.hash_count += results.size();
    return absl::OkStatus();
  }

 private:
  Duration TimeOf(size_t count, Mode mode) const {
    const ModeInfo& info = device_.info.in(mode);
    const double full_seconds = info.full_batch_size / info.hashes_per_second;
    const double part = (count - 1.0) / std::max(info.full_batch_size - 1.0, 1.0);
    return FromSeconds(device_.time_scale * (info.min_batch_seconds + part * (full_seconds - info.min_batch_seconds)));
  }

  FakeDevice& device_;
};

class FakeBackend : public Backend {
 public:
  explicit FakeBackend(FakeDevice& device) : device_(device) {}
  const DeviceInfo& info() const override { return device_.info; }
  absl::Status fault() const override { return {device_.fault, "a fake fault"}; }

  absl::StatusOr<std::unique_ptr<DeviceKey>> LoadKey(std::shared_ptr<const randomx::Cache> cache, Mode mode,
                                                     const BuildControl& control) override {
    const bool fast = mode == Mode::kFast;
    // A GPU has its own copy of the cache.
    if (info().kind == DeviceKind::kGpu) cache = std::make_shared<randomx::Cache>(*cache);
    auto key = std::make_unique<FakeKey>(device_, std::move(cache), mode);
    if (control.on_progress) control.on_progress(0.5);
    if (!(fast ? device_.dataset_gate : device_.light_gate)
             .Pass(device_.ignores_stop ? nullptr : control.should_stop)) {
      return absl::CancelledError("stopped");
    }
    if (absl::Status error(fast ? device_.dataset_error : device_.light_error, "a fake error"); !error.ok())
      return error;
    ++(fast ? device_.dataset_count : device_.light_count);
    return key;
  }

  absl::StatusOr<std::vector<std::unique_ptr<DeviceKey>>> BuildKeys(const randomx::CacheParams& params,
                                                                    std::span<const ByteSpan> keys,
                                                                    const BuildControl& control) override {
    if (keys.size() > info().cache_build.max_key_count) return absl::InvalidArgumentError("too many keys");
    std::vector<std::unique_ptr<DeviceKey>> built;
    for (const ByteSpan key : keys) {
      auto cache = std::make_shared<randomx::Cache>(params, std::vector(key.begin(), key.end()));
      if (device_.corrupts_caches) cache->key.push_back(0);
      built.push_back(std::make_unique<FakeKey>(device_, std::move(cache), Mode::kLight));
    }
    if (!device_.light_gate.Pass(device_.ignores_stop ? nullptr : control.should_stop))
      return absl::CancelledError("stopped");
    if (absl::Status error(device_.light_error, "a fake error"); !error.ok()) return error;
    device_.own_cache_count += keys.size();
    ++device_.own_cache_calls;
    return built;
  }

  absl::StatusOr<std::unique_ptr<DeviceKey>> BuildDataset(const DeviceKey& light,
                                                          const BuildControl& control) override {
    return LoadKey(std::make_shared<randomx::Cache>(static_cast<const FakeKey&>(light).cache()), Mode::kFast, control);
  }

  absl::StatusOr<std::unique_ptr<Worker>> NewWorker() override { return std::make_unique<FakeWorker>(device_); }

 private:
  FakeDevice& device_;
};

}  // namespace

Hash256 FakeHash(const randomx::Algorithm& algorithm, ByteSpan key, ByteSpan input) {
  crypto::Blake2b hash(32);
  return hash.Update(AsBytes(algorithm.name)).Update(BytesOf(key.size())).Update(key).Update(input).Finish<32>();
}

DeviceInfo FakeCpuInfo() {
  return {.name = "cpu",
          .kind = DeviceKind::kCpu,
          .model = "Fake CPU",
          .code_path = "fake",
          .worker_count = 2,
          .scratchpad_bytes = 4 << 20,
          .light = {true, "computed", {}, 4, 100.0, 0.016},
          .fast = {true, "host memory", {.host_bytes = randomx::kDatasetSize, .build_seconds = 40.0}, 4, 500.0, 0.002}};
}

DeviceInfo FakeGpuInfo(std::string name, size_t dataset_count) {
  return {.name = std::move(name),
          .kind = DeviceKind::kGpu,
          .model = "Fake GPU",
          .code_path = "fake",
          .key_memory_bytes = dataset_count * kFakeGpuDatasetBytes,
          .scratchpad_bytes = size_t{32} << 30,
          .light = {true, "computed", {0, randomx::kCacheSize, 0.05}, 16384, 12000.0, 0.5},
          .fast = {true, "on the GPU", {0, kFakeGpuDatasetBytes, 0.09}, 16384, 20000.0, 0.35}};
}

DeviceInfo FakeCacheBuildingGpuInfo(size_t scratchpad_count, size_t dataset_count, size_t cache_count) {
  DeviceInfo info = FakeGpuInfo();
  info.key_memory_bytes = dataset_count * randomx::kDatasetSize + cache_count * randomx::kCacheSize;
  info.cache_build = {.max_key_count = 64, .seconds = 0.82};
  info.fast.key_cost = {0, kFakeGpuDatasetBytes, 0.025, randomx::kCacheSize};
  // A lone hash, and then so much for each further one.
  for (const auto& [mode, each] : {std::pair(&info.fast, 32e-6), std::pair(&info.light, 60e-6)}) {
    mode->full_batch_size = scratchpad_count;
    mode->hashes_per_second = scratchpad_count / (mode->min_batch_seconds + scratchpad_count * each);
  }
  return info;
}

bool Eventually(const std::function<bool()>& condition) {
  const Time end = std::chrono::steady_clock::now() + 30s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > end) return false;
    std::this_thread::sleep_for(1ms);
  }
  return true;
}

void Gate::Set(size_t tickets) {
  const MutexLock lock(mutex_);
  tickets_ = tickets;
  opened_.notify_all();
}

bool Gate::Pass(const StopCheck& should_stop) {
  MutexLock lock(mutex_);
  if (tickets_ == 0) {
    ++waiting_;
    while (tickets_ == 0 && !(should_stop && should_stop())) lock.Wait(opened_, Clock::Steady().Now() + 2ms);
    --waiting_;
  }
  if (tickets_ == 0) return false;
  --tickets_;
  return true;
}

void Tally::Add(ptrdiff_t amount) {
  const size_t value = now += amount;
  for (size_t seen = peak; seen < value && !peak.compare_exchange_weak(seen, value);) {
  }
}

keys::CacheBuilder FakeCaches::builder() {
  return [this](const randomx::CacheParams& params,
                ByteSpan key) -> absl::StatusOr<std::shared_ptr<const randomx::Cache>> {
    building.Add(1);
    gate.Pass();
    building.Add(-1);
    if (out_of_memory) return absl::ResourceExhaustedError("no memory for a fake cache");
    ++build_count;
    live.Add(1);
    return std::shared_ptr<const randomx::Cache>(new randomx::Cache{params, {key.begin(), key.end()}},
                                                 [this](const randomx::Cache* cache) {
                                                   delete cache;
                                                   live.Add(-1);
                                                 });
  };
}

std::unique_ptr<Backend> FakeDevice::Open() { return std::make_unique<FakeBackend>(*this); }

void FakeDevice::ShareDatasets(const std::vector<FakeDevice*>& members) {
  for (FakeDevice* member : members) {
    member->info.shares_datasets = true;
    member->dataset_holders = members;
  }
}

std::vector<FakeDevice::BatchRecord> FakeDevice::batches() const {
  const MutexLock lock(mutex_);
  return batches_;
}

void FakeDevice::Record(BatchRecord batch) {
  const MutexLock lock(mutex_);
  batches_.push_back(std::move(batch));
}

}  // namespace rxhash::test
