// What the load benchmark's scenarios share. Failures throw.
#pragma once

#include <map>
#include <stdexcept>
#include <thread>

#include "engine/system/clock.h"
#include "engine/system/mutex.h"
#include "rxhash/client.h"
#include "tests/bench/reference_library.h"
#include "tests/support/server_process.h"

namespace rxhash::bench {

struct Settings {
  std::vector<std::string> server_flags;
  v1::Mode mode;  // Of the key that the steady scenarios use.
  double seconds;
  double soak_minutes;
  size_t client_count;
  size_t batch_size;
  size_t memory_key_count;
  size_t replay_key_count;
  size_t blocks_per_key;
  size_t sample_key_count;
};

template <typename T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}
inline void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

class Stopwatch {
 public:
  double seconds() const { return ToSeconds(std::chrono::steady_clock::now() - start_); }
  void SleepUntil(double time) const { std::this_thread::sleep_until(start_ + FromSeconds(time)); }

 private:
  Time start_ = std::chrono::steady_clock::now();
};

// The value that `fraction` of the samples do not exceed. Not a number if there are none.
double Percentile(std::vector<double> samples, double fraction);

// Different for each index: 32 bytes, and 76 bytes like a Monero hashing blob.
std::string NthKey(uint64_t index);
std::string NthBlob(uint64_t index);

// Blobs from `first_blob` on, at a difficulty that every hash meets.
v1::VerifyRequest Proofs(const std::string& key, uint64_t first_blob, size_t count);

// A server on loopback.
class Server {
 public:
  // Waits until it is ready.
  explicit Server(const Settings& settings, const std::vector<std::string>& more_flags = {},
                  const std::string& shell_setup = "");

  // A connection of its own, which the server takes for another client.
  client::Client Connect() const;

  const std::string& address() const { return process_->address(); }
  test::ServerProcess& process() const { return *process_; }

  // A number of /proc/PID/status, such as "Threads".
  double Status(const std::string& name) const;
  double ResidentMiB() const { return Status("VmRSS") / 1024; }

  // Has NthKey(0) ready on every device that serves.
  void PrepareSteadyKey(v1::Mode mode) const;

  // Hashes nonces under that key until `go_on` is false, and gives how many were done.
  uint64_t HashRange(const std::function<bool(uint64_t done)>& go_on) const;

  // The steady hashes a second of one large job, watched for about `seconds`.
  double LargeJobRate(double seconds) const;

 private:
  std::unique_ptr<test::ServerProcess> process_;
};

// Keeps answers, and then checks them with librandomx. Thread-safe.
class Answers {
 public:
  void Add(uint64_t key, uint64_t blob, const v1::VerifyResult& result);
  void AddErrors(size_t count);

  // Prints the outcome, and gives whether every answer was there and right.
  bool Check() const;

 private:
  mutable Mutex mutex_;
  // By key and blob, with counts.
  std::map<uint64_t, std::map<uint64_t, std::map<std::string, size_t>>> hashes_ ABSL_GUARDED_BY(mutex_);
  size_t error_count_ ABSL_GUARDED_BY(mutex_) = 0;
};

// Prints a target's line.
void PrintTarget(const char* target, bool met);

// Each prints its figures, and gives false for an error or a wrong answer. A missed target is only printed.
bool Overhead(const Server& server, const Settings& settings);
bool Latency(const Server& server, const Settings& settings);
bool Clients(const Server& server, const Settings& settings);
bool Overload(const Server& server, const Settings& settings);
bool KeyChanges(const Settings& settings);
bool Memory(const Settings& settings);
bool Replay(const Settings& settings);
bool InFlight(const Settings& settings);
bool Soak(const Settings& settings);  // It also gives false if a resource has grown.

}  // namespace rxhash::bench
