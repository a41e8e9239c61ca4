// rxhash bench: throughput, one batch's latency, the time to a new key, or a replay shaped like a chain.
#include <random>

#include "absl/strings/str_format.h"
#include "client/cli/progress.h"
#include "client/cli/throughput.h"
#include "engine/cpu/backend.h"
#include "rxhash/job.h"

namespace rxhash::cli {
namespace {

std::string FreshKey() {
  std::random_device random;
  return SyntheticBytes(uint64_t{random()} << 32 | random(), 32);
}

Record Spread(std::vector<double> seconds) {
  std::ranges::sort(seconds);
  return Record()
      .Number("median_seconds", (seconds[(seconds.size() - 1) / 2] + seconds[seconds.size() / 2]) / 2, 6)
      .Number("min_seconds", seconds.front(), 6)
      .Number("max_seconds", seconds.back(), 6)
      .Count("runs", static_cast<int64_t>(seconds.size()));
}

// An item's error fails it too, since a benchmark must not count what was not computed.
absl::StatusOr<v1::HashResponse> HashAll(const client::Client& client, const v1::HashRequest& request) {
  auto response = client.Hash(request);
  if (!response.ok()) return response;
  for (const v1::HashResult& result : response->results()) {
    if (result.has_error()) return absl::AbortedError(result.error().message());
  }
  return response;
}

absl::StatusOr<Record> MeasureLatency(const client::Client& client, v1::HashRequest request,
                                      const BenchOptions& options) {
  if (absl::Status status = PrepareEverywhere(client, request); !status.ok()) return status;
  std::vector<double> seconds;
  ExecutionTally tally;
  uint64_t seed = 0;
  for (int64_t run = 0; run <= options.repeat; ++run) {
    request.clear_items();
    while (request.items_size() < *options.latency_batch_size) request.add_items()->set_input(SyntheticBlob(++seed));
    const Stopwatch stopwatch;
    const auto response = HashAll(client, request);
    if (!response.ok()) return response.status();
    if (run == 0) continue;  // The warm-up.
    seconds.push_back(stopwatch.Seconds());
    for (const v1::HashResult& result : response->results()) tally.Add(result.execution());
  }
  return Record().Count("batch_size", request.items_size()).Append(Spread(seconds)).Text("ran_on", tally.ToString());
}

absl::StatusOr<Record> MeasureNewKey(const client::Client& client, v1::HashRequest request,
                                     const BenchOptions& options) {
  std::vector<double> seconds;
  for (int64_t run = 0; run < options.repeat; ++run) {
    request.set_key(FreshKey());
    const Stopwatch stopwatch;
    if (absl::Status status = PrepareEverywhere(client, request); !status.ok()) return status;
    seconds.push_back(stopwatch.Seconds());
  }
  return Record().Text("mode", Word(request.routing().mode())).Append(Spread(seconds));
}

// In light mode, in this process.
absl::StatusOr<std::vector<std::string>> HashHere(const randomx::Algorithm& algorithm, const v1::HashRequest& request) {
  const auto backend = cpu::OpenCpu({.threads = 1});
  if (!backend.ok()) return backend.status();
  const auto worker = (*backend)->NewWorker();
  if (!worker.ok()) return worker.status();
  std::vector<std::string> hashes;
  absl::StatusOr<std::unique_ptr<DeviceKey>> key;
  const std::string* loaded = nullptr;
  for (const v1::HashItem& item : request.items()) {
    if (loaded == nullptr || item.key() != *loaded) {
      const auto cache = cpu::BuildCache(algorithm.cache, AsBytes(item.key()));
      if (!cache.ok()) return cache.status();
      key = (*backend)->LoadKey(*cache, Mode::kLight, {});
      if (!key.ok()) return key.status();
      loaded = &item.key();
    }
    const BatchItem work{key->get(), AsBytes(item.input())};
    BatchResult result;
    if (absl::Status ran = (*worker)->Run({&algorithm, {&work, 1}}, {&result, 1}); !ran.ok()) return ran;
    hashes.emplace_back(AsText(result.hash));
  }
  return hashes;
}

// The server may have no CPU back end, so it is asked only for an algorithm that this program lacks.
absl::StatusOr<std::vector<std::string>> HashOnCpu(const client::Client& client, v1::HashRequest request) {
  if (const randomx::Algorithm* algorithm = randomx::FindAlgorithm(request.algorithm())) {
    return HashHere(*algorithm, request);
  }
  request.mutable_routing()->set_device_kind(v1::DEVICE_KIND_CPU);
  request.mutable_routing()->set_mode(v1::MODE_LIGHT);
  const auto response = HashAll(client, request);
  if (!response.ok()) return response.status();
  std::vector<std::string> hashes;
  for (const v1::HashResult& result : response->results()) hashes.push_back(result.hash());
  return hashes;
}

absl::Status CheckOnCpu(const client::Client& client, const v1::HashRequest& sample,
                        const std::vector<std::string>& hashes) {
  if (hashes.empty()) return absl::OkStatus();
  const auto expected = HashOnCpu(client, sample);
  if (!expected.ok()) {
    return {expected.status().code(), "cannot check on the CPU (--check 0 skips it): " + MessageOf(expected.status())};
  }
  for (int i = 0; i < sample.items_size(); ++i) {
    if ((*expected)[i] == hashes[i]) continue;
    return absl::DataLossError(absl::StrFormat("the CPU disagrees on key %s and input %s", Hex(sample.items(i).key()),
                                               Hex(sample.items(i).input())));
  }
  return absl::OkStatus();
}

// From cold, so the time includes building every key.
absl::StatusOr<Record> MeasureReplay(const client::Client& client, const Common& common, v1::HashRequest request,
                                     const BenchOptions& options) {
  *request.mutable_routing() = common.routing;
  const int64_t total = *options.replay_key_count * options.blobs_per_key;
  const int64_t stride = total / std::clamp<int64_t>(options.check_count, 1, total);
  v1::HashRequest sample = request;
  std::vector<std::string> sample_hashes;
  ExecutionTally tally;
  absl::Status status;
  Progress progress(common.quiet, "hashes");

  const Stopwatch stopwatch;
  const auto job = client::HashJob::Start(client, request, common.pacing);
  if (!job.ok()) return job.status();
  v1::HashItem item;
  bool running = true;
  for (int64_t i = 0; i < total && running; ++i) {
    if (i % options.blobs_per_key == 0) item.set_key(FreshKey());
    item.set_input(SyntheticBlob(i));
    const bool sampled = i % stride == stride - 1 && sample.items_size() < options.check_count;
    if (sampled) *sample.add_items() = item;
    running = (*job)->Add(item, [&, i, sampled](const v1::HashResult& result) {
      if (result.has_error()) {
        status = absl::AbortedError(result.error().message());
        (*job)->Cancel();
      }
      if (sampled) sample_hashes.push_back(result.hash());
      tally.Add(result.execution());
      progress.Update(i + 1, static_cast<double>(i + 1) / static_cast<double>(total));
    });
  }
  const absl::Status finished = (*job)->Finish();
  const double seconds = stopwatch.Seconds();
  status.Update(finished);
  if (status.ok()) status = CheckOnCpu(client, sample, sample_hashes);
  if (!status.ok()) return status;
  return Record()
      .Number("hashes_per_second", static_cast<double>(total) / seconds, 1)
      .Count("hashes", total)
      .Count("keys", *options.replay_key_count)
      .Number("seconds", seconds, 3)
      .Text("ran_on", tally.ToString())
      .Count("checked_on_cpu", sample.items_size());
}

absl::StatusOr<Record> Measure(const client::Client& client, const Common& common, const v1::HashRequest& request,
                               const BenchOptions& options) {
  if (options.latency_batch_size) return MeasureLatency(client, request, options);
  if (options.new_key) return MeasureNewKey(client, request, options);
  if (options.replay_key_count) return MeasureReplay(client, common, request, options);
  const auto throughput =
      MeasureThroughput(client, common, options.warm_up_seconds.value_or(2),
                        options.seconds.value_or(options.count ? 0 : 10), options.count.value_or(0));
  if (!throughput.ok()) return throughput.status();
  return throughput->ToRecord();
}

}  // namespace

Outcome RunBench(const client::Client& client, const Common& common, const BenchOptions& options) {
  const auto request = BenchRequest(client, common);
  if (!request.ok()) return request.status();
  const auto measured = Measure(client, common, *request, options);
  if (!measured.ok()) return measured.status();

  const Record record = Record().Text("algorithm", request->algorithm()).Append(*measured);
  if (common.json) {
    PrintLine(record.Json());
    return Exit::kOk;
  }
  const std::vector<std::string> names = record.Names();
  const std::vector<std::string> values = record.Values();
  for (size_t i = 0; i < names.size(); ++i) PrintLine(absl::StrFormat("%-23s %s", names[i], values[i]));
  return Exit::kOk;
}

}  // namespace rxhash::cli
