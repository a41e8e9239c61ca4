// The rxhash program: its command line.
#include <CLI/CLI.hpp>
#include <csignal>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/cli/chain.h"
#include "client/cli/commands.h"
#include "client/cli/connect.h"
#include "client/cli/option_types.h"
#include "client/cli/output.h"
#include "client/cli/progress.h"
#include "client/cli/relay.h"
#include "client/tables/cells.h"
#include "client/tables/proof.h"
#include "client/tables/spelling.h"

namespace rxhash::cli {
namespace {

constexpr int64_t kNonceCount = int64_t{1} << 32;

struct CommandLine {
  ServerFlags server;
  Common common;
  std::string mode = "auto", device = "auto", priority = "auto";
  RowOptions rows;
  NonceOptions nonces;
  InfoOptions info;
  KeyOptions keys;
  FollowOptions follow;
  ChainOptions chain;
  BenchOptions bench;
  SweepOptions sweep;
  bool sweeping = false;
  bool following = false;
};

// --NAME takes hex, and --NAME-text the same bytes as text. Gives the two options.
std::array<CLI::Option*, 2> AddBytes(CLI::App& app, const std::string& name, std::optional<std::string>& hex,
                                     const std::string& help) {
  CLI::Option* as_hex = AddText(app, name, hex, "HEX", help);
  const auto set = [&hex](const std::string& text) { hex = Hex(text); };
  return {as_hex, app.add_option_function<std::string>(as_hex->get_name() + "-text", set, "The same as plain text")
                      ->type_name("TEXT")
                      ->excludes(as_hex)};
}

void AddFormFlag(CLI::App& app, std::vector<std::string>& forms, const std::string& choices) {
  app.add_option("--form", forms, "How to read a value that has two readings: " + choices)
      ->type_name("NAME=FORM,...")
      ->delimiter(',')
      ->allow_extra_args(false);
}

void AddCommonFlags(CLI::App& app, CommandLine& line) {
  ServerFlags& server = line.server;
  const auto add_file = [&app](const char* name, std::string& path, const char* variable, const char* help) {
    app.add_option(name, path, help)->envname(variable)->type_name("FILE");
  };
  app.set_version_flag("--version", "rxhash " RXHASH_VERSION);
  app.add_option("--server", server.servers,
                 "The servers to call, or `local` to start one for this command [127.0.0.1:39094]")
      ->envname("RXHASH_SERVER")
      ->type_name("HOST:PORT,...");
  app.add_flag("--tls", server.tls, "Use TLS; the other --tls flags imply it")->envname("RXHASH_CLIENT_TLS");
  add_file("--tls-ca", server.ca_file, "RXHASH_CLIENT_TLS_CA", "Certificates to trust, in place of the system's");
  add_file("--tls-cert", server.certificate_file, "RXHASH_CLIENT_TLS_CERT", "Our certificate, for mutual TLS");
  add_file("--tls-key", server.key_file, "RXHASH_CLIENT_TLS_KEY", "Its private key");
  app.add_option("--tls-server-name", server.server_name, "The name in the servers' certificates [the first host]")
      ->envname("RXHASH_CLIENT_TLS_SERVER_NAME");
  add_file("--token-file", server.token_file, "RXHASH_CLIENT_TOKEN_FILE",
           "Holds a bearer token; or set RXHASH_CLIENT_TOKEN");
  app.add_flag("--allow-insecure", server.allow_insecure, "Send the token without TLS, even beyond loopback")
      ->envname("RXHASH_CLIENT_ALLOW_INSECURE");
  AddSeconds(app, "--timeout", server.timeout, "The deadline of each call [none]")->envname("RXHASH_CLIENT_TIMEOUT");
  AddSeconds(app, "--retry-for", server.retry_for, "How long to wait out a full or lost server or node [60]");
  AddSeconds(app, "--wait", server.wait, "First wait this long for a server to be ready [0]");

  app.add_option("--algorithm", line.common.algorithm, "The variant of RandomX: rx/0, rx/2, rx/wow, ... [rx/0]")
      ->check([](const std::string& name) {
        return std::ranges::all_of(name, absl::ascii_isgraph) ? "" : "the name has a space or is not ASCII";
      });
  app.add_option("--mode", line.mode,
                 "light needs 256 MiB for a key; fast needs 2 GiB more, and is several times quicker [auto]")
      ->check(CLI::IsMember({"auto", "light", "fast"}));
  app.add_option("--device", line.device, "Compute only on this kind of device [auto]")
      ->check(CLI::IsMember({"auto", "cpu", "gpu"}));
  app.add_option("--priority", line.priority, "Interactive work goes ahead of bulk work [by the size of the job]")
      ->check(CLI::IsMember({"auto", "interactive", "bulk"}));
  AddWhole(app, "--window", line.common.pacing.window, 1, 1 << 24,
           "How many hashes to keep waiting at the servers [sized to the servers]");
  AddWhole(app, "--batch-size", line.common.pacing.batch_size, 1, 1 << 24,
           "How many hashes to send in one call [sized to the servers]");
  app.add_flag("--json", line.common.json, "Print each result, or a failure, as one line of JSON");
  app.add_flag("-q,--quiet", line.common.quiet, "Show no progress");
}

void AddRowCommands(CLI::App& app, RowOptions& rows) {
  CLI::App& hash = AddCommand(app, "hash", "Print the hash of an input, or of each row of a table",
                              "Example: rxhash hash --key-text 'test key 000' --input-text 'This is a test'\n\n"
                              "A table's columns: key, input or blob, and if wanted algorithm and nonce.");
  CLI::App& verify =
      AddCommand(app, "verify", "Check a proof of work, or each row of a table",
                 "Example: rxhash verify --file shares.csv --keep miner\n\n"
                 "A table's columns, or the fields of JSON objects:\n"
                 "  key or seed_hash                    unless there is --key\n"
                 "  input, hashing_blob, blob or block  the proof; and nonce, if it is not in there yet\n"
                 "  difficulty, target or bits          unless there is --difficulty or --target\n"
                 "  claimed_hash, result or pow_hash    optional, as are algorithm, block_difficulty and commitment");
  for (CLI::App* command : {&hash, &verify}) {
    auto* file =
        AddText(*command, "--file", rows.file, "FILE", "A table with a header line, or JSON; - is standard input");
    command->add_option("--keep", rows.kept_names, "Copy these columns of the file into the output, under a header")
        ->type_name("NAME,...")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->needs(file);
    AddWhole(*command, "--nonce-offset", rows.nonce_offset, 0, INT32_MAX,
             "The byte of the input at which each row's nonce goes [where the input shows]")
        ->needs(file);
    AddBytes(*command, "--key", rows.key, "The key; for Monero, the seed hash");
    for (auto* input : AddBytes(*command, "--input", rows.input, "What to hash; for Monero, the hashing blob"))
      input->excludes(file);
  }
  AddFormFlag(hash, rows.forms, "nonce=hex|number");
  AddFormFlag(verify, rows.forms,
              "nonce=hex|number, difficulty=number|hex|bitcoin, target=stratum|bits|big-endian|little-endian");
  hash.add_flag("--commitment", rows.commitment, "Also print the commitment, which binds the hash to its input");
  AddText(verify, "--block", rows.block, "HEX", "A whole Monero block, in place of --input")
      ->excludes("--file", "--input", "--input-text");
  AddText(verify, "--difficulty", rows.difficulty, "N", "The difficulty that the proof must meet");
  AddText(verify, "--target", rows.target, "HEX", "Or its target: stratum's 8 or 16 digits, or all 64")
      ->excludes("--difficulty");
  AddText(verify, "--block-difficulty", rows.block_difficulty, "N",
          "Also say whether it meets the network's difficulty");
  AddText(verify, "--claimed-hash", rows.claimed_hash, "HEX",
          "The hash that the miner reported, to compare with the true one")
      ->excludes("--file");
}

void AddNoncesCommand(CLI::App& app, NonceOptions& nonces) {
  CLI::App& command = AddCommand(app, "nonces", "Hash one blob with each nonce of a range",
                                 "Example: rxhash nonces --key $SEED_HASH --input $BLOB --difficulty 1000 --limit 1");
  AddBytes(command, "--key", nonces.key, "The key; for Monero, the seed hash");
  AddBytes(command, "--input", nonces.input, "The hashing blob");
  AddWhole(command, "--nonce-offset", nonces.offset, 0, INT32_MAX,
           "The byte at which its 4-byte nonce starts [a Monero blob's own, or the algorithm's usual]");
  AddWhole(command, "--first", nonces.first, 0, kNonceCount - 1, "The first nonce [0]");
  AddWhole(command, "--count", nonces.count, 1, kNonceCount, "How many nonces [all the rest]");
  AddText(command, "--difficulty", nonces.difficulty, "N", "Print only the nonces that meet this difficulty");
  AddText(command, "--target", nonces.target, "HEX", "Or this target: stratum's 8 or 16 digits, or all 64")
      ->excludes("--difficulty");
  AddFormFlag(command, nonces.forms, "target=stratum|bits|big-endian|little-endian");
  AddWhole(command, "--limit", nonces.limit, 1, kNonceCount, "Stop after printing this many");
  command.add_flag("--commitment", nonces.commitment, "Also print each commitment, which binds a hash to its input");
}

void AddFollowCommand(CLI::App& keys, CommandLine& line) {
  CLI::App& command =
      *keys.add_subcommand("follow", "Keep a node's current, next and previous key warm, until stopped");
  command.footer("Example: rxhash keys follow --node http://127.0.0.1:18081 --mode fast");
  AddNodeFlags(command, line.follow.node)->required();
  AddSeconds(command, "--poll", line.follow.poll_seconds, "How often to ask the node and renew the pins [5]");
  AddSeconds(command, "--pin-for", line.follow.pin_seconds, "How long a pin lasts unless it is renewed [120]");
  AddScheduleFlags(command, line.follow.schedule);
  command.callback([&line] { line.following = true; });
}

void AddServerCommands(CLI::App& app, CommandLine& line) {
  InfoOptions& info = line.info;
  KeyOptions& keys = line.keys;
  CLI::App& show =
      AddCommand(app, "info", "Show each server's devices, limits, queues and keys", "Example: rxhash info --watch");
  auto* watch = show.add_flag("--watch", info.watch, "Keep showing rates, queues and keys as they change");
  AddSeconds(show, "--interval", info.interval_seconds, "The time between views [1]")->needs(watch);
  AddWhole(show, "--count", info.count, 1, kLargestCount, "Stop after this many views")->needs(watch);

  CLI::App& command = AddCommand(app, "keys", "List, prepare, release or follow keys, on every server",
                                 "Example: rxhash keys prepare $NEXT_SEED_HASH --pin");
  command.require_subcommand(0, 1);
  command.add_subcommand("list", "List the keys that are held (the default)")
      ->footer("Example: rxhash keys list --json");
  CLI::App& prepare = *command.add_subcommand("prepare", "Build a key ahead of its use");
  CLI::App& release = *command.add_subcommand("release", "Unpin a key, so that its memory can be used again");
  release.footer("Example: rxhash keys release $OLD_SEED_HASH");
  for (CLI::App* action : {&prepare, &release})
    AddBytes(*action, "key,--key", keys.key, "The key; for Monero, the seed hash");
  prepare.add_flag("--pin", keys.pin, "Keep it until it is released");
  AddSeconds(prepare, "--pin-for", keys.pin_seconds, "Pin it for this long, unless it is prepared again meanwhile");
  prepare.add_flag("--background", keys.background, "Do not wait for the build");
  prepare.callback([&keys] { keys.action = KeyOptions::Action::kPrepare; });
  release.callback([&keys] { keys.action = KeyOptions::Action::kRelease; });
  AddFollowCommand(command, line);
}

void AddBenchCommand(CLI::App& app, CommandLine& line) {
  CLI::App& command = AddCommand(app, "bench", "Measure hashes a second through gRPC",
                                 "Example: rxhash --server local bench --seconds 30");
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
  common.algorithm = tables::AlgorithmName(common.algorithm);
  for (audit::NodeOptions* node : {&line.chain.node, &line.follow.node}) {
    node->timeout = Milliseconds(line.server.timeout);
    node->retry_for = Milliseconds(line.server.retry_for);
  }
  if (line.sweeping || line.sweep.tune) return RunSweep(common, line.bench, line.sweep);
  const auto is_given = [](const auto& dimension) { return !dimension.second.empty(); };
  if (std::ranges::any_of(line.sweep.dimensions, is_given) || !line.sweep.server_arguments.empty()) {
    return absl::InvalidArgumentError("flags for rxhashd need --sweep or --tune");
  }

  line.server.needs_safe_path = command == "relay";  // A node accepts blocks on the relay's word.
  std::unique_ptr<LocalServer> local;
  const auto client = ConnectTo(line.server, local);
  const absl::Cleanup report_faults = [&local] {
    if (local) PassOnLog(*local);
  };
  if (command == "verify-chain") return RunVerifyChain(client, common, line.chain);
  if (command == "relay") return RunRelay(client);
  if (!client.ok()) return client.status();
  if (command == "hash") return RunHash(*client, common, line.rows);
  if (command == "verify") return RunVerify(*client, common, line.rows);
  if (command == "nonces") return RunNonces(*client, common, line.nonces);
  if (line.following) return RunFollow(*client, line.server, common, line.follow);
  if (command == "keys") return RunKeys(*client, common, line.keys);
  if (command == "info") return RunInfo(*client, common, line.info);
  return RunBench(*client, common, line.bench);
}

// What follows an unknown flag may be a secret, so only the first word is named.
CLI::ExtrasError UnknownWord(const CLI::App& app) {
  const std::string first = app.remaining(true).front();
  const std::string word = first.substr(0, first.find('='));
  std::vector<std::string> known;
  for (const CLI::App* level = &app; level != nullptr;
       level = level->get_subcommands().empty() ? nullptr : level->get_subcommands().front()) {
    for (const CLI::App* command : level->get_subcommands({})) known.push_back(command->get_name());
    for (const CLI::Option* option : level->get_options()) known.push_back(option->get_name());
  }
  const auto near = tables::NearMiss(word, known);
  return {absl::StrCat("The following argument was not expected: ", Printable(word),
                       near ? "; did you mean " + known[*near] + "?" : ""),
          CLI::ExitCodes::ExtrasError};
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
  AddServerCommands(app, line);
  AddBenchCommand(app, line);
  app.add_subcommand("relay", "Call the server for our librandomx.so.0, which runs this itself")->group("");
  const auto refuse = [&](const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return static_cast<Exit>(app.exit(error));  // It was --help or --version.
    app.exit(CLI::ParseError(Printable(error.what()), error.get_exit_code()));
    if (std::count(argv, argv + argc, std::string_view("--json")) > 0)
      PrintLine(Record().Text("error", error.what()).Json());
    return Exit::kFailed;
  };
  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) throw CLI::RequiredError("A command");
  } catch (const CLI::ExtrasError&) {
    return refuse(UnknownWord(app));
  } catch (const CLI::ParseError& error) {
    return refuse(error);
  }

  const std::string command = app.get_subcommands().front()->get_name();
  const Outcome outcome = RunCommand(command, line);
  absl::Status status = outcome.status();
  status.Update(OutputStatus());
  if (status.ok()) return *outcome;
  if (line.common.json && command != "verify-chain")
    PrintLine(FailureRecord(status).Json());  // Its report has said so.
  WarnOfFailure(MessageOf(status));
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
