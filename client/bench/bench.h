// This folder measures servers as their callers see them: through gRPC, with the client library's own pacing. It sends
// made-up 76-byte blobs that are the same in every run, counts only hashes that were computed, and returns figures. It
// starts no server and prints nothing. Rates are in rates.cc, and the times of single calls in latency.cc.
#pragma once

#include "rxhash/client.h"

namespace rxhash::bench {

struct Subject {
  client::Client client;
  std::string algorithm;
  // Where it names no mode, all but a replay take the best that the server has, since the server's own choice could
  // change in mid-run.
  v1::Routing routing;
  client::Pacing pacing;
  // Hears how many hashes have arrived, and what part of the whole that is, on one thread at a time.
  std::function<void(int64_t, std::optional<double>)> on_progress;
};

struct Rate {
  int64_t hash_count = 0;
  double seconds = 0;
  v1::Mode mode = v1::MODE_UNSPECIFIED;
  std::string ran_on;                   // Such as "gpu0:fast", or "cpu:light:3.0%,gpu0:fast:97.0%".
  std::string digest;                   // Of the first hashes, which every run of an algorithm must agree on.
  std::optional<v1::GpuStages> stages;  // Summed over the GPUs of all servers.
  int64_t checked_count = 0;            // Hashes that the CPU has computed again.

  double per_second() const { return static_cast<double>(hash_count) / seconds; }
};

// Keeps the servers full, and times a whole number of their batches: a GPU answers in bursts that may be seconds apart,
// so the measurement starts and ends at the end of one. It lasts at least `seconds`, and covers at least `count`.
absl::StatusOr<Rate> MeasureThroughput(const Subject& subject, double warm_up_seconds, double seconds, int64_t count);

// Hashes under new keys in turn, as an audit of a chain does. The time includes building every key.
absl::StatusOr<Rate> MeasureReplay(const Subject& subject, int64_t key_count, int64_t blobs_per_key,
                                   int64_t check_count);

struct Times {
  std::vector<double> seconds;  // Of each run.
  v1::Mode mode = v1::MODE_UNSPECIFIED;
  std::string ran_on;
};

// The time for one call, after one that warms the server up.
absl::StatusOr<Times> MeasureLatency(const Subject& subject, int64_t batch_size, int64_t run_count);

// The time until every server has built a new key.
absl::StatusOr<Times> MeasureNewKey(const Subject& subject, int64_t run_count);

}  // namespace rxhash::bench
