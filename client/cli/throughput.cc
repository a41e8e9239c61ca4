#include "client/cli/throughput.h"

#include <atomic>
#include <mutex>
#include <thread>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/each_server.h"
#include "client/cli/progress.h"
#include "client/sdk/plan.h"
#include "engine/crypto/blake2b.h"
#include "rxhash/job.h"

namespace rxhash::cli {
namespace {

// Records the results of a job as they arrive. Thread-safe.
class Arrivals {
 public:
  // So many hashes had arrived, the last of them at this time.
  struct Mark {
    int64_t count = 0;
    double seconds = 0;
  };

  void Add(const v1::HashResult& result) {
    const std::lock_guard lock(mutex_);
    if (result.has_error()) status_.Update(absl::AbortedError(result.error().message()));
    if (last_.count < kDigestCount) digest_.Update(AsBytes(result.hash()));
    tally_.Add(result.execution());
    last_ = {last_.count + 1, stopwatch_.Seconds()};
  }

  void Fail(const absl::Status& status) {
    const std::lock_guard lock(mutex_);
    status_.Update(status);
  }

  // Waits for the end of the first burst that reaches `goal`. Results that never pause have no bursts to cut through,
  // so then any moment will do.
  absl::StatusOr<Mark> AwaitBurstEnd(Mark goal, Progress& progress) {
    constexpr double kPauseSeconds = 0.1;
    constexpr double kLongestBurstSeconds = 1.0;
    goal.count = std::max(goal.count, kDigestCount);
    for (std::optional<double> reached;; std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
      const std::lock_guard lock(mutex_);
      if (!status_.ok()) return status_;
      progress.Update(last_.count, std::nullopt);
      if (last_.count < goal.count || last_.seconds < goal.seconds) continue;
      const double now = stopwatch_.Seconds();
      reached = reached.value_or(now);
      if (now - last_.seconds > kPauseSeconds || now - *reached > kLongestBurstSeconds) return last_;
    }
  }

  void Describe(Throughput& throughput) {
    const std::lock_guard lock(mutex_);
    throughput.ran_on = tally_.ToString();
    throughput.digest = Hex(AsText(digest_.Finish<8>()));
  }

 private:
  static constexpr int64_t kDigestCount = 32;

  const Stopwatch stopwatch_;
  std::mutex mutex_;
  Mark last_;
  absl::Status status_;
  ExecutionTally tally_;
  crypto::Blake2b digest_{8};
};

// Adds `sign` times the stage times of every GPU to `sum`.
void AddStages(const std::vector<client::Client>& servers, double sign, std::optional<v1::GpuStages>& sum) {
  for (const auto& info : AskEach(servers, std::mem_fn(&client::Client::GetServerInfo))) {
    if (!info.ok()) continue;
    for (const v1::Device& device : info->devices()) {
      if (!device.has_stages()) continue;
      if (!sum) sum.emplace();
      const v1::GpuStages& stages = device.stages();
      sum->set_seed_seconds(sum->seed_seconds() + sign * stages.seed_seconds());
      sum->set_fill_seconds(sum->fill_seconds() + sign * stages.fill_seconds());
      sum->set_generate_seconds(sum->generate_seconds() + sign * stages.generate_seconds());
      sum->set_compile_seconds(sum->compile_seconds() + sign * stages.compile_seconds());
      sum->set_execute_seconds(sum->execute_seconds() + sign * stages.execute_seconds());
      sum->set_final_hash_seconds(sum->final_hash_seconds() + sign * stages.final_hash_seconds());
      sum->set_longest_launch_seconds(std::max(sum->longest_launch_seconds(), stages.longest_launch_seconds()));
    }
  }
}

}  // namespace

std::string SyntheticBytes(uint64_t seed, size_t size) {
  std::string bytes;
  for (Hash512 block = crypto::Blake2b512(BytesOf(seed));; block = crypto::Blake2b512(block)) {
    bytes += AsText(block);
    if (bytes.size() >= size) return bytes.substr(0, size);
  }
}

std::string ExecutionTally::ToString() const {
  double total = 0;
  for (const auto& [where, count] : counts_) total += static_cast<double>(count);
  return absl::StrJoin(counts_, ",", [&](std::string* out, const auto& entry) {
    absl::StrAppendFormat(out, "%s:%s", entry.first.first, Word(entry.first.second));
    if (counts_.size() > 1) absl::StrAppendFormat(out, ":%.1f%%", 100.0 * entry.second / total);
  });
}

absl::StatusOr<v1::HashRequest> BenchRequest(const client::Client& client, const Common& common) {
  const auto info = client.GetServerInfo();
  if (!info.ok()) return info.status();
  v1::HashRequest request;
  request.set_algorithm(common.algorithm.empty() ? "rx/0" : common.algorithm);
  request.set_key(BenchKey());
  v1::Routing& routing = *request.mutable_routing() = common.routing;
  if (routing.mode() == v1::MODE_UNSPECIFIED) routing.set_mode(info->mode());
  if (routing.mode() == v1::MODE_UNSPECIFIED) {
    const auto is_fast = [&](const v1::Device& device) {
      return client::Serves(device, routing) && device.fast().available();
    };
    routing.set_mode(std::ranges::any_of(info->devices(), is_fast) ? v1::MODE_FAST : v1::MODE_LIGHT);
  }
  return request;
}

absl::Status PrepareEverywhere(const client::Client& client, const v1::HashRequest& request) {
  const auto servers = DistinctServers(client);
  if (!servers.ok()) return servers.status();
  v1::PrepareKeyRequest prepare;
  prepare.set_algorithm(request.algorithm());
  prepare.set_key(request.key());
  prepare.set_mode(request.routing().mode());
  prepare.set_device_kind(request.routing().device_kind());
  prepare.set_wait(true);
  absl::Status status;
  for (const auto& answer :
       AskEach(*servers, [&](const client::Client& server) { return server.PrepareKey(prepare); })) {
    status.Update(answer.status());
  }
  return status;
}

Record Throughput::ToRecord() const {
  Record record;
  record.Number("hashes_per_second", rate(), 1).Count("hashes", hash_count).Number("seconds", seconds, 3);
  record.Text("ran_on", ran_on).Text("digest", digest);
  if (!stages) return record;
  return record.Number("seed_seconds", stages->seed_seconds(), 4)
      .Number("fill_seconds", stages->fill_seconds(), 4)
      .Number("generate_seconds", stages->generate_seconds(), 4)
      .Number("compile_seconds", stages->compile_seconds(), 4)
      .Number("execute_seconds", stages->execute_seconds(), 4)
      .Number("final_hash_seconds", stages->final_hash_seconds(), 4)
      .Number("longest_launch_seconds", stages->longest_launch_seconds(), 4);
}

absl::StatusOr<Throughput> MeasureThroughput(const client::Client& client, const Common& common, double warm_up_seconds,
                                             double seconds, int64_t count) {
  const auto request = BenchRequest(client, common);
  if (!request.ok()) return request.status();
  const auto servers = DistinctServers(client);
  if (!servers.ok()) return servers.status();
  if (absl::Status status = PrepareEverywhere(client, *request); !status.ok()) return status;

  Arrivals arrivals;
  const auto job = client::HashJob::Start(client, *request, common.pacing);
  if (!job.ok()) return job.status();
  const std::jthread feeder([&](const std::stop_token& stop) {
    const std::stop_callback cancel(stop, [&] { (*job)->Cancel(); });
    v1::HashItem item;
    uint64_t seed = 0;
    do {
      item.set_input(SyntheticBlob(++seed));
    } while ((*job)->Add(item, [&](const v1::HashResult& result) { arrivals.Add(result); }));
    arrivals.Fail((*job)->Finish());
  });

  Progress progress(common.quiet, "hashes");
  Throughput throughput;
  const auto start = arrivals.AwaitBurstEnd({0, warm_up_seconds}, progress);
  if (!start.ok()) return start.status();
  AddStages(*servers, -1, throughput.stages);
  const auto end =
      arrivals.AwaitBurstEnd({start->count + std::max<int64_t>(count, 1), start->seconds + seconds}, progress);
  if (!end.ok()) return end.status();
  AddStages(*servers, +1, throughput.stages);
  throughput.hash_count = end->count - start->count;
  throughput.seconds = end->seconds - start->seconds;
  arrivals.Describe(throughput);
  return throughput;
}

}  // namespace rxhash::cli
