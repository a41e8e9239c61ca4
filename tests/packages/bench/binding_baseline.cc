// What bindings_bench.py compares the packages with: the same work through rxhash.h alone.
//   binding_baseline cpu|gpu light|fast CALL_COUNT BATCH_SIZE
// Prints the median seconds of a call that needs no RandomX and of a single hash, and a batch's hashes a second.
#include <rxhash.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

namespace {

template <typename Function, typename... Arguments>
void Require(Function function, Arguments... arguments) {
  rxhash_error error;
  if (function(arguments..., &error) == RXHASH_OK) return;
  fprintf(stderr, "binding_baseline: %s\n", error.message);
  exit(1);
}

template <typename Work>
double MedianSeconds(size_t count, const Work& work) {
  std::vector<double> times(count);
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    work();
    time = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(times);
  return times[count / 2];
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() != 4) return fputs("usage: binding_baseline cpu|gpu light|fast CALL_COUNT BATCH_SIZE\n", stderr), 2;
  const size_t call_count = std::stoul(words[2]);
  const rxhash_options options = {.size = sizeof options,
                                  .device = words[0] == "gpu" ? RXHASH_DEVICE_GPU : RXHASH_DEVICE_CPU,
                                  .mode = words[1] == "fast" ? RXHASH_MODE_FAST : RXHASH_MODE_LIGHT};
  rxhash_engine* engine = nullptr;
  Require(rxhash_open, &options, &engine);
  const std::array<uint8_t, 32> zeros{};
  const rxhash_key key = {sizeof key, nullptr, zeros.data(), zeros.size()};
  const rxhash_call in_mode = {.size = sizeof in_mode, .mode = options.mode};
  Require(rxhash_prepare_key, engine, &in_mode, &key);

  std::vector<std::array<uint32_t, 19>> blobs(std::stoul(words[3]));
  std::vector<rxhash_item> items;
  for (auto& blob : blobs) {
    blob[0] = items.size();
    items.push_back({sizeof(rxhash_item), nullptr, zeros.data(), zeros.size(), &blob, sizeof blob});
  }
  std::vector<rxhash_result> results(items.size(), {sizeof(rxhash_result)});
  rxhash_item false_claim = items[0];
  false_claim.algorithm = "rx/2";
  false_claim.difficulty.high = 1;
  false_claim.claimed_hash = zeros.data();

  const rxhash_call on_cpu = {.size = sizeof on_cpu, .device = RXHASH_DEVICE_CPU};
  const auto empty_call = [&] { Require(rxhash_verify, engine, nullptr, &false_claim, 1, results.data()); };
  const auto one_hash = [&] { Require(rxhash_hash, engine, &on_cpu, items.data(), 1, results.data()); };
  const auto batch = [&] { Require(rxhash_hash, engine, nullptr, items.data(), items.size(), results.data()); };
  printf("%g\n", MedianSeconds(call_count, empty_call));
  printf("%g\n", MedianSeconds(call_count, one_hash));
  printf("%g\n", items.size() / MedianSeconds(3, batch));
  Require(rxhash_close, engine);
}
