// Hashes a second: under one key that is ready, and under keys that change.
#include <thread>

#include "absl/strings/str_cat.h"
#include "client/bench/load.h"
#include "client/sdk/each_server.h"
#include "engine/cpu/backend.h"
#include "engine/crypto/blake2b.h"
#include "engine/system/mutex.h"
#include "engine/text/text.h"
#include "rxhash/job.h"

namespace rxhash::bench {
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
    const MutexLock lock(mutex_);
    status_.Update(tally_.Add(result));
    if (last_.count < kDigestCount) digest_.Update(AsBytes(result.hash()));
    last_ = {last_.count + 1, SecondsSince(start_)};
  }

  void Fail(const absl::Status& status) {
    const MutexLock lock(mutex_);
    status_.Update(status);
  }

  // Waits for the end of the first burst that reaches `goal`. Results that never pause have no bursts to cut through,
  // so then any moment will do.
  absl::StatusOr<Mark> AwaitBurstEnd(Mark goal, const Subject& subject) {
    constexpr double kPauseSeconds = 0.1;
    constexpr double kLongestBurstSeconds = 1.0;
    goal.count = std::max(goal.count, kDigestCount);
    for (std::optional<double> reached;; std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
      const MutexLock lock(mutex_);
      RXHASH_RETURN_IF_ERROR(status_);
      subject.on_progress(last_.count, std::nullopt);
      if (last_.count < goal.count || last_.seconds < goal.seconds) continue;
      const double now = SecondsSince(start_);
      reached = reached.value_or(now);
      if (now - last_.seconds > kPauseSeconds || now - *reached > kLongestBurstSeconds) return last_;
    }
  }

  void Describe(Rate& rate) {
    const MutexLock lock(mutex_);
    rate.ran_on = tally_.ToString();
    rate.digest = AsText(digest_.Finish<8>());
  }

 private:
  static constexpr int64_t kDigestCount = 32;

  const Time start_ = Clock::Steady().Now();
  Mutex mutex_;
  Mark last_ ABSL_GUARDED_BY(mutex_);
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
  ExecutionTally tally_ ABSL_GUARDED_BY(mutex_);
  crypto::Blake2b digest_ ABSL_GUARDED_BY(mutex_){8};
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

// In light mode, in this process. No key is empty.
absl::StatusOr<v1::HashResponse> HashHere(const randomx::Algorithm& algorithm, const v1::HashRequest& request) {
  RXHASH_ASSIGN_OR_RETURN(const auto backend, cpu::OpenCpu({.threads = 1}));
  RXHASH_ASSIGN_OR_RETURN(const auto worker, backend->NewWorker());
  v1::HashResponse response;
  std::unique_ptr<DeviceKey> key;
  std::string loaded;
  for (const v1::HashItem& item : request.items()) {
    if (std::exchange(loaded, item.key()) != item.key()) {
      RXHASH_ASSIGN_OR_RETURN(const auto cache, cpu::BuildCache(algorithm.cache, AsBytes(item.key())));
      RXHASH_ASSIGN_OR_RETURN(key, backend->LoadKey(cache, Mode::kLight, {}));
    }
    const BatchItem work{key.get(), AsBytes(item.input())};
    BatchResult result;
    RXHASH_RETURN_IF_ERROR(worker->Run({&algorithm, {&work, 1}}, {&result, 1}));
    response.add_results()->set_hash(std::string(AsText(result.hash)));
  }
  return response;
}

// The server may have no CPU back end, so it is asked only for an algorithm that this program lacks.
absl::Status CheckOnCpu(const client::Client& client, v1::HashRequest sample, const std::vector<std::string>& hashes) {
  if (hashes.empty()) return absl::OkStatus();
  sample.mutable_routing()->set_device_kind(v1::DEVICE_KIND_CPU);
  sample.mutable_routing()->set_mode(v1::MODE_LIGHT);
  const randomx::Algorithm* algorithm = randomx::FindAlgorithm(sample.algorithm());
  const auto expected = algorithm != nullptr ? HashHere(*algorithm, sample) : client.Hash(sample);
  for (int i = 0; i < sample.items_size(); ++i) {
    if (const absl::Status fault = expected.ok() ? ExecutionTally().Add(expected->results(i)) : expected.status();
        !fault.ok()) {
      return {fault.code(), absl::StrCat("cannot check on the CPU (--check 0 skips it): ", fault.message())};
    }
    if (expected->results(i).hash() == hashes[i]) continue;
    return absl::DataLossError(absl::StrCat("the CPU disagrees on key ", ToHex(sample.items(i).key()), " and input ",
                                            ToHex(sample.items(i).input())));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Rate> MeasureThroughput(const Subject& subject, double warm_up_seconds, double seconds, int64_t count) {
  RXHASH_ASSIGN_OR_RETURN(const v1::HashRequest request, RequestFor(subject));
  RXHASH_ASSIGN_OR_RETURN(const std::vector<client::Client> servers, DistinctServers(subject.client));
  RXHASH_RETURN_IF_ERROR(PrepareEverywhere(subject.client, request));

  Arrivals arrivals;
  RXHASH_ASSIGN_OR_RETURN(const auto job, client::HashJob::Start(subject.client, request, subject.pacing));
  const std::jthread feeder([&](const std::stop_token& stop) {
    const std::stop_callback cancel(stop, [&] { job->Cancel(); });
    v1::HashItem item;
    uint64_t seed = 0;
    do {
      item.set_input(SyntheticBlob(++seed));
    } while (job->Add(item, [&](const v1::HashResult& result) { arrivals.Add(result); }));
    arrivals.Fail(job->Finish());
  });

  Rate rate{.mode = request.routing().mode()};
  RXHASH_ASSIGN_OR_RETURN(const Arrivals::Mark start, arrivals.AwaitBurstEnd({0, warm_up_seconds}, subject));
  AddStages(servers, -1, rate.stages);
  const Arrivals::Mark goal{start.count + std::max<int64_t>(count, 1), start.seconds + seconds};
  RXHASH_ASSIGN_OR_RETURN(const Arrivals::Mark end, arrivals.AwaitBurstEnd(goal, subject));
  AddStages(servers, +1, rate.stages);
  rate.hash_count = end.count - start.count;
  rate.seconds = end.seconds - start.seconds;
  arrivals.Describe(rate);
  return rate;
}

absl::StatusOr<Rate> MeasureReplay(const Subject& subject, int64_t key_count, int64_t blobs_per_key,
                                   int64_t check_count) {
  v1::HashRequest request;
  request.set_algorithm(subject.algorithm);
  *request.mutable_routing() = subject.routing;
  const int64_t total = key_count * blobs_per_key;
  const int64_t stride = total / std::clamp<int64_t>(check_count, 1, total);
  v1::HashRequest sample = request;
  std::vector<std::string> sample_hashes;
  ExecutionTally tally;
  absl::Status status;

  const Time start = Clock::Steady().Now();
  RXHASH_ASSIGN_OR_RETURN(const auto job, client::HashJob::Start(subject.client, request, subject.pacing));
  v1::HashItem item;
  for (int64_t i = 0; i < total; ++i) {
    if (i % blobs_per_key == 0) item.set_key(FreshKey());
    item.set_input(SyntheticBlob(i));
    const bool sampled = i % stride == stride - 1 && sample.items_size() < check_count;
    if (sampled) *sample.add_items() = item;
    const auto on_result = [&, i, sampled](const v1::HashResult& result) {
      status.Update(tally.Add(result));
      if (!status.ok()) job->Cancel();
      if (sampled) sample_hashes.push_back(result.hash());
      subject.on_progress(i + 1, static_cast<double>(i + 1) / static_cast<double>(total));
    };
    if (!job->Add(item, on_result)) break;
  }
  status.Update(job->Finish());
  const double seconds = SecondsSince(start);
  RXHASH_RETURN_IF_ERROR(status);
  RXHASH_RETURN_IF_ERROR(CheckOnCpu(subject.client, sample, sample_hashes));
  return Rate{
      .hash_count = total, .seconds = seconds, .ran_on = tally.ToString(), .checked_count = std::ssize(sample_hashes)};
}

}  // namespace rxhash::bench
