// Times a chain's history on the CUDA back end alone: the most that a scheduler could get from it.
//
//   history_bench KEYS [GIBIBYTES]
//
// Caches are built as soon as there is room, and a batch has as many keys of 2,048 hashes as there are datasets.

#include <chrono>
#include <cstdio>
#include <deque>
#include <future>

#include "engine/cuda/backend.h"

namespace rxhash {
namespace {

constexpr size_t kHashesPerKey = 2048;
using Keys = std::vector<std::unique_ptr<DeviceKey>>;

double Now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

Keys BuildKeys(Backend& gpu, uint64_t first, size_t count) {
  std::vector<uint64_t> numbers(count);
  std::vector<ByteSpan> keys(count);
  for (size_t i = 0; i < count; ++i) keys[i] = BytesOf(numbers[i] = first + i);
  return gpu.BuildKeys(randomx::Algorithms().front().cache, keys, {}).value();
}

void Measure(size_t key_count, size_t memory_bytes) {
  const double opening = Now();
  const auto gpus = cuda::OpenGpus({.gpus = {0}, .memory_bytes = memory_bytes}).value();
  Backend& gpu = *gpus.front();
  const auto worker = gpu.NewWorker().value();
  const DeviceInfo& info = gpu.info();
  const size_t dataset_bytes = info.fast.key_cost.device_bytes - info.fast.key_cost.transient_bytes;
  const size_t cache_bytes = info.light.key_cost.device_bytes;
  const size_t group =
      std::min(info.fast.full_batch_size / kHashesPerKey, info.key_memory_bytes / (dataset_bytes + cache_bytes));
  const size_t groups_ahead =
      (info.key_memory_bytes - group * dataset_bytes) / cache_bytes / std::max<size_t>(1, group);
  std::printf("%s\nopened in %.2f s; %zu scratchpads, %zu keys in a batch, caches for %zu batches\n",
              info.code_path.c_str(), Now() - opening, info.fast.full_batch_size, group, groups_ahead);

  const double start = Now();
  std::deque<std::future<Keys>> building;
  size_t started = 0;
  const auto build_ahead = [&] {
    for (; building.size() < groups_ahead && started < key_count; started += group) {
      building.push_back(std::async(BuildKeys, std::ref(gpu), started, std::min(group, key_count - started)));
    }
  };
  double cache_seconds = 0, dataset_seconds = 0, batch_seconds = 0, mark = start;
  const auto lap = [&] { return -std::exchange(mark, Now()) + Now(); };
  for (build_ahead(); !building.empty();) {
    Keys keys = building.front().get();
    building.pop_front();
    cache_seconds += lap();
    for (auto& key : keys) key = gpu.BuildDataset(*key, {}).value();
    dataset_seconds += lap();
    build_ahead();
    std::vector<BatchItem> items(keys.size() * kHashesPerKey);
    std::vector<uint64_t> inputs(items.size());
    for (size_t i = 0; i < items.size(); ++i) items[i] = {keys[i / kHashesPerKey].get(), BytesOf(inputs[i] = i)};
    std::vector<BatchResult> results(items.size());
    if (!worker->Run({&randomx::Algorithms().front(), items}, results).ok()) std::abort();
    keys.clear();
    batch_seconds += lap();
  }
  std::printf("%.0f blocks/s; %.2f s waiting for caches, and for each key %.1f ms on its dataset and %.1f ms hashing\n",
              key_count * kHashesPerKey / (Now() - start), cache_seconds, dataset_seconds * 1e3 / key_count,
              batch_seconds * 1e3 / key_count);
}

}  // namespace
}  // namespace rxhash

int main(int argc, char** argv) {
  if (argc < 2) return std::puts("usage: history_bench KEYS [GIBIBYTES]"), 2;
  rxhash::Measure(std::stoul(argv[1]), argc > 2 ? std::stoul(argv[2]) << 30 : 0);
}
