// The rxhash program: the options of every command, and how a command ends.
#include <csignal>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/cli/chain.h"
#include "client/cli/commands.h"
#include "client/cli/progress.h"
#include "client/tables/proof.h"
#include "client/tables/spelling.h"

namespace rxhash::cli {
namespace {

// Takes "auto" or the word for one of the enum's values.
template <typename Enum>
void AddRouting(CLI::App& app, const char* name, v1::Routing& routing, void (v1::Routing::*set)(Enum),
                const char* help) {
  std::map<std::string, Enum> values = {{"auto", Enum()}};
  for (int i = 1; i < google::protobuf::GetEnumDescriptor<Enum>()->value_count(); ++i) values[Word(Enum(i))] = Enum(i);
  const auto choose = [=, &routing](const std::string& word) { (routing.*set)(values.at(word)); };
  app.add_option_function<std::string>(name, choose, help)->check(CLI::IsMember(values));
}

void AddCommonOptions(CLI::App& app, Common& common) {
  Servers& servers = common.servers;
  const auto add_file = [&app](const char* name, std::string& path, const char* variable, const char* help) {
    app.add_option(name, path, help)->envname(variable)->type_name("FILE");
  };
  app.set_version_flag("--version", "rxhash " RXHASH_VERSION);
  app.add_option("--server", servers.names,
                 "The servers to call, unix:PATH, or `local` to start one for this command [127.0.0.1:39094]")
      ->envname("RXHASH_SERVER")
      ->type_name("HOST:PORT,...");
  add_file("--token-file", servers.token_file, "RXHASH_CLIENT_TOKEN_FILE",
           "Holds a bearer token; or set RXHASH_CLIENT_TOKEN");
  app.add_flag("--tls", servers.tls, "Use TLS; the other --tls flags imply it")->envname("RXHASH_CLIENT_TLS");
  add_file("--tls-ca", servers.ca_file, "RXHASH_CLIENT_TLS_CA", "Certificates to trust, in place of the system's");
  app.add_option("--algorithm", common.algorithm, "The variant of RandomX: rx/0, rx/2, rx/wow, ... [rx/0]")
      ->check([](const std::string& name) {
        return std::ranges::all_of(name, absl::ascii_isgraph) ? "" : "the name has a space or is not ASCII";
      });
  AddRouting(app, "--mode", common.routing, &v1::Routing::set_mode,
             "light needs 256 MiB for a key; fast needs 2 GiB more, and is several times quicker [auto]");
  AddRouting(app, "--device", common.routing, &v1::Routing::set_device_kind,
             "Compute only on this kind of device [auto]");
  app.add_flag("--json", common.json, "Print each result, or a failure, as one line of JSON");

  BeginRareOptions(app);
  add_file("--tls-cert", servers.certificate_file, "RXHASH_CLIENT_TLS_CERT", "Our certificate, for mutual TLS");
  add_file("--tls-key", servers.key_file, "RXHASH_CLIENT_TLS_KEY", "Its private key");
  app.add_option("--tls-server-name", servers.server_name, "The name in the servers' certificates [the first host]")
      ->envname("RXHASH_CLIENT_TLS_SERVER_NAME");
  app.add_flag("--allow-insecure", servers.allow_insecure, "Send the token without TLS, even beyond loopback")
      ->envname("RXHASH_CLIENT_ALLOW_INSECURE");
  AddSeconds(app, "--timeout", servers.timeout, "The deadline of each call [none]")->envname("RXHASH_CLIENT_TIMEOUT");
  AddSeconds(app, "--retry-for", servers.retry_for, "How long to wait out a full or lost server or node [60]");
  AddSeconds(app, "--wait", servers.wait, "First wait this long for a server to be ready [0]");
  AddRouting(app, "--priority", common.routing, &v1::Routing::set_priority,
             "Interactive work goes ahead of bulk work [by the size of the job]");
  AddWhole(app, "--window", common.pacing.window, 1, 1 << 24,
           "How many hashes to keep waiting at the servers [sized to the servers]");
  AddWhole(app, "--batch-size", common.pacing.batch_size, 1, 1 << 24,
           "How many hashes to send in one call [sized to the servers]");
  app.add_flag("-q,--quiet", common.quiet, "Show no progress");
}

Outcome RunChain(Common& common, const ChainOptions& given) {
  ChainOptions options = given;
  options.node.timeout = Milliseconds(common.servers.timeout);
  options.node.retry_for = Milliseconds(common.servers.retry_for);
  return RunVerifyChain(common.servers.Connect(), common, options);
}

// The program, the command that was given, and its action if it has one.
std::vector<CLI::App*> ChosenLevels(CLI::App& app) {
  std::vector levels = {&app};
  while (!levels.back()->get_subcommands().empty()) levels.push_back(levels.back()->get_subcommands().front());
  return levels;
}

// What follows an unknown flag may be a secret, so only the first word is named.
std::string UnknownWord(CLI::App& app) {
  const std::string first = app.remaining(true).front();
  const std::string word = first.substr(0, first.find('='));
  std::vector<std::string> known;
  for (const CLI::App* level : ChosenLevels(app)) {
    for (const CLI::App* command : level->get_subcommands({})) known.push_back(command->get_name());
    for (const CLI::Option* option : level->get_options()) known.push_back(option->get_name());
  }
  const auto near = tables::NearMiss(word, known);
  return absl::StrCat("The following argument was not expected: ", word,
                      near ? "; did you mean " + known[*near] + "?" : "");
}

// Gives the exit status if the command line ends the program: with help, the version or an error.
std::optional<Exit> Parse(CLI::App& app, int argc, char** argv) {
  std::string fault;
  try {
    app.parse(argc, argv);
    if (!app.get_subcommands().empty()) return std::nullopt;
    fault = "A command is required";
  } catch (const CLI::CallForAllHelp&) {
    return static_cast<Exit>(app.exit(CLI::CallForHelp()));
  } catch (const CLI::Success& request) {
    for (CLI::Option* option : ChosenLevels(app).back()->get_options()) {
      if (option->get_group() == kRareOptions) option->group("");
    }
    return static_cast<Exit>(app.exit(request));
  } catch (const CLI::ExtrasError&) {
    fault = UnknownWord(app);
  } catch (const CLI::ParseError& error) {
    fault = error.what();
  }
  app.exit(CLI::ParseError(Printable(fault), CLI::ExitCodes::ValidationError));
  if (std::count(argv, argv + argc, std::string_view("--json")) > 0) PrintLine(Record().Text("error", fault).Json());
  return Exit::kFailed;
}

Exit Main(int argc, char** argv) {
  Common common;
  Commands commands;
  CLI::App app("The client of rxhashd, which computes and verifies RandomX proofs of work.", "rxhash");
  app.set_help_all_flag("--help-all", "Print the rarer options too");
  app.footer(
      "The options of `rxhash --help` may stand before or after the command.\n"
      "Exit status: 0 all is well, 1 some proof is invalid, 2 some row or the call failed.");
  app.fallthrough()->require_subcommand(0, 1);
  AddRowCommands(app, commands);
  AddNoncesCommand(app, commands);
  AddChainCommand(app, commands.Add("verify-chain", RunChain));
  AddInfoCommand(app, commands);
  AddKeysCommand(app, commands);
  AddBenchCommand(app, commands);
  AddRelayCommand(app, commands);
  AddCommonOptions(app, common);  // Last, since a command inherits BeginRareOptions.
  if (const std::optional<Exit> exit = Parse(app, argc, argv)) return *exit;

  common.algorithm = tables::AlgorithmName(common.algorithm);
  const std::string command = ChosenLevels(app).back()->get_name();
  const Outcome outcome = commands.Run(command, common);
  common.servers.PassOnLog();
  absl::Status status = outcome.status();
  status.Update(OutputStatus());
  if (status.ok()) return *outcome;
  if (common.json && command != "verify-chain") PrintLine(FailureRecord(status).Json());  // Its report has said so.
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
