// Counts the instructions that the JIT and librandomx execute for the same work in rx/0, compiling included and the
// kernel left out. Runs under counting_plugin.cc, through `scripts/test-arm64 --count`. Any disagreement ends the run.
#include <fcntl.h>
#include <randomx.h>
#include <unistd.h>

#include <cstdio>
#include <numeric>
#include <stdexcept>

#include "engine/cpu/backend.h"
#include "engine/cpu/key.h"
#include "engine/cpu/workers.h"
#include "engine/randomx/rounding.h"
#include "tests/arm64/counting_plugin.h"

namespace rxhash::cpu {
namespace {

using Work = std::function<void()>;

void Require(bool holds, const char* otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

uint64_t InstructionsSoFar() {
  std::array<int, 2> ends{};
  Require(pipe2(ends.data(), O_NONBLOCK) == 0, "cannot open a pipe");
  syscall(kCountSystemCall, ends[1]);
  uint64_t count = 0;
  Require(read(ends[0], &count, sizeof count) == sizeof count, "the counting plugin is not loaded");
  for (const int end : ends) close(end);
  return count;
}

double Count(const Work& work) {
  const randomx::ScopedRounding rounding(0);  // A batch of librandomx's leaves the last program's mode behind.
  const uint64_t before = InstructionsSoFar();
  work();
  return static_cast<double>(InstructionsSoFar() - before);
}

// Prints the counts for each of the `units` that the work has.
void Compare(const char* title, size_t units, const Work& ours, const Work& theirs) {
  const double our_count = Count(ours) / static_cast<double>(units);
  const double their_count = Count(theirs) / static_cast<double>(units);
  std::printf("%-36s %12.0f %12.0f %6.2f\n", title, our_count, their_count, our_count / their_count);
}

class Counts {
 public:
  void Print() {
    std::printf("%-36s %12s %12s %6s\n", "instructions", "rxhash", "librandomx", "ratio");
    const ByteSpan key = AsBytes("test key 000");
    const auto build_ours = [&] {
      computer_ = ItemComputer::Compile(BuildCache(rx0_.cache, key).value(), tuning_.shapes).value();
    };
    Compare("cache, and compiling for it", 1, build_ours, [&] { randomx_init_cache(cache_, key.data(), key.size()); });
    CompareItems();

    // The rest of the dataset stays zero. What it holds does not change the work.
    const CpuKey fast(Mapping(static_cast<uint8_t*>(randomx_get_dataset_memory(dataset_)), {.size = 0}));
    const CpuKey light(std::move(computer_));
    CompareHashes("fast hash", fast, true, 16);
    CompareHashes("fast hash, AES by table", fast, false, 16);
    CompareHashes("light hash", light, true, 8);
    CompareHashes("single light hash", light, true, 1);
  }

 private:
  void CompareItems() {
    std::vector<randomx::Item> items(4096);
    Compare(
        "dataset item", items.size(), [&] { computer_.FillDataset(items, 1, {}).IgnoreError(); },
        [&] { randomx_init_dataset(dataset_, cache_, 0, items.size()); });
    Require(memcmp(items.data(), randomx_get_dataset_memory(dataset_), std::span(items).size_bytes()) == 0,
            "the items differ");
  }

  void CompareHashes(const char* title, const CpuKey& key, bool hardware_aes, size_t count) const {
    std::vector<uint64_t> inputs(count);
    std::iota(inputs.begin(), inputs.end(), 0);
    std::vector<BatchItem> items;
    items.reserve(count);
    for (const uint64_t& input : inputs) items.push_back({&key, BytesOf(input)});

    const auto worker = NewJitWorker(tuning_, ChooseAes(hardware_aes), false).value();
    std::vector<BatchResult> ours(count);
    const auto hash_ours = [&] { worker->Run({&rx0_, items}, ours).IgnoreError(); };
    // The first use has AsmJit assemble its samples.
    worker->Run({&rx0_, std::span(items).first(1)}, ours).IgnoreError();

    const randomx_flags flags = RANDOMX_FLAG_JIT | (hardware_aes ? RANDOMX_FLAG_HARD_AES : RANDOMX_FLAG_DEFAULT) |
                                (key.mode() == Mode::kFast ? RANDOMX_FLAG_FULL_MEM : RANDOMX_FLAG_DEFAULT);
    randomx_vm* const machine = randomx_create_vm(flags, cache_, dataset_);
    Require(machine != nullptr, "librandomx has no such machine");
    std::vector<Hash256> theirs(count);
    const auto hash_theirs = [&] {
      randomx_calculate_hash_first(machine, inputs.data(), sizeof inputs[0]);
      for (size_t i = 1; i < count; ++i)
        randomx_calculate_hash_next(machine, &inputs[i], sizeof inputs[i], &theirs[i - 1]);
      randomx_calculate_hash_last(machine, &theirs.back());
    };
    Compare(title, count, hash_ours, hash_theirs);
    randomx_destroy_vm(machine);
    Require(std::ranges::equal(ours, theirs, {}, &BatchResult::hash), "the hashes differ");
  }

  const randomx::Algorithm& rx0_ = randomx::Algorithms().front();
  const Tuning tuning_ = TuningFor(CodePath::kJit);
  ItemComputer computer_;
  randomx_cache* const cache_ = randomx_alloc_cache(randomx_get_flags() | RANDOMX_FLAG_JIT);
  randomx_dataset* const dataset_ = randomx_alloc_dataset(RANDOMX_FLAG_DEFAULT);
};

}  // namespace
}  // namespace rxhash::cpu

int main() {
  try {
    rxhash::cpu::Counts().Print();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "count_instructions: %s\n", error.what());
    return 1;
  }
}
