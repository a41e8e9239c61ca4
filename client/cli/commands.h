// The commands of the rxhash program. Each prints its results, and returns an exit status or why it failed.
#pragma once

#include "client/audit/node/connection.h"
#include "client/cli/connect.h"
#include "engine/monero/seed.h"
#include "rxhash/client.h"

namespace rxhash::cli {

// In order of gravity.
enum class Exit { kOk = 0, kInvalid = 1, kFailed = 2 };
using Outcome = absl::StatusOr<Exit>;

// The options that every command takes.
struct Common {
  std::string algorithm;  // Empty leaves it to the server.
  v1::Routing routing;
  client::Pacing pacing;
  bool json = false;
  bool quiet = false;  // No progress, even on a terminal.
};

// As typed. With a table, `key` and the difficulties stand in for columns that it lacks.
struct RowOptions {
  std::optional<std::string> file;
  std::optional<std::string> key;
  std::optional<std::string> input;
  std::optional<std::string> block;
  std::optional<std::string> difficulty;
  std::optional<std::string> target;
  std::optional<std::string> block_difficulty;
  std::optional<std::string> claimed_hash;
  std::optional<size_t> nonce_offset;
  std::vector<std::string> forms;
  std::vector<std::string> kept_names;
  bool commitment = false;
};
Outcome RunHash(const client::Client& client, const Common& common, const RowOptions& options);
Outcome RunVerify(const client::Client& client, const Common& common, const RowOptions& options);

struct NonceOptions {
  std::optional<std::string> key;
  std::optional<std::string> input;
  std::optional<int32_t> offset;
  int64_t first = 0;
  std::optional<int64_t> count;  // To the last nonce if absent.
  std::optional<std::string> difficulty;
  std::optional<std::string> target;
  std::vector<std::string> forms;
  std::optional<int64_t> limit;
  bool commitment = false;
};
Outcome RunNonces(const client::Client& client, const Common& common, const NonceOptions& options);

struct InfoOptions {
  bool watch = false;
  double interval_seconds = 1;
  std::optional<int64_t> count;
};
Outcome RunInfo(const client::Client& client, const Common& common, const InfoOptions& options);

struct KeyOptions {
  enum class Action { kList, kPrepare, kRelease } action = Action::kList;
  std::optional<std::string> key;
  bool pin = false;
  std::optional<double> pin_seconds;
  bool background = false;
};
Outcome RunKeys(const client::Client& client, const Common& common, const KeyOptions& options);

struct FollowOptions {
  audit::NodeOptions node;
  monero::SeedSchedule schedule;
  double poll_seconds = 5;
  double pin_seconds = 120;
};
// Runs until a signal stops it. `client` was made from `server`, whose files it reads again in each round.
Outcome RunFollow(const client::Client& client, const ServerFlags& server, const Common& common,
                  const FollowOptions& options);

struct BenchOptions {
  // Each absent one has a default that depends on the kind of run.
  std::optional<double> seconds;
  std::optional<double> warm_up_seconds;
  std::optional<int64_t> count;
  std::optional<int64_t> latency_batch_size;
  std::optional<int64_t> replay_key_count;
  bool new_key = false;
  int64_t repeat = 5;
  int64_t blobs_per_key = 2048;
  int64_t check_count = 16;
};
Outcome RunBench(const client::Client& client, const Common& common, const BenchOptions& options);

struct SweepOptions {
  bool tune = false;
  // Flags of rxhashd, each with the values to try. Every combination is run.
  std::vector<std::pair<std::string, std::vector<std::string>>> dimensions;
  std::vector<std::string> server_arguments;
};
Outcome RunSweep(const Common& common, const BenchOptions& bench, const SweepOptions& options);

}  // namespace rxhash::cli
