// Scenarios under one key that is ready.
#include <grpcpp/create_channel.h>
#include <grpcpp/impl/client_unary_call.h>

#include <atomic>
#include <future>
#include <list>

#include "absl/strings/str_format.h"
#include "rxhash/v1/rxhash.grpc.pb.h"
#include "tests/bench/load/harness.h"

namespace rxhash::bench {
namespace {

struct Totals {
  double busy_seconds = 0.0;
  int64_t gpu_hashes = 0;
  int64_t gpu_batches = 0;
};

Totals TotalsOf(const client::Client& client) {
  Totals totals;
  const v1::GetServerInfoResponse info = Must(client.GetServerInfo());
  for (const v1::Device& device : info.devices()) {
    if (!device.standby()) totals.busy_seconds += device.busy_seconds();
    if (device.kind() != v1::DEVICE_KIND_GPU) continue;
    totals.gpu_hashes += device.hash_count();
    totals.gpu_batches += device.batch_count();
  }
  return totals;
}

double TimeShare(const client::Client& client, uint64_t blob) {
  const v1::VerifyRequest request = Proofs(NthKey(0), blob, 1);
  const Stopwatch watch;
  const v1::VerifyResponse response = Must(client.Verify(request));
  const double seconds = watch.seconds();
  if (response.results(0).verdict() != v1::VERDICT_VALID) throw std::runtime_error(response.ShortDebugString());
  return seconds;
}

// Single shares on an idle server: the time that its device took over each, and the rest of each call's time.
struct IdleShares {
  IdleShares(const Server& server, double seconds) {
    const client::Client client = server.Connect();
    double busy = TotalsOf(client).busy_seconds;
    for (const Stopwatch watch; watch.seconds() < seconds;) {
      const double call = TimeShare(client, hashing.size());
      const double before = std::exchange(busy, TotalsOf(client).busy_seconds);
      hashing.push_back(busy - before);
      overhead.push_back(call - hashing.back());
    }
  }

  std::vector<double> hashing;
  std::vector<double> overhead;
};

// Without the client library's balancing and retries.
std::shared_ptr<grpc::Channel> PlainChannel(const Server& server) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return grpc::CreateCustomChannel(server.address(), grpc::InsecureChannelCredentials(), arguments);
}

// What gRPC alone costs: the times of its own health check on a plain channel, each after `gap` seconds of idleness.
std::vector<double> TimeBareCalls(const Server& server, double gap, double seconds) {
  const auto channel = PlainChannel(server);
  const grpc::internal::RpcMethod check("/grpc.health.v1.Health/Check", grpc::internal::RpcMethod::NORMAL_RPC);
  const v1::GetServerInfoRequest empty;  // Any message without fields will do.
  std::vector<double> times;
  for (const Stopwatch watch; watch.seconds() < seconds; watch.SleepUntil(watch.seconds() + gap)) {
    const double start = watch.seconds();
    grpc::ClientContext context;
    v1::GetServerInfoRequest ignored;
    const grpc::Status status = grpc::internal::BlockingUnaryCall(channel.get(), check, &context, empty, &ignored);
    if (!status.ok()) throw std::runtime_error(status.error_message());
    times.push_back(watch.seconds() - start);
  }
  return times;
}

// Calls that are sent on schedule whatever became of the last, and never retried.
class OpenLoop {
 public:
  explicit OpenLoop(const Server& server) : stub_(PlainChannel(server)) {}

  void Send(const v1::VerifyRequest& request) {
    const auto keep = std::make_shared<Call>();
    std::list<std::shared_ptr<Call>>::iterator call;
    {
      const MutexLock lock(mutex_);
      call = calls_.insert(calls_.end(), keep);
    }
    stub_.async()->Verify(&keep->context, &request, &keep->response, [this, call, keep](const grpc::Status& status) {
      const MutexLock done_lock(mutex_);
      if (status.error_code() == grpc::UNAVAILABLE) {
        refusals_.push_back(keep->watch.seconds());
      } else if (status.error_code() != grpc::CANCELLED) {
        ++(status.ok() ? answer_count : error_count);
      }
      calls_.erase(call);
      emptied_.notify_one();
    });
  }

  std::vector<double> refusals() {
    const MutexLock lock(mutex_);
    return refusals_;
  }

  void CancelAll() {
    std::list<std::shared_ptr<Call>> calls;
    {
      const MutexLock lock(mutex_);
      calls = calls_;
    }
    for (const auto& call : calls) call->context.TryCancel();
    MutexLock lock(mutex_);
    while (!calls_.empty()) lock.Wait(emptied_);
  }

  std::atomic<size_t> answer_count = 0;
  std::atomic<size_t> error_count = 0;

 private:
  struct Call {
    Stopwatch watch;
    grpc::ClientContext context;
    v1::VerifyResponse response;
  };

  v1::RxHashService::Stub stub_;
  Mutex mutex_;
  std::condition_variable emptied_;
  std::list<std::shared_ptr<Call>> calls_ ABSL_GUARDED_BY(mutex_);
  std::vector<double> refusals_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

bool Overhead(const Server& server, const Settings& settings) {
  const IdleShares shares(server, settings.seconds / 3);
  const double median = Percentile(shares.overhead, 0.5);
  const double hash_time = Percentile(shares.hashing, 0.5);
  absl::PrintF(
      "  %d single verifications: hashing takes %.2f ms, and all else %.3f ms (medians; 99th percentile %.3f ms)\n",
      shares.hashing.size(), 1e3 * hash_time, 1e3 * median, 1e3 * Percentile(shares.overhead, 0.99));
  absl::PrintF("  a bare gRPC call, the health check after a hash's time of idleness, takes %.3f ms (median)\n",
               1e3 * Percentile(TimeBareCalls(server, hash_time, settings.seconds / 6), 0.5));
  PrintTarget("under 0.3 ms", median < 0.3e-3);
  return true;
}

bool Latency(const Server& server, const Settings& settings) {
  const double hash_time = Percentile(IdleShares(server, 1.5).hashing, 0.5);
  const client::Client client = server.Connect();
  const Stopwatch watch;
  const double end = 1.0 + settings.seconds;
  std::future<double> bulk_rate = std::async(std::launch::async, [&] {
    const uint64_t count = server.HashRange([&](uint64_t) { return watch.seconds() < end; });
    return count / watch.seconds();
  });
  std::vector<double> times;
  for (watch.SleepUntil(1.0); watch.seconds() < end; watch.SleepUntil(watch.seconds() + 0.005)) {
    times.push_back(TimeShare(client, times.size()));
  }
  const double tail = Percentile(times, 0.99);
  absl::PrintF("  %d shares beside a bulk job at %.0f H/s: median %.2f ms, 99th percentile %.2f ms, most %.2f ms\n",
               times.size(), bulk_rate.get(), 1e3 * Percentile(times, 0.5), 1e3 * tail, 1e3 * Percentile(times, 1.0));
  absl::PrintF("  a hash takes %.2f ms on the idle server, so the 99th percentile is %.2f hash times\n",
               1e3 * hash_time, tail / hash_time);
  PrintTarget("under 3 hash times", tail < 3 * hash_time);
  return true;
}

bool Clients(const Server& server, const Settings& settings) {
  const double large_rate = server.LargeJobRate(settings.seconds * 0.75);
  std::vector<client::Client> clients;
  clients.reserve(settings.client_count);
  for (size_t i = 0; i < settings.client_count; ++i) clients.push_back(server.Connect());
  const Totals before = TotalsOf(clients.front());
  std::atomic<size_t> valid = 0;
  std::atomic<size_t> sent = 0;
  // All stop after the same round. If each looked at the clock, a round that began at the limit would have only some of
  // them, and its small batch would cost up to 5% of the rate.
  constexpr size_t kUndecided = SIZE_MAX;
  std::atomic<size_t> last_round = kUndecided;
  const Stopwatch watch;
  OnThreads(clients.size(), [&](size_t i) {
    for (size_t round = 0; round <= last_round; ++round) {
      size_t expected = kUndecided;
      if (watch.seconds() >= settings.seconds * 0.75) last_round.compare_exchange_strong(expected, round);
      const auto response =
          clients[i].Verify(Proofs(NthKey(0), sent.fetch_add(settings.batch_size), settings.batch_size));
      if (response.ok())
        valid += std::ranges::count(response->results(), v1::VERDICT_VALID, &v1::VerifyResult::verdict);
    }
  });
  const double rate = valid / watch.seconds();
  const Totals after = TotalsOf(clients.front());
  absl::PrintF("  one large job %.0f H/s; %d clients sending %d at a time %.0f H/s, which is %.1f%%; %d errors\n",
               large_rate, clients.size(), settings.batch_size, rate, 100 * rate / large_rate, sent - valid);
  if (const int64_t batches = after.gpu_batches - before.gpu_batches; batches > 0) {
    absl::PrintF("  their %d GPU batches held %d hashes on average\n", batches,
                 (after.gpu_hashes - before.gpu_hashes) / batches);
    PrintTarget("90% of one large job", rate >= 0.9 * large_rate);
  }
  return sent == valid;
}

bool Overload(const Server& server, const Settings& settings) {
  const double capacity = server.LargeJobRate(3.0);
  // Bulk calls, at most about 500 a second.
  const size_t call_size = std::max(32.0, 10 * capacity / 500);
  const double interval = call_size / (10 * capacity);
  const v1::VerifyRequest request = Proofs(NthKey(0), 0, call_size);
  OpenLoop load(server);
  double when_full = 0.0;
  double most = 0.0;
  const Stopwatch watch;
  for (size_t sent = 0; watch.seconds() < settings.seconds; watch.SleepUntil(++sent * interval)) {
    load.Send(request);
    if (sent % 8 != 0) continue;
    most = std::max(most, server.ResidentMiB());
    if (when_full == 0.0 && !load.refusals().empty()) when_full = most;
  }
  const std::vector<double> refusals = load.refusals();
  load.CancelAll();
  const double tail = Percentile(refusals, 0.99);
  absl::PrintF("  10 times %.0f H/s in calls of %d: %d answered, %d refused, %d errors\n", capacity, call_size,
               load.answer_count.load(), refusals.size(), load.error_count.load());
  if (when_full == 0.0) throw std::runtime_error("the queue never filled: give more --seconds");
  absl::PrintF("  a refusal takes %.2f ms (median), %.2f ms (99th percentile), %.2f ms (most)\n",
               1e3 * Percentile(refusals, 0.5), 1e3 * tail, 1e3 * Percentile(refusals, 1.0));
  absl::PrintF("  resident memory %.0f MiB at the first refusal, and at most %.0f MiB after it\n", when_full, most);
  PrintTarget("99% of refusals within 10 ms", tail < 0.010);
  PrintTarget("memory within 5%", most < 1.05 * when_full);
  return load.error_count == 0;
}

}  // namespace rxhash::bench
