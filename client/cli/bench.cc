// rxhash bench: one measurement of the servers, or a sweep, which measures a new local server for each setting.
#include "client/bench/bench.h"

#include <cmath>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "client/cli/commands.h"
#include "client/cli/progress.h"

namespace rxhash::cli {
namespace {

struct BenchOptions {
  // Each absent one has a default that depends on the kind of run.
  std::optional<double> seconds;
  std::optional<double> warm_up_seconds;
  std::optional<int64_t> count;
  std::optional<int64_t> latency_batch_size;
  std::optional<int64_t> replay_key_count;
  bool new_key = false;
  bool sweep = false;
  bool tune = false;
  int64_t repeat = 5;
  int64_t blobs_per_key = 2048;
  int64_t check_count = 16;
  // Flags of rxhashd, each with the values to try. A sweep runs every combination.
  std::vector<std::pair<std::string, std::vector<std::string>>> dimensions = {
      {"gpu-memory", {}}, {"gpu-placement", {}}, {"gpu-scratchpads", {}}, {"gpu-warps", {}}, {"cpu-threads", {}}};
  std::vector<std::string> server_flags;
};

bench::Subject SubjectOf(const client::Client& client, const Common& common) {
  const auto progress = std::make_shared<Progress>(common.quiet, "hashes");
  return {client, common.algorithm.empty() ? "rx/0" : common.algorithm, common.routing, common.pacing,
          [progress](int64_t count, std::optional<double> fraction) { progress->Update(count, fraction); }};
}

Record SpreadRecord(std::vector<double> seconds) {
  std::ranges::sort(seconds);
  return Record()
      .Number("median_seconds", (seconds[(seconds.size() - 1) / 2] + seconds[seconds.size() / 2]) / 2, 6)
      .Number("min_seconds", seconds.front(), 6)
      .Number("max_seconds", seconds.back(), 6)
      .Count("runs", std::ssize(seconds));
}

// With `all_columns`, the stages that no GPU ran are there without values.
Record RateRecord(const bench::Rate& rate, bool all_columns) {
  Record record;
  record.Number("hashes_per_second", rate.per_second(), 1).Count("hashes", rate.hash_count);
  record.Number("seconds", rate.seconds, 3).Text("ran_on", rate.ran_on).Text("digest", ToHex(rate.digest));
  for (int i = 0; (rate.stages || all_columns) && i < v1::GpuStages::descriptor()->field_count(); ++i) {
    const auto* stage = v1::GpuStages::descriptor()->field(i);
    record.Number(stage->name(), rate.stages ? v1::GpuStages::GetReflection()->GetDouble(*rate.stages, stage) : NAN, 4);
  }
  return record;
}

absl::StatusOr<Record> Measure(const bench::Subject& subject, const BenchOptions& options) {
  Record record = Record().Text("algorithm", subject.algorithm);
  if (const auto size = options.latency_batch_size) {
    RXHASH_ASSIGN_OR_RETURN(const bench::Times times, MeasureLatency(subject, *size, options.repeat));
    return record.Count("batch_size", *size).Append(SpreadRecord(times.seconds)).Text("ran_on", times.ran_on);
  }
  if (options.new_key) {
    RXHASH_ASSIGN_OR_RETURN(const bench::Times times, MeasureNewKey(subject, options.repeat));
    return record.Text("mode", Word(times.mode)).Append(SpreadRecord(times.seconds));
  }
  if (const auto key_count = options.replay_key_count) {
    RXHASH_ASSIGN_OR_RETURN(const bench::Rate rate,
                            MeasureReplay(subject, *key_count, options.blobs_per_key, options.check_count));
    record.Number("hashes_per_second", rate.per_second(), 1).Count("hashes", rate.hash_count).Count("keys", *key_count);
    return record.Number("seconds", rate.seconds, 3)
        .Text("ran_on", rate.ran_on)
        .Count("checked_on_cpu", rate.checked_count);
  }
  const double seconds = options.seconds.value_or(options.count ? 0 : 10);
  RXHASH_ASSIGN_OR_RETURN(const bench::Rate rate, MeasureThroughput(subject, options.warm_up_seconds.value_or(2),
                                                                    seconds, options.count.value_or(0)));
  return record.Append(RateRecord(rate, /*all_columns=*/false));
}

struct Setting {
  std::vector<std::string> flags;
  Record record;
};

// The last dimension changes fastest.
std::vector<Setting> Combinations(const BenchOptions& options) {
  std::vector<Setting> settings(1);
  for (auto [flag, values] : options.dimensions) {
    if (options.tune && flag == "gpu-warps" && values.empty()) values = {"4", "6", "8", "10", "12", "14", "16"};
    if (values.empty()) continue;
    std::vector<Setting> longer;
    for (const Setting& setting : settings) {
      for (const std::string& value : values) {
        Setting& next = longer.emplace_back(setting);
        if (value != "auto") next.flags.push_back(absl::StrJoin({"--" + flag, value}, "="));
        next.record.Text(absl::StrReplaceAll(flag, {{"-", "_"}}), value);
      }
    }
    settings = std::move(longer);
  }
  return settings;
}

// A server's rate, and how its device was set up.
struct Trial {
  bench::Rate rate{.seconds = NAN};
  double in_flight = NAN;
  std::string placement;
};

absl::StatusOr<Trial> RunTrial(const Common& common, const BenchOptions& options, std::vector<std::string> flags) {
  const auto is_for_gpu = [](const auto& entry) { return entry.first.starts_with("gpu-") && !entry.second.empty(); };
  const auto names_backend = [](const std::string& flag) { return flag.starts_with("--backend"); };
  flags.insert(flags.end(), options.server_flags.begin(), options.server_flags.end());
  if ((options.tune || std::ranges::any_of(options.dimensions, is_for_gpu)) &&
      std::ranges::none_of(flags, names_backend)) {
    flags.emplace_back("--backend=cuda");  // Or a setting that the GPU cannot run would measure the CPU.
  }
  RXHASH_ASSIGN_OR_RETURN(const auto server, LocalServer::Start(flags));
  RXHASH_ASSIGN_OR_RETURN(const client::Client client,
                          client::Client::Connect({.servers = {server->address()}, .retry_for = Milliseconds(5)}));
  RXHASH_ASSIGN_OR_RETURN(const v1::GetServerInfoResponse info, client.GetServerInfo());

  // On a server with a GPU the flags are about the GPU, so the CPU must not help.
  bench::Subject subject = SubjectOf(client, common);
  if (subject.routing.device_kind() == v1::DEVICE_KIND_UNSPECIFIED) {
    const bool has_gpu = std::ranges::count(info.devices(), v1::DEVICE_KIND_GPU, &v1::Device::kind) > 0;
    subject.routing.set_device_kind(has_gpu ? v1::DEVICE_KIND_GPU : v1::DEVICE_KIND_CPU);
  }
  const double seconds = options.seconds.value_or(options.count ? 0 : 2);
  RXHASH_ASSIGN_OR_RETURN(const bench::Rate rate, MeasureThroughput(subject, options.warm_up_seconds.value_or(0),
                                                                    seconds, options.count.value_or(0)));
  const auto device = std::ranges::find(info.devices(), subject.routing.device_kind(), &v1::Device::kind);
  if (device == info.devices().end()) return Trial{rate};
  const v1::DeviceMode& mode = rate.mode == v1::MODE_FAST ? device->fast() : device->light();
  return Trial{rate, static_cast<double>(mode.full_batch_size() * device->worker_count()), mode.placement()};
}

Outcome RunSweep(const Common& common, const BenchOptions& options) {
  std::set<std::string> digests;
  std::map<double, std::string> flags_by_rate;
  bool needs_header = !common.json;
  for (auto& [flags, record] : Combinations(options)) {
    const absl::StatusOr<Trial> outcome = RunTrial(common, options, flags);
    const Trial trial = outcome.value_or(Trial());  // Every row has the same columns.
    record.Number("in_flight", trial.in_flight, 0).Append(RateRecord(trial.rate, /*all_columns=*/true));
    record.Text("placement", trial.placement).Text("error", MessageOf(outcome.status()));
    if (std::exchange(needs_header, false)) PrintLine(absl::StrJoin(record.Names(), "\t"));
    if (!common.Print(record)) return OutputStatus();
    if (!outcome.ok()) continue;
    digests.insert(trial.rate.digest);
    flags_by_rate.emplace(trial.rate.per_second(), absl::StrJoin(flags, " "));
  }
  if (digests.empty()) return absl::FailedPreconditionError("no setting could be measured");
  if (digests.size() > 1) return absl::DataLossError("the settings gave different hashes; see the digest column");
  const std::string& best = flags_by_rate.rbegin()->second;
  if (options.tune) PrintLine(common.json ? Record().Text("best", best).Json() : "# best: " + best);
  return Exit::kOk;
}

Outcome RunBench(Common& common, const BenchOptions& options) {
  if (options.sweep || options.tune) return RunSweep(common, options);
  if (!Combinations(options).front().record.Names().empty() || !options.server_flags.empty()) {
    return absl::InvalidArgumentError("flags for rxhashd need --sweep or --tune");
  }
  RXHASH_ASSIGN_OR_RETURN(const client::Client client, common.servers.Connect());
  RXHASH_ASSIGN_OR_RETURN(const Record record, Measure(SubjectOf(client, common), options));
  if (common.json) PrintLine(record.Json());
  for (size_t i = 0; !common.json && i < record.Names().size(); ++i) {
    PrintLine(absl::StrFormat("%-23s %s", record.Names()[i], record.Values()[i]));
  }
  return Exit::kOk;
}

}  // namespace

void AddBenchCommand(CLI::App& app, Commands& commands) {
  CLI::App& command = AddCommand(app, "bench", "Measure hashes a second through gRPC",
                                 "Example: rxhash --server local bench --seconds 30");
  BenchOptions& bench = commands.Add("bench", RunBench);
  AddSeconds(command, "--seconds", bench.seconds, "Measure for at least this long [10; 2 in a sweep]");
  AddWhole(command, "--count", bench.count, 1, kLargestCount, "Measure at least this many hashes");
  AddSeconds(command, "--warm-up", bench.warm_up_seconds, "Before that, at least one batch [2; 0 in a sweep]");
  const std::vector<CLI::Option*> kinds = {
      AddWhole(command, "--latency", bench.latency_batch_size, 1, 1 << 20, "Instead, time one batch of this size"),
      command.add_flag("--new-key", bench.new_key, "Instead, time how long a new key takes to be ready"),
      AddWhole(command, "--replay", bench.replay_key_count, 1, 1 << 20,
               "Instead, hash under this many new keys in turn"),
      command.add_flag("--sweep", bench.sweep,
                       "Start a local rxhashd for each combination of its flags; see --help-all"),
      command.add_flag("--tune", bench.tune, "Sweep --gpu-warps from 4 to 16, and print the best flags")};
  for (size_t i = 0; i < kinds.size(); ++i) {
    for (size_t j = 0; j < i; ++j) kinds[i]->excludes(kinds[j]);
  }

  BeginRareOptions(command);
  AddWhole(command, "--repeat", bench.repeat, 1, 1 << 20, "Runs of --latency or --new-key [5]");
  AddWhole(command, "--blobs-per-key", bench.blobs_per_key, 1, 1 << 24, "In a replay [2048]")->needs("--replay");
  AddWhole(command, "--check", bench.check_count, 0, 4096, "Hashes of a replay to check on the CPU [16]")
      ->needs("--replay");
  for (auto& [flag, values] : bench.dimensions) {
    auto* option = command.add_option("--" + flag, values, "Values of rxhashd's flag to sweep, or auto");
    if (flag != "gpu-placement") option->delimiter(',');
  }
  command.add_option("--server-flag", bench.server_flags, "For every server of a sweep: --server-flag=--gpus=0")
      ->allow_extra_args(false);
}

}  // namespace rxhash::cli
