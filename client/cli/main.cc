// The rxhash program: its command line.
#include <CLI/CLI.hpp>
#include <csignal>
#include <cstring>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "client/cli/cells.h"
#include "client/cli/commands.h"
#include "client/cli/csv.h"
#include "client/cli/output.h"
#include "client/cli/progress.h"

namespace rxhash::cli {
namespace {

constexpr int64_t kNonceCount = int64_t{1} << 32;
constexpr int64_t kLargestCount = int64_t{1} << 40;

struct ServerFlags {
  std::string servers = client::kDefaultServer;
  bool tls = false;
  std::string ca_file, certificate_file, key_file, server_name, token_file;
  double timeout = 0;
  double retry_for = 60;
  double wait = 0;
};

struct CommandLine {
  ServerFlags server;
  Common common;
  std::string mode = "auto", device = "auto", priority = "auto";
  RowOptions rows;
  NonceOptions nonces;
  InfoOptions info;
  KeyOptions keys;
  ChainOptions chain;
  BenchOptions bench;
  SweepOptions sweep;
  bool sweeping = false;
};

// CLI11 would read "010" as octal and wrap "-1".
CLI::Validator Whole(int64_t least, int64_t most) {
  return {[=](std::string& text) {
            int64_t value = 0;
            if (!absl::SimpleAtoi(text, &value) || value < least || value > most) {
              return "\"" + text + "\" is not a whole number from " + std::to_string(least) + " to " +
                     std::to_string(most);
            }
            text = std::to_string(value);
            return std::string();
          },
          ""};
}

template <typename T>
CLI::Option* AddWhole(CLI::App& app, const std::string& name, T& value, int64_t least, int64_t most,
                      const std::string& help) {
  return app.add_option(name, value, help)->transform(Whole(least, most))->type_name("N");
}

template <typename T>
CLI::Option* AddSeconds(CLI::App& app, const std::string& name, T& value, const std::string& help) {
  const auto check = [](const std::string& text) {
    double seconds = 0;
    const bool sound = absl::SimpleAtod(text, &seconds) && seconds >= 0 && seconds <= 1e9;
    return sound ? std::string() : "\"" + text + "\" is not a number of seconds";
  };
  return app.add_option(name, value, help)->check(check)->type_name("SECONDS");
}

// Keeps an empty argument, which CLI11 would take for an absent one: the empty key is a key.
CLI::Option* AddText(CLI::App& app, const std::string& name, std::optional<std::string>& value, const char* type,
                     const std::string& help) {
  return app.add_option_function<std::string>(
                name, [&value](const std::string& text) { value = text; }, help)
      ->type_name(type);
}

void AddCommonFlags(CLI::App& app, CommandLine& line) {
  ServerFlags& server = line.server;
  const auto add_file = [&app](const char* name, std::string& path, const char* variable, const char* help) {
    app.add_option(name, path, help)->envname(variable)->type_name("FILE");
  };
  app.set_version_flag("--version", "rxhash " RXHASH_VERSION);
  app.add_option("--server", server.servers, "Servers, or a DNS name for several [127.0.0.1:39094]")
      ->envname("RXHASH_SERVER")
      ->type_name("HOST:PORT,...");
  app.add_flag("--tls", server.tls, "Use TLS; the other --tls flags imply it");
  add_file("--tls-ca", server.ca_file, "RXHASH_CLIENT_TLS_CA", "Certificates to trust, in place of the system's");
  add_file("--tls-cert", server.certificate_file, "RXHASH_CLIENT_TLS_CERT", "Our certificate, for mutual TLS");
  add_file("--tls-key", server.key_file, "RXHASH_CLIENT_TLS_KEY", "Its private key");
  app.add_option("--tls-server-name", server.server_name, "The name in the servers' certificates [the first host]");
  add_file("--token-file", server.token_file, "RXHASH_CLIENT_TOKEN_FILE",
           "Holds a bearer token; or set RXHASH_CLIENT_TOKEN");
  AddSeconds(app, "--timeout", server.timeout, "The deadline of each call [none]");
  AddSeconds(app, "--retry-for", server.retry_for, "How long to wait out a full or lost server or node [60]");
  AddSeconds(app, "--wait", server.wait, "First wait this long for a server to be ready [0]");

  app.add_option("--algorithm", line.common.algorithm, "rx/0, rx/2, rx/wow, ... [rx/0]")
      ->check([](const std::string& name) {
        return std::ranges::all_of(name, absl::ascii_isgraph) ? "" : "the name has a space or is not ASCII";
      });
  app.add_option("--mode", line.mode, "Light or fast mode")->check(CLI::IsMember({"auto", "light", "fast"}));
  app.add_option("--device", line.device, "The kind of device")->check(CLI::IsMember({"auto", "cpu", "gpu"}));
  app.add_option("--priority", line.priority, "The queue")->check(CLI::IsMember({"auto", "interactive", "bulk"}));
  AddWhole(app, "--window", line.common.pacing.window, 1, 1 << 24, "Items outstanding [sized to the servers]");
  AddWhole(app, "--batch-size", line.common.pacing.batch_size, 1, 1 << 24, "Items in a call [sized to the servers]");
  app.add_flag("--json", line.common.json, "Print JSON Lines");
  app.add_flag("-q,--quiet", line.common.quiet, "Show no progress");
}

void AddRowCommands(CLI::App& app, RowOptions& rows) {
  CLI::App& hash = *app.add_subcommand("hash", "Print the hash of an input, or of each row of a table");
  CLI::App& verify = *app.add_subcommand("verify", "Check a proof of work, or each row of a table");
  for (CLI::App* command : {&hash, &verify}) {
    auto* file = AddText(*command, "--file", rows.file, "TABLE", "A table with a header line; - is standard input");
    AddText(*command, "--key", rows.key, "HEX", "The key; for Monero, the seed hash");
    AddText(*command, "--input", rows.input, "HEX", "The input; for Monero, the hashing blob")->excludes(file);
  }
  hash.add_flag("--commitment", rows.commitment, "Also print the commitment");
  AddText(verify, "--block", rows.block, "HEX", "A whole Monero block")->excludes("--file")->excludes("--input");
  AddText(verify, "--difficulty", rows.difficulty, "N", "What the proof must meet");
  AddText(verify, "--block-difficulty", rows.block_difficulty, "N", "Also say whether it meets this one");
  AddText(verify, "--claimed-hash", rows.claimed_hash, "HEX", "The hash that the miner reported")->excludes("--file");
}

void AddNoncesCommand(CLI::App& app, NonceOptions& nonces) {
  CLI::App& command = *app.add_subcommand("nonces", "Hash one blob with each nonce of a range");
  command.add_option("--key", nonces.key, "The key")->required()->type_name("HEX");
  command.add_option("--input", nonces.input, "The hashing blob")->required()->type_name("HEX");
  AddWhole(command, "--nonce-offset", nonces.offset, 0, INT32_MAX, "Where the 4-byte nonce is [the algorithm's usual]");
  AddWhole(command, "--first", nonces.first, 0, kNonceCount - 1, "The first nonce [0]");
  AddWhole(command, "--count", nonces.count, 1, kNonceCount, "How many nonces [all the rest]");
  AddText(command, "--difficulty", nonces.difficulty, "N", "Print only the nonces that meet it");
  AddWhole(command, "--limit", nonces.limit, 1, kNonceCount, "Stop after printing this many");
  command.add_flag("--commitment", nonces.commitment, "Also print commitments");
}

void AddChainCommand(CLI::App& app, ChainOptions& chain) {
  CLI::App& command =
      *app.add_subcommand("verify-chain", "Audit a Monero chain: its links, difficulties and proofs of work");
  command.footer("Example: rxhash verify-chain --data-dir ~/.bitmonero --network mainnet --state audit.json");
  auto* folder =
      command.add_option("--data-dir", chain.data_folder, "Read monerod's database: what its --data-dir was")
          ->type_name("DIR");
  auto* file =
      command.add_option("--export", chain.export_file, "Read a blockchain.raw")->type_name("FILE")->excludes(folder);
  command.add_option("--node", chain.node, "Ask a running monerod, at its RPC address")
      ->type_name("URL")
      ->excludes(folder, file);
  command.add_option("--node-login", chain.login, "Its --rpc-login")
      ->envname("RXHASH_NODE_LOGIN")
      ->type_name("USER:PASSWORD");
  command.add_option("--node-ca", chain.ca_file, "Certificates to trust for https")->check(CLI::ExistingFile);
  AddWhole(command, "--node-connections", chain.connection_count, 1, 64, "Connections to the node [2]");
  command.add_option("--network", chain.network, "Fail on any other chain [recognised from the blocks]")
      ->check(CLI::IsMember({"mainnet", "testnet", "stagenet", "regtest"}));
  AddText(command, "--fixed-difficulty", chain.fixed_difficulty, "N", "Hold a regtest chain to this difficulty");
  AddText(command, "--expect-id", chain.expected_id, "HEX", "Fail unless the last block has this id");
  AddText(command, "--state", chain.state_file, "FILE", "Keep the progress in this file, and resume from it");
  AddWhole(command, "--from", chain.from, 0, kLargestCount,
           "The first height; what lies below is trusted [from genesis]");
  AddWhole(command, "--to", chain.to, 0, kLargestCount, "The last height [the tip]");
  command.add_flag("--follow", chain.follow, "Go on checking new blocks")->excludes(file);
  AddSeconds(command, "--poll", chain.poll_seconds, "How often to look for them [5]");
  AddWhole(command, "--epoch-blocks", chain.schedule.epoch_blocks, 1, kLargestCount, "Blocks to a key [2048]");
  AddWhole(command, "--epoch-lag", chain.schedule.lag, 0, kLargestCount, "Blocks before a new key applies [64]");
  command.add_flag("--print-blocks", chain.print_blocks, "Print a line for each good block");
}

void AddServerCommands(CLI::App& app, InfoOptions& info, KeyOptions& keys) {
  CLI::App& show = *app.add_subcommand("info", "Show each server's devices, limits, queues and keys");
  auto* watch = show.add_flag("--watch", info.watch, "Keep a live view");
  AddSeconds(show, "--interval", info.interval_seconds, "Between views [1]")->needs(watch);
  AddWhole(show, "--count", info.count, 1, kLargestCount, "Stop after this many views")->needs(watch);

  CLI::App& command = *app.add_subcommand("keys", "List, prepare or release keys, on every server");
  command.require_subcommand(0, 1);
  command.add_subcommand("list", "List the keys that are held (the default)");
  CLI::App& prepare = *command.add_subcommand("prepare", "Build a key ahead of its use");
  CLI::App& release = *command.add_subcommand("release", "Unpin a key");
  for (CLI::App* action : {&prepare, &release})
    action->add_option("key,--key", keys.key, "The key")->required()->type_name("HEX");
  prepare.add_flag("--pin", keys.pin, "Keep it until it is released");
  prepare.add_flag("--background", keys.background, "Do not wait for the build");
  prepare.callback([&keys] { keys.action = KeyOptions::Action::kPrepare; });
  release.callback([&keys] { keys.action = KeyOptions::Action::kRelease; });
}

void AddBenchCommand(CLI::App& app, CommandLine& line) {
  CLI::App& command = *app.add_subcommand("bench", "Measure hashes a second through gRPC");
  BenchOptions& bench = line.bench;
  AddSeconds(command, "--seconds", bench.seconds, "Measure for at least this long [10; 2 in a sweep]");
  AddWhole(command, "--count", bench.count, 1, kLargestCount, "Measure at least this many hashes");
  AddSeconds(command, "--warm-up", bench.warm_up_seconds, "Before that, at least one batch [2; 0 in a sweep]");
  const std::vector<CLI::Option*> kinds = {
      AddWhole(command, "--latency", bench.latency_batch_size, 1, 1 << 20, "Instead, time one batch of this size"),
      command.add_flag("--new-key", bench.new_key, "Instead, time how long a new key takes to be ready"),
      AddWhole(command, "--replay", bench.replay_key_count, 1, 1 << 20,
               "Instead, hash under this many new keys in turn"),
      command.add_flag("--sweep", line.sweeping, "Start a local rxhashd for each combination of the flags below"),
      command.add_flag("--tune", line.sweep.tune, "Sweep --gpu-warps from 4 to 16, and print the best flags")};
  for (size_t i = 0; i < kinds.size(); ++i) {
    for (size_t j = 0; j < i; ++j) kinds[i]->excludes(kinds[j]);
  }
  AddWhole(command, "--repeat", bench.repeat, 1, 1 << 20, "Runs of --latency or --new-key [5]");
  AddWhole(command, "--blobs-per-key", bench.blobs_per_key, 1, 1 << 24, "In a replay [2048]")->needs("--replay");
  AddWhole(command, "--check", bench.check_count, 0, 4096, "Hashes of a replay to check on the CPU [16]")
      ->needs("--replay");

  for (const char* flag : {"gpu-memory", "gpu-placement", "gpu-scratchpads", "gpu-warps", "cpu-threads"}) {
    line.sweep.dimensions.push_back({flag, {}});
  }
  for (auto& [flag, values] : line.sweep.dimensions) {
    auto* option = command.add_option("--" + flag, values, "Values of rxhashd's flag to sweep, or auto");
    if (flag != "gpu-placement") option->delimiter(',');
  }
  command
      .add_option("--server-flag", line.sweep.server_arguments, "For every server of a sweep: --server-flag=--gpus=0")
      ->allow_extra_args(false);
}

// The path of no file is left unquoted, since the flag may hold a secret by mistake.
absl::StatusOr<std::string> ReadSmallFile(const std::string& path, const std::string& flag) {
  if (path.empty()) return "";
  std::ifstream file(path, std::ios::binary);
  if (!file) return absl::NotFoundError("cannot read the file that " + flag + " names: " + std::strerror(errno));
  std::string text(size_t{4} << 20, '\0');
  text.resize(file.read(text.data(), static_cast<std::streamsize>(text.size())).gcount());
  if (text.empty() || !file.eof())
    return absl::InvalidArgumentError(path + " is empty, unreadable or longer than 4 MiB");
  return text;
}

// The first line that is not blank or a comment, so that a server's own file will do.
absl::StatusOr<std::string> ReadToken(const std::string& path) {
  if (path.empty()) {
    const char* token = std::getenv("RXHASH_CLIENT_TOKEN");
    return std::string(Trimmed(token == nullptr ? "" : token));
  }
  auto text = ReadSmallFile(path, "--token-file");
  if (!text.ok()) return text;
  std::istringstream stream(*text);
  LineReader lines(stream);
  for (auto line = lines.Next(); line.ok() && *line; line = lines.Next()) {
    const std::string_view token = Trimmed(**line);
    if (!token.empty() && !token.starts_with('#')) return std::string(token);
  }
  return absl::InvalidArgumentError(path + " holds no token in UTF-8 text");
}

absl::StatusOr<client::Client> ConnectTo(const ServerFlags& flags) {
  const auto roots = ReadSmallFile(flags.ca_file, "--tls-ca");
  const auto certificate = ReadSmallFile(flags.certificate_file, "--tls-cert");
  const auto key = ReadSmallFile(flags.key_file, "--tls-key");
  const auto token = ReadToken(flags.token_file);
  for (const auto* text : {&roots, &certificate, &key, &token}) {
    if (!text->ok()) return text->status();
  }
  client::Options options{.servers = absl::StrSplit(flags.servers, ',', absl::SkipWhitespace()),
                          .token = *token,
                          .timeout = Milliseconds(flags.timeout),
                          .retry_for = Milliseconds(flags.retry_for)};
  if (flags.tls || !(*roots + *certificate + *key + flags.server_name).empty()) {
    options.tls = client::TlsOptions{*roots, *certificate, *key, flags.server_name};
  }
  auto client = client::Client::Connect(options);
  if (!client.ok() || flags.wait == 0) return client;
  if (absl::Status status = client->WaitUntilReady(Milliseconds(flags.wait)); !status.ok()) return status;
  return client;
}

v1::Routing RoutingOf(const CommandLine& line) {
  v1::Mode mode = v1::MODE_UNSPECIFIED;
  v1::DeviceKind kind = v1::DEVICE_KIND_UNSPECIFIED;
  v1::Priority priority = v1::PRIORITY_UNSPECIFIED;
  v1::Mode_Parse("MODE_" + absl::AsciiStrToUpper(line.mode), &mode);
  v1::DeviceKind_Parse("DEVICE_KIND_" + absl::AsciiStrToUpper(line.device), &kind);
  v1::Priority_Parse("PRIORITY_" + absl::AsciiStrToUpper(line.priority), &priority);
  v1::Routing routing;
  routing.set_mode(mode);
  routing.set_device_kind(kind);
  routing.set_priority(priority);
  return routing;
}

Outcome RunCommand(const std::string& command, CommandLine& line) {
  Common& common = line.common;
  common.routing = RoutingOf(line);
  absl::AsciiStrToLower(&common.algorithm);
  line.chain.timeout = Milliseconds(line.server.timeout);
  line.chain.retry_for = Milliseconds(line.server.retry_for);
  if (line.sweeping || line.sweep.tune) return RunSweep(common, line.bench, line.sweep);
  const auto is_given = [](const auto& dimension) { return !dimension.second.empty(); };
  if (std::ranges::any_of(line.sweep.dimensions, is_given) || !line.sweep.server_arguments.empty()) {
    return absl::InvalidArgumentError("flags for rxhashd need --sweep or --tune");
  }

  const auto client = ConnectTo(line.server);
  if (command == "verify-chain") return RunVerifyChain(client, common, line.chain);
  if (!client.ok()) return client.status();
  if (command == "hash") return RunHash(*client, common, line.rows);
  if (command == "verify") return RunVerify(*client, common, line.rows);
  if (command == "nonces") return RunNonces(*client, common, line.nonces);
  if (command == "keys") return RunKeys(*client, common, line.keys);
  if (command == "info") return RunInfo(*client, common, line.info);
  return RunBench(*client, common, line.bench);
}

Exit Main(int argc, char** argv) {
  CommandLine line;
  CLI::App app("The client of rxhashd, which computes and verifies RandomX proofs of work.", "rxhash");
  app.footer(
      "The options of `rxhash --help` may stand before or after the command.\n"
      "Exit status: 0 all is well, 1 some proof is invalid, 2 some row or the call failed.");
  app.fallthrough()->require_subcommand(0, 1);
  AddCommonFlags(app, line);
  AddRowCommands(app, line.rows);
  AddNoncesCommand(app, line.nonces);
  AddChainCommand(app, line.chain);
  AddServerCommands(app, line.info, line.keys);
  AddBenchCommand(app, line);
  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) throw CLI::RequiredError("A command");
  } catch (const CLI::ExtrasError&) {
    // What follows an unknown flag may be a secret.
    const std::string first = app.remaining(true).front();
    app.exit(CLI::ExtrasError({first.substr(0, first.find('='))}));
    return Exit::kFailed;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? Exit::kOk : Exit::kFailed;
  }

  const Outcome outcome = RunCommand(app.get_subcommands().front()->get_name(), line);
  absl::Status status = outcome.status();
  status.Update(OutputStatus());
  if (status.ok()) return *outcome;
  Warn(MessageOf(status));
  return Exit::kFailed;
}

}  // namespace
}  // namespace rxhash::cli

int main(int argc, char** argv) {
  std::ios::sync_with_stdio(false);  // Or std::cin would have no buffer.
  std::signal(SIGPIPE, SIG_IGN);     // A node's closed connection is an error to handle.
  try {
    return static_cast<int>(rxhash::cli::Main(argc, argv));
  } catch (const std::exception& error) {
    rxhash::cli::Warn(error.what());
    return static_cast<int>(rxhash::cli::Exit::kFailed);
  }
}
