// Times batches on the CUDA back end alone, without the server, for work on the kernels.
//
//   gpu_bench [SETTING...]
//
// A setting is words such as "algorithm=rx/2 mode=light count=1024", each of which stays in force for the later
// settings. The others are keys, warps, slice, one_shape, scratchpads, memory (GiB), placement, and pause (milliseconds
// before the batch, for a light key to be compiled). Zero is the default.

#include <chrono>
#include <cstdio>
#include <map>
#include <thread>

#include "absl/strings/str_split.h"
#include "engine/cpu/backend.h"
#include "engine/cuda/backend.h"

namespace rxhash {
namespace {

using Setting = std::map<std::string, std::string>;

double Now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

std::shared_ptr<const randomx::Cache> CacheFor(const randomx::Algorithm& algorithm, size_t number) {
  static std::map<std::pair<randomx::CacheParams, size_t>, std::shared_ptr<const randomx::Cache>> caches;
  auto& cache = caches[{algorithm.cache, number}];
  if (!cache) cache = cpu::BuildCache(algorithm.cache, BytesOf(number)).value();
  return cache;
}

absl::Status Measure(const Setting& setting) {
  const auto number = [&](const char* name) { return setting.contains(name) ? std::stoul(setting.at(name)) : 0; };
  const randomx::Algorithm* algorithm = randomx::FindAlgorithm(setting.at("algorithm"));
  if (algorithm == nullptr) return absl::InvalidArgumentError("unknown algorithm");
  const Mode mode = setting.at("mode") == "light" ? Mode::kLight : Mode::kFast;
  const auto gpus = cuda::OpenGpus({.gpus = {0},
                                    .memory_bytes = number("memory") << 30,
                                    .light_only = mode == Mode::kLight,
                                    .placement = cuda::ParsePlacement(setting.at("placement")).value(),
                                    .scratchpad_count = number("scratchpads"),
                                    .warps_per_multiprocessor = static_cast<uint32_t>(number("warps")),
                                    .slice_iterations = static_cast<uint32_t>(number("slice")),
                                    .one_shape = number("one_shape") != 0});
  if (!gpus.ok()) return gpus.status();
  cuda::GpuBackend& gpu = *gpus->front();
  const auto worker = gpu.NewWorker().value();
  std::vector<std::unique_ptr<DeviceKey>> keys(std::max<size_t>(1, number("keys")));
  double load_seconds = 0;
  for (size_t k = 0; k < keys.size(); ++k) {
    const auto cache = CacheFor(*algorithm, k);
    const double start = Now();
    keys[k] = gpu.LoadKey(cache, mode, {}).value();
    load_seconds = Now() - start;
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(number("pause")));

  std::vector<BatchItem> items(number("count") != 0 ? number("count") : gpu.info().in(mode).full_batch_size);
  std::vector<uint64_t> inputs(items.size());
  for (size_t i = 0; i < items.size(); ++i) items[i] = {keys[i % keys.size()].get(), BytesOf(inputs[i] = i)};
  std::vector<BatchResult> results(items.size());
  const cuda::StageSeconds before = gpu.stage_seconds();
  const double start = Now();
  if (absl::Status status = worker->Run({algorithm, items}, results); !status.ok()) return status;
  const double seconds = Now() - start;
  const cuda::StageSeconds after = gpu.stage_seconds();
  std::printf("%6zu %6.0f %6.3f %5.0f", items.size(), items.size() / seconds, seconds, load_seconds * 1e3);
  using S = cuda::StageSeconds;
  for (const auto stage : {&S::seed, &S::fill, &S::generate, &S::compile, &S::execute, &S::final_hash}) {
    std::printf(" %7.1f", (after.*stage - before.*stage) * 1e3);
  }
  std::printf(" %7.1f", after.longest_launch * 1e3);
  return absl::OkStatus();
}

}  // namespace
}  // namespace rxhash

int main(int argc, char** argv) {
  rxhash::Setting setting = {{"algorithm", "rx/0"}, {"mode", "fast"}, {"placement", "auto"}};
  std::puts("hashes    H/s      s   key    seed    fill generate compile execute  final longest (ms)");
  for (int i = 1; i < std::max(argc, 2); ++i) {
    const char* words = i < argc ? argv[i] : "";
    for (const absl::string_view word : absl::StrSplit(words, ' ', absl::SkipEmpty())) {
      const std::pair<std::string, std::string> field = absl::StrSplit(word, absl::MaxSplits('=', 1));
      setting[field.first] = field.second;
    }
    const absl::Status status = rxhash::Measure(setting);
    std::printf("%s  %s\n", std::string(status.message()).c_str(), words);
    std::fflush(stdout);
  }
}
