#include "tests/bench/load/harness.h"

#include <atomic>
#include <cmath>
#include <fstream>
#include <future>

#include "absl/strings/str_format.h"

namespace rxhash::bench {

double Percentile(std::vector<double> samples, double fraction) {
  if (samples.empty()) return NAN;
  const auto nth = samples.begin() + std::max<ptrdiff_t>(std::ceil(fraction * samples.size()) - 1, 0);
  std::ranges::nth_element(samples, nth);
  return *nth;
}

std::string NthKey(uint64_t index) { return absl::StrFormat("load benchmark key %013d", index); }

std::string NthBlob(uint64_t index) { return absl::StrFormat("%076d", index); }

v1::VerifyRequest Proofs(const std::string& key, uint64_t first_blob, size_t count) {
  v1::VerifyRequest request;
  request.set_key(key);
  request.set_difficulty("1");
  for (size_t i = 0; i < count; ++i) request.add_items()->set_input(NthBlob(first_blob + i));
  return request;
}

Server::Server(const Settings& settings, const std::vector<std::string>& more_flags, const std::string& shell_setup) {
  std::vector<std::string> flags = settings.server_flags;
  flags.insert(flags.end(), more_flags.begin(), more_flags.end());
  process_ = Must(test::ServerProcess::Start(flags, {}, shell_setup));
}

client::Client Server::Connect() const {
  client::Client client = Must(client::Client::Connect({.servers = {address()}}));
  Must(client.WaitUntilReady(std::chrono::seconds(30)));
  return client;
}

double Server::Status(const std::string& name) const {
  std::ifstream status(absl::StrFormat("/proc/%d/status", process_->pid()));
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(name + ":")) return std::stod(line.substr(name.size() + 1));
  }
  throw std::runtime_error("the server has exited:\n" + process_->Log());
}

void Server::PrepareSteadyKey(v1::Mode mode) const {
  v1::PrepareKeyRequest request;
  request.set_key(NthKey(0));
  request.set_mode(mode);
  request.set_wait(true);
  const client::Client client = Connect();
  Must(client.PrepareKey(request));
  const v1::GetServerInfoResponse info = Must(client.GetServerInfo());
  for (const v1::Device& device : info.devices()) {
    absl::PrintF("%s: %s, %d workers%s\n", device.name(), device.model(), device.worker_count(),
                 device.standby() ? ", for checks only" : "");
  }
}

uint64_t Server::HashRange(const std::function<bool(uint64_t done)>& go_on) const {
  v1::HashNoncesRequest request;
  request.set_key(NthKey(0));
  request.set_input(NthBlob(0));
  request.set_nonce_count(int64_t{1} << 31);
  request.set_difficulty("1000000");
  uint64_t done = 0;
  Must(Connect().HashNonces(request, [&](const v1::HashNoncesResponse& response) {
    done = response.next_nonce();
    return go_on(done);
  }));
  return done;
}

double Server::LargeJobRate(double seconds) const {
  // The server's counts at the ends of batches: the GPUs' batches, if there are any.
  struct Mark {
    double seconds = 0.0;
    int64_t hashes = 0;
    int64_t paced_hashes = 0;
  };
  const client::Client client = Connect();
  const Stopwatch watch;
  const auto read_mark = [&] {
    const v1::GetServerInfoResponse info = Must(client.GetServerInfo());
    Mark mark = {.seconds = watch.seconds()};
    for (const v1::Device& device : info.devices()) {
      mark.hashes += device.hash_count();
      if (device.kind() == v1::DEVICE_KIND_GPU || info.devices_size() == 1) mark.paced_hashes += device.hash_count();
    }
    return mark;
  };
  std::vector<Mark> marks = {read_mark()};
  std::future<uint64_t> job =
      std::async(std::launch::async, [&] { return HashRange([&](uint64_t) { return watch.seconds() < seconds; }); });
  while (job.wait_for(std::chrono::milliseconds(10)) != std::future_status::ready) {
    if (const Mark mark = read_mark(); mark.paced_hashes != marks.back().paced_hashes) marks.push_back(mark);
  }
  const double whole_rate = job.get() / watch.seconds();
  watch.SleepUntil(watch.seconds() + 0.3);  // Until the cancelled batch has stopped.
  if (marks.size() < 3) return whole_rate;
  return (marks.back().hashes - marks[1].hashes) / (marks.back().seconds - marks[1].seconds);
}

void Answers::Add(uint64_t key, uint64_t blob, const v1::VerifyResult& result) {
  if (result.verdict() != v1::VERDICT_VALID) return AddErrors(1);
  const MutexLock lock(mutex_);
  ++hashes_[key][blob][result.hash()];
}

void Answers::AddErrors(size_t count) {
  const MutexLock lock(mutex_);
  error_count_ += count;
}

bool Answers::Check() const {
  const MutexLock lock(mutex_);
  const auto hashes = hashes_;  // For the threads below, which do not hold the lock.
  std::atomic<size_t> checked = 0;
  std::atomic<size_t> wrong = 0;
  const size_t threads = std::thread::hardware_concurrency();
  OnThreads(threads, [&](size_t thread) {
    for (size_t i = 0; const auto& [key_index, blobs] : hashes) {
      if (i++ % threads != thread) continue;
      const ReferenceKey key(AsBytes(NthKey(key_index)));
      ReferenceMachine machine(key, Mode::kLight);
      for (const auto& [blob_index, answers] : blobs) {
        const std::string blob = NthBlob(blob_index);
        const BatchItem item = {.input = AsBytes(blob)};
        BatchResult truth;
        Must(machine.Run({&randomx::Algorithms().front(), {&item, 1}}, {&truth, 1}));
        for (const auto& [hash, count] : answers) {
          checked += count;
          wrong += hash == AsText(truth.hash) ? 0 : count;
        }
      }
    }
  });
  absl::PrintF("  %d errors; %d wrong of %d answers under %d keys checked with librandomx\n", error_count_,
               wrong.load(), checked.load(), hashes_.size());
  return error_count_ == 0 && wrong == 0 && checked > 0;
}

void PrintTarget(const char* target, bool met) { absl::PrintF("  target, %s: %s\n", target, met ? "met" : "MISSED"); }

}  // namespace rxhash::bench
