// Loads a real rxhashd, which it starts, through gRPC on loopback. docs/reference/performance.md describes the
// scenarios.
#include <cstdio>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/strings/str_format.h"
#include "tests/bench/load/harness.h"

ABSL_FLAG(std::vector<std::string>, scenarios,
          std::vector<std::string>({"overhead", "latency", "clients", "overload", "key-changes", "memory", "replay"}),
          "Which to run. There are also in-flight, which measures the memory that rude clients take, and soak, which "
          "fails if a server errs or grows under a fault every minute");
ABSL_FLAG(std::vector<std::string>, server_flags, {}, "Passed to rxhashd, such as --backend=cuda");
ABSL_FLAG(bool, light, false, "Use no dataset for overhead, latency, clients and overload");
ABSL_FLAG(double, seconds, 8.0, "About how long a timed scenario measures");
ABSL_FLAG(double, soak_minutes, 20.0, "How long the soak lasts");
ABSL_FLAG(size_t, clients, 64, "Clients in the clients scenario");
ABSL_FLAG(size_t, batch, 256, "Items in a bulk call of the clients and key-changes scenarios");
ABSL_FLAG(size_t, memory_keys, 50, "Keys in the memory scenario");
ABSL_FLAG(size_t, replay_keys, 100, "Keys in the replay");
ABSL_FLAG(size_t, replay_blocks, 2048, "Blocks under each of them");
ABSL_FLAG(size_t, sample_keys, 16, "How many of them have a sample of their answers checked");

namespace rxhash::bench {
namespace {

bool RunScenarios(const std::vector<std::string>& names, const Settings& settings) {
  const std::map<std::string, bool (*)(const Server&, const Settings&)> steady = {
      {"overhead", Overhead}, {"latency", Latency}, {"clients", Clients}, {"overload", Overload}};
  const std::map<std::string, bool (*)(const Settings&)> cold = {
      {"key-changes", KeyChanges}, {"memory", Memory}, {"replay", Replay}, {"in-flight", InFlight}, {"soak", Soak}};
  for (const std::string& name : names) {
    if (!steady.contains(name) && !cold.contains(name)) throw std::runtime_error("there is no scenario " + name);
  }
  bool sound = true;
  std::optional<Server> server;
  for (const std::string& name : names) {
    if (cold.contains(name)) {
      server.reset();  // It holds the GPU's memory.
    } else if (!server) {
      server.emplace(settings, settings.mode == v1::MODE_LIGHT ? std::vector<std::string>{"--mode=light"}
                                                               : std::vector<std::string>{});
      server->PrepareSteadyKey(settings.mode);
    }
    absl::PrintF("%s\n", name);
    sound &= server ? steady.at(name)(*server, settings) : cold.at(name)(settings);
  }
  return sound;
}

}  // namespace
}  // namespace rxhash::bench

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  setlinebuf(stdout);
  const rxhash::bench::Settings settings = {
      .server_flags = absl::GetFlag(FLAGS_server_flags),
      .mode = absl::GetFlag(FLAGS_light) ? rxhash::v1::MODE_LIGHT : rxhash::v1::MODE_FAST,
      .seconds = absl::GetFlag(FLAGS_seconds),
      .soak_minutes = absl::GetFlag(FLAGS_soak_minutes),
      .client_count = std::max<size_t>(1, absl::GetFlag(FLAGS_clients)),
      .batch_size = absl::GetFlag(FLAGS_batch),
      .memory_key_count = absl::GetFlag(FLAGS_memory_keys),
      .replay_key_count = absl::GetFlag(FLAGS_replay_keys),
      .blocks_per_key = absl::GetFlag(FLAGS_replay_blocks),
      .sample_key_count = std::max<size_t>(1, absl::GetFlag(FLAGS_sample_keys))};
  try {
    return rxhash::bench::RunScenarios(absl::GetFlag(FLAGS_scenarios), settings) ? 0 : 1;
  } catch (const std::exception& error) {
    absl::FPrintF(stderr, "load_bench: %s\n", error.what());
    return 2;
  }
}
