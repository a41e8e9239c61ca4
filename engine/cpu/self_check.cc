#include "engine/cpu/self_check.h"

#include <algorithm>
#include <bit>
#include <chrono>

#include "engine/cpu/key.h"
#include "engine/cpu/workers.h"
#include "engine/randomx/interpreter.h"
#include "engine/system/status.h"

namespace rxhash::cpu {
namespace {

// A cache of real programs whose memory, but for a little noise at its start, is untouched and so costs nothing.
absl::StatusOr<std::shared_ptr<const randomx::Cache>> HollowCache(const randomx::Algorithm& algorithm) {
  RXHASH_ASSIGN_OR_RETURN(Mapping pages, AllocatePages(randomx::kCacheSize, {.huge = false}, "a self-check"));
  FillScratchpad(algorithm.vm, {}, {pages.get(), 4096});
  return std::make_shared<const randomx::Cache>(
      randomx::Cache{.params = algorithm.cache,
                     .programs = randomx::GenerateSuperscalarPrograms({}, algorithm.cache.superscalar_latency),
                     .blocks = ShareAs<crypto::Argon2Block>(std::move(pages))});
}

// Whole hashes of a much shortened algorithm. The interpreter goes first, with `read_item`.
absl::Status CheckHashes(randomx::Algorithm algorithm, const randomx::DatasetReader& read_item, const CpuKey& key,
                         Worker& worker) {
  algorithm.vm.program_count = 2;
  algorithm.vm.iteration_count = 4;
  algorithm.vm.l2_size = algorithm.vm.l3_size = algorithm.vm.l1_size;
  const std::array items = {BatchItem{&key, AsBytes("first")}, BatchItem{&key, AsBytes("second")}};
  std::vector<uint8_t> scratchpad(algorithm.vm.l3_size);
  std::array<Hash256, items.size()> expected;
  for (size_t i = 0; i < items.size(); ++i)
    expected[i] = InterpretHash(algorithm.vm, items[i].input, read_item, scratchpad);
  std::array<BatchResult, items.size()> results;
  RXHASH_RETURN_IF_ERROR(worker.Run({&algorithm, items}, results));
  if (std::ranges::equal(results, expected, {}, &BatchResult::hash)) return absl::OkStatus();
  return absl::InternalError("compiled programs give a wrong hash");
}

absl::Status CheckBothVersions(const randomx::DatasetReader& read_item, const CpuKey& key, Worker& worker) {
  absl::Status status;
  for (const char* name : {"rx/0", "rx/2"})
    status.Update(CheckHashes(*randomx::FindAlgorithm(name), read_item, key, worker));
  return status;
}

// On a dataset that has noise in the few items that the interpreter asks for, and whose other pages cost nothing.
absl::Status CheckFastMode(Worker& worker) {
  RXHASH_ASSIGN_OR_RETURN(Mapping pages, AllocatePages(randomx::kDatasetSize, {.huge = false}, "a dataset"));
  auto* const items = reinterpret_cast<randomx::Item*>(pages.get());
  const auto read_item = [&](uint32_t index) {
    items[index] = std::bit_cast<randomx::Item>(crypto::Blake2b512(BytesOf(index)));
    return items[index];
  };
  return CheckBothVersions(read_item, CpuKey(std::move(pages)), worker);
}

}  // namespace

absl::Status CheckCodePath(CodePath path, const AesFunctions& aes) {
  if (path == CodePath::kInterpreter) return absl::OkStatus();
  if (!ProcessorHas(CodePath::kJit)) return absl::UnimplementedError("the processor is neither an x86-64 nor an ARM64");
  if (!ProcessorHas(path)) return absl::UnimplementedError("the processor lacks it");
  const Tuning tuning = TuningFor(path);
  RXHASH_ASSIGN_OR_RETURN(const std::unique_ptr<Worker> worker, NewJitWorker(tuning, aes, /*huge_pages=*/false));
  RXHASH_ASSIGN_OR_RETURN(const auto cache, HollowCache(randomx::Algorithms().front()));
  RXHASH_ASSIGN_OR_RETURN(ItemComputer computer, ItemComputer::Compile(cache, tuning.shapes));
  RXHASH_RETURN_IF_ERROR(computer.Check());
  const auto compute_item = [&](uint32_t index) { return ComputeDatasetItem(*cache, index); };
  RXHASH_RETURN_IF_ERROR(CheckBothVersions(compute_item, CpuKey(std::move(computer)), *worker));
  // A process with no room for a dataset can still use light mode.
  const absl::Status fast = CheckFastMode(*worker);
  return absl::IsResourceExhausted(fast) ? absl::OkStatus() : fast;
}

absl::StatusOr<Mapping> AllocateDataset(const Tuning& tuning, const AesFunctions& aes, bool huge_pages) {
  if (!tuning.shapes.empty()) {
    RXHASH_ASSIGN_OR_RETURN(const std::unique_ptr<Worker> worker, NewJitWorker(tuning, aes, /*huge_pages=*/false));
    RXHASH_RETURN_IF_ERROR(CheckFastMode(*worker));
  }
  return AllocatePages(randomx::kDatasetSize, {.huge = huge_pages, .shared = true}, "a dataset");
}

absl::Status CheckVectorsPay(CodePath path) {
  // Vectors need more hashes in lockstep, whose scratchpads crowd the caches.
  constexpr double kRequiredGain = 1.15;
  constexpr int kTrials = 50;
  RXHASH_ASSIGN_OR_RETURN(const auto cache, HollowCache(randomx::Algorithms().front()));
  std::array<ItemComputer, 2> computers;
  RXHASH_ASSIGN_OR_RETURN(computers[0], ItemComputer::Compile(cache, TuningFor(CodePath::kJit).shapes));
  RXHASH_ASSIGN_OR_RETURN(computers[1], ItemComputer::Compile(cache, TuningFor(path).shapes));
  const std::array<uint32_t, 120> indices{};
  std::array<randomx::Item, indices.size()> items;
  // They take turns, so that a busy spell slows both. Each counts with its best trial.
  std::array<double, 2> seconds = {1, 1};
  for (int trial = 0; trial < kTrials; ++trial) {
    for (size_t side = 0; side < seconds.size(); ++side) {
      const auto start = std::chrono::steady_clock::now();
      computers[side].Compute(indices, items.data());
      const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
      seconds[side] = std::min(seconds[side], taken.count());
    }
  }
  if (seconds[0] >= kRequiredGain * seconds[1]) return absl::OkStatus();
  return absl::UnavailableError("it measured no clear gain over scalar code");
}

}  // namespace rxhash::cpu
