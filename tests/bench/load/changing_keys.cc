// Scenarios with keys that the server has never seen, each on a server of its own.
#include <atomic>
#include <numeric>

#include "absl/strings/str_format.h"
#include "rxhash/job.h"
#include "tests/bench/load/harness.h"

namespace rxhash::bench {
namespace {

// So few different blobs for each key that librandomx can check every answer.
constexpr uint64_t kBlobsPerKey = 13;
constexpr double kKeySeconds = 2.0;
constexpr size_t kSamplesPerKey = 16;

void VerifyAndKeep(const client::Client& client, uint64_t key, uint64_t first_blob, size_t count, Answers& answers) {
  v1::VerifyRequest request = Proofs(NthKey(key), 0, 0);
  for (size_t i = 0; i < count; ++i) request.add_items()->set_input(NthBlob((first_blob + i) % kBlobsPerKey));
  const absl::StatusOr<v1::VerifyResponse> response = client.Verify(request);
  if (!response.ok()) return answers.AddErrors(count);
  for (size_t i = 0; i < count; ++i) answers.Add(key, (first_blob + i) % kBlobsPerKey, response->results(i));
}

// What librandomx makes of a chain with every core: each with a key of its own in light mode, or all building one
// dataset after another. Both are worked out from a part of one key's work.
void PrintReferenceRate(size_t blocks_per_key) {
  constexpr size_t kHashCount = 64;
  constexpr size_t kDatasetParts = 16;
  const size_t threads = std::thread::hardware_concurrency();
  std::vector<double> rates(threads);
  OnThreads(threads, [&](size_t thread) {
    const Stopwatch watch;
    const ReferenceKey key(AsBytes(NthKey(thread)));
    const double cache_seconds = watch.seconds();
    const std::string blob = NthBlob(thread);
    const std::vector<BatchItem> items(kHashCount, {.input = AsBytes(blob)});
    std::vector<BatchResult> results(kHashCount);
    Must(ReferenceMachine(key, Mode::kLight).Run({&randomx::Algorithms().front(), items}, results));
    rates[thread] = blocks_per_key / (cache_seconds + (watch.seconds() - cache_seconds) / kHashCount * blocks_per_key);
  });
  ReferenceKey key(AsBytes(NthKey(0)));
  const Stopwatch watch;
  key.BuildDataset(threads, randomx::kDatasetItemCount / kDatasetParts);
  absl::PrintF(
      "  librandomx on %d threads: %.0f blocks/s in light mode; with datasets, their builds alone allow %.0f\n",
      threads, std::reduce(rates.begin(), rates.end()), blocks_per_key / (watch.seconds() * kDatasetParts));
}

}  // namespace

bool KeyChanges(const Settings& settings) {
  constexpr size_t kShareClients = 4;
  constexpr size_t kBulkClients = 4;
  Answers answers;
  std::array<std::vector<double>, 2> times;  // Of shares under the previous key, and under the current one.
  {
    const Server server(settings);
    server.PrepareSteadyKey(v1::MODE_LIGHT);
    Mutex mutex;
    const Stopwatch watch;
    OnThreads(kShareClients + kBulkClients, [&](size_t i) {
      const client::Client client = server.Connect();
      for (uint64_t call = 0; watch.seconds() < settings.seconds; ++call) {
        // Half of the clients are a key behind, as miners with an old job are.
        const uint64_t current = 1 + watch.seconds() / kKeySeconds;
        const double start = watch.seconds();
        VerifyAndKeep(client, current - 1 + i % 2, call, i < kShareClients ? 1 : settings.batch_size, answers);
        if (i >= kShareClients) continue;
        const double seconds = watch.seconds() - start;
        watch.SleepUntil(start + 4 * std::min(seconds, 0.05));
        const MutexLock lock(mutex);
        times[i % 2].push_back(seconds);
      }
    });
  }
  absl::PrintF("  a new key every %.0f s under shares and batches of %d\n", kKeySeconds, settings.batch_size);
  for (size_t i = 0; i < times.size(); ++i) {
    absl::PrintF("  %d shares under the %s key: median %.1f ms, most %.0f ms\n", times[i].size(),
                 i == 0 ? "old" : "new", 1e3 * Percentile(times[i], 0.5), 1e3 * Percentile(times[i], 1.0));
  }
  return answers.Check();
}

bool Memory(const Settings& settings) {
  constexpr size_t kBudgetMiB = 768;
  constexpr size_t kClientCount = 5;
  Answers answers;
  double idle = 0.0;
  std::atomic<double> most = 0.0;
  {
    const Server server(settings, {absl::StrFormat("--host-memory=%dMiB", kBudgetMiB)});
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
    idle = server.ResidentMiB();
    const std::jthread sampler([&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
        most = std::max(most.load(), server.ResidentMiB());
      }
    });
    OnThreads(kClientCount, [&](size_t i) {
      const client::Client client = server.Connect();
      for (size_t key = i; key < settings.memory_key_count; key += kClientCount)
        VerifyAndKeep(client, key, 0, 8, answers);
    });
  }
  absl::PrintF("  %d keys within %d MiB: at most %.0f MiB resident, which is %+.1f%%; %.0f MiB with no key\n",
               settings.memory_key_count, kBudgetMiB, most.load(), 100 * (most / kBudgetMiB - 1), idle);
  PrintTarget("within the budget plus 15%", most <= 1.15 * kBudgetMiB);
  return answers.Check();
}

bool Replay(const Settings& settings) {
  const size_t key_stride = std::max<size_t>(1, settings.replay_key_count / settings.sample_key_count);
  const size_t blob_stride = std::max<size_t>(1, settings.blocks_per_key / kSamplesPerKey);
  Answers answers;
  std::map<std::string, size_t> counts;  // By what ran.
  {
    const Server server(settings);
    const client::Client client = server.Connect();
    const Stopwatch watch;
    double first_answer = 0.0;
    const auto job = Must(client::VerifyJob::Start(client, Proofs("", 0, 0)));
    const size_t total = settings.replay_key_count * settings.blocks_per_key;
    for (size_t block = 0; block < total; ++block) {
      const size_t key = block / settings.blocks_per_key;
      v1::VerifyItem item;
      item.set_key(NthKey(key));
      item.set_input(NthBlob(block));
      const bool is_sample = (key + 1) % key_stride == 0 && block % blob_stride == 0;
      job->Add(std::move(item), [&, key, block, is_sample](const v1::VerifyResult& result) {
        if (block == 0) first_answer = watch.seconds();
        if (is_sample || result.verdict() != v1::VERDICT_VALID) answers.Add(key, block, result);
        ++counts[result.execution().device() + (result.execution().mode() == v1::MODE_FAST ? " fast" : " light")];
      });
    }
    Must(job->Finish());
    const double rate = total / watch.seconds();
    absl::PrintF("  %d keys of %d blocks from cold in %.1f s: %.0f blocks/s; the first answer after %.1f s\n",
                 settings.replay_key_count, settings.blocks_per_key, watch.seconds(), rate, first_answer);
    const v1::GetServerInfoResponse info = Must(client.GetServerInfo());
    for (const v1::Device& device : info.devices()) {
      absl::PrintF("  %s: %d fast and %d light, in %d batches and %.1f s\n", device.name(),
                   counts[device.name() + " fast"], counts[device.name() + " light"], device.batch_count(),
                   device.busy_seconds());
    }
    if (info.devices_size() > 1) PrintTarget("9,000 blocks/s on an H100", rate >= 9000);
  }
  PrintReferenceRate(settings.blocks_per_key);
  return answers.Check();
}

}  // namespace rxhash::bench
