// rxhash verify-chain: runs an audit and prints what it finds.
#include "client/cli/chain.h"

#include "absl/strings/str_format.h"
#include "client/audit/audit.h"
#include "client/cli/chain_page.h"
#include "client/cli/commands.h"
#include "client/cli/interruption.h"
#include "client/cli/option_types.h"
#include "client/cli/output.h"
#include "client/cli/progress.h"
#include "client/sdk/each_server.h"
#include "client/tables/cells.h"
#include "engine/system/status.h"

namespace rxhash::cli {
namespace {

// The drawn blocks are held in memory, at about 300 bytes each.
constexpr int64_t kLargestSample = 100'000;

class AuditPrinter final : public audit::AuditEvents {
 public:
  AuditPrinter(const Common& common, const ChainOptions& options) : common_(common), options_(options) {}

  const Outcome& outcome() const { return outcome_; }

  void OnNotice(const std::string& message) override { Warn(message); }

  void OnProgress(const audit::Headway& headway) override {
    if (!progress_ || headway.done == 1) progress_.emplace(common_.quiet, "blocks");
    progress_->Update(static_cast<int64_t>(headway.done),
                      static_cast<double>(headway.done) / static_cast<double>(headway.total),
                      [&] { return absl::StrCat("height ", headway.height, " of ", headway.goal); });
  }

  absl::Status OnGoodBlock(const monero::Header& header, const Hash256* hash) override {
    // The two million blocks before RandomX are listed only for a range that asks for them.
    if (!options_.print_blocks || (hash == nullptr && !options_.from)) return absl::OkStatus();
    Record record;
    record.Text("verdict", hash == nullptr ? "unsupported" : "valid")
        .Count("height", static_cast<int64_t>(header.height))
        .Text("block_id", monero::FormatId(header.id))
        .Text("hash", hash == nullptr ? "" : monero::FormatId(*hash));
    return PrintLine(common_.json ? record.Json() : record.TabSeparated()) ? absl::OkStatus() : OutputStatus();
  }

  absl::Status OnBadBlock(const audit::BadBlock& bad) override {
    PrintLine(common_.json ? audit::BadBlockJson(bad) : Printable(audit::BadBlockLine(bad)));
    return OutputStatus();
  }

  absl::Status OnPass(const audit::Report& report) override { return WritePage(common_, options_, report, {}); }

  absl::Status OnReport(const audit::Report& report) override {
    progress_.reset();
    if (common_.json) {
      PrintLine(audit::FormatJson(report, {}));
    } else {
      PrintDetails(report);
      PrintLine(audit::SummaryLine(report, {}));
    }
    return OutputStatus();
  }

  void OnEnd(const audit::Report& report, const audit::Ending& ending) override {
    progress_.reset();
    if (ending.result == Result::kGood) return;
    const absl::Status page = WritePage(common_, options_, report, ending);
    if (!page.ok() && page.message() != ending.cause) Warn(std::string(page.message()));
    PrintEnding(report, ending);
  }

 private:
  using Result = audit::Ending::Result;

  void PrintEnding(const audit::Report& report, const audit::Ending& ending) {
    outcome_ = ending.result == Result::kBad ? Outcome(Exit::kInvalid) : absl::AbortedError(ending.cause);
    if (common_.json) {
      PrintLine(audit::FormatJson(report, ending));
    } else if (report.ledger != nullptr || ending.bad) {
      PrintDetails(report);
      if (report.has_good_block()) PrintLine(audit::SummaryLine(report, ending));
      PrintLine(Printable(audit::EndingLine(report, ending)));
    }
    if (!OutputStatus().ok()) Warn(audit::EndingLine(report, ending));
  }

  // Only once, however many reports follow.
  void PrintDetails(const audit::Report& report) {
    if (std::exchange(has_printed_details_, true)) return;
    for (const auto& [name, value] : audit::Details(report)) {
      PrintLine(Printable(absl::StrFormat("%-13s %s", name, value)));
    }
  }

  const Common& common_;
  const ChainOptions& options_;
  Outcome outcome_ = Exit::kOk;
  std::optional<Progress> progress_;
  bool has_printed_details_ = false;
};

absl::StatusOr<monero::Rules> RulesOf(const ChainOptions& options) {
  const monero::Network* network = monero::FindNetwork(options.network.empty() ? "mainnet" : options.network);
  monero::Rules rules{.network = network, .schedule = options.schedule};
  if (network != nullptr && !network->is_private && options.schedule != monero::SeedSchedule()) {
    return absl::InvalidArgumentError("--epoch-blocks and --epoch-lag are only for --network regtest or other");
  }
  if (!options.fixed_difficulty) return rules;
  if (!rules.is_private()) {
    return absl::InvalidArgumentError("--fixed-difficulty is only for regtest");
  }
  RXHASH_ASSIGN_OR_RETURN(const std::string digits, tables::ReadDifficulty(*options.fixed_difficulty));
  rules.fixed_difficulty = *monero::ParseDifficulty(digits);
  return rules;
}

absl::StatusOr<audit::SampleOptions> SampleOf(const ChainOptions& options) {
  if (options.state_file || options.follow) {
    return absl::InvalidArgumentError(
        "--sample draws from the whole range in one reading, so it goes with neither --state nor --follow");
  }
  RXHASH_ASSIGN_OR_RETURN(const std::string seed, options.sample_seed
                                                      ? tables::ReadHex("--sample-seed", *options.sample_seed)
                                                      : audit::NewSampleSeed());
  if (seed.empty() || seed.size() > 64) return absl::InvalidArgumentError("--sample-seed is not 2 to 128 hex digits");
  return audit::SampleOptions{*options.sample_size, seed, options.sample_seed.has_value()};
}

absl::StatusOr<audit::Options> AuditOptionsOf(const Common& common, const ChainOptions& options) {
  if (!common.algorithm.empty()) {
    return absl::InvalidArgumentError("verify-chain takes no --algorithm, since each block's version selects it");
  }
  if (options.data_folder.empty() && options.export_file.empty() && options.node.url.empty()) {
    return absl::InvalidArgumentError("verify-chain needs --data-dir, --export or --node");
  }
  if (options.to && options.from > options.to) return absl::InvalidArgumentError("--from is above --to");
  RXHASH_ASSIGN_OR_RETURN(const monero::Rules rules, RulesOf(options));
  audit::Options audit{.data_folder = options.data_folder,
                       .export_file = options.export_file,
                       .node = options.node,
                       .rules = rules,
                       .from = options.from,
                       .to = options.to,
                       .state_file = options.state_file.value_or(""),
                       .follow = options.follow,
                       .poll = Milliseconds(options.poll_seconds),
                       .keep_going = options.keep_going};
  if (options.sample_size) {
    RXHASH_ASSIGN_OR_RETURN(audit.sample, SampleOf(options));
  }
  if (options.state_file == "") return absl::InvalidArgumentError("--state names no file");
  if (!options.expected_id) return audit;
  if (options.follow && !options.to) {
    return absl::InvalidArgumentError("--expect-id needs an end, so --follow needs --to");
  }
  RXHASH_ASSIGN_OR_RETURN(const auto id, tables::ReadHex("--expect-id", *options.expected_id));
  if (id.size() != sizeof(Hash256)) return absl::InvalidArgumentError("--expect-id is not 64 hex digits");
  audit.expected_last_id = LoadBytes<Hash256>(id.data());
  return audit;
}

}  // namespace

CLI::Option* AddNodeFlags(CLI::App& command, audit::NodeOptions& node) {
  auto* url = command.add_option("--node", node.url, "Ask a running monerod, at its RPC address")->type_name("URL");
  command.add_option("--node-login", node.login, "Its --rpc-login")
      ->envname("RXHASH_NODE_LOGIN")
      ->type_name("USER:PASSWORD");
  auto* authorities =
      command.add_option("--node-ca", node.ca_file, "Certificates to trust for https")->check(CLI::ExistingFile);
  const auto read_fingerprint = [&node](std::string text) {
    std::erase(text, ':');  // As openssl prints it.
    node.fingerprint = monero::ParseId(text);
    if (!node.fingerprint) throw CLI::ValidationError("--node-fingerprint", "it is not the 64 hex digits of a SHA-256");
  };
  command
      .add_option_function<std::string>("--node-fingerprint", read_fingerprint,
                                        "Or the SHA-256 of the one certificate to trust, such as monerod's own")
      ->type_name("HEX")
      ->excludes(authorities);
  return url;
}

void AddScheduleFlags(CLI::App& command, monero::SeedSchedule& schedule) {
  AddWhole(command, "--epoch-blocks", schedule.epoch_blocks, 1, kLargestCount,
           "For a private chain: how many blocks share a key [2048]");
  AddWhole(command, "--epoch-lag", schedule.lag, 0, kLargestCount, "And how many pass before a new key applies [64]");
}

void AddChainCommand(CLI::App& app, ChainOptions& chain) {
  CLI::App& command = AddCommand(
      app, "verify-chain", "Audit a Monero chain: its links, difficulties and proofs of work",
      "Example: rxhash verify-chain --server local --data-dir ~/.bitmonero --sample 300 --report audit.html");
  auto* folder =
      command.add_option("--data-dir", chain.data_folder, "Read monerod's database: what its --data-dir was")
          ->type_name("DIR");
  auto* file =
      command.add_option("--export", chain.export_file, "Read a blockchain.raw")->type_name("FILE")->excludes(folder);
  AddNodeFlags(command, chain.node)->excludes(folder, file);
  command
      .add_option("--network", chain.network,
                  "Any other chain is bad. `other` takes the source's difficulties [mainnet]")
      ->check(CLI::IsMember({"mainnet", "testnet", "stagenet", "regtest", "other"}));
  auto* sample = AddWhole(command, "--sample", chain.sample_size, 1, kLargestSample,
                          "Check every rule, but only this many random proofs and the newest 100; try 300");
  AddText(command, "--sample-seed", chain.sample_seed, "HEX", "Repeat the draw of an earlier report")->needs(sample);
  AddText(command, "--report", chain.report_file, "FILE.html", "Also write a report to hand over");
  command.add_flag("--keep-going", chain.keep_going, "List every bad block, not only the first");
  AddText(command, "--expect-id", chain.expected_id, "HEX", "Fail unless the last block has this id");
  AddText(command, "--state", chain.state_file, "FILE", "Keep the progress in this file, and resume from it");
  AddWhole(command, "--from", chain.from, 0, kLargestCount,
           "The first height; checkpoints or --expect-id must confirm it [from genesis]");
  AddWhole(command, "--to", chain.to, 0, kLargestCount, "The last height [the tip]");
  command.add_flag("--follow", chain.follow, "Go on checking new blocks")->excludes(file);
  BeginRareOptions(command);
  AddWhole(command, "--node-connections", chain.node.connection_count, 1, 64, "Connections to the node [2]");
  AddText(command, "--fixed-difficulty", chain.fixed_difficulty, "N", "Hold a regtest chain to this difficulty");
  AddSeconds(command, "--poll", chain.poll_seconds, "How often to look for them [5]");
  AddScheduleFlags(command, chain.schedule);
  command.add_flag("--print-blocks", chain.print_blocks, "Print a line for each good block");
  command.callback([&command, &chain] {
    const bool is_private =
        chain.fixed_difficulty || command.count("--epoch-blocks") + command.count("--epoch-lag") > 0;
    if (chain.network.empty() && is_private) chain.network = "regtest";
  });
}

Outcome RunVerifyChain(const absl::StatusOr<client::Client>& client, const Common& common,
                       const ChainOptions& options) {
  AuditPrinter printer(common, options);
  // This finds a file that cannot be written before the work, and leaves no earlier verdict if the program is killed.
  const absl::Status page =
      WritePage(common, options, {}, {audit::Ending::Result::kInterrupted, "it is still running, or was killed"});
  const auto audit_options = page.ok() ? AuditOptionsOf(common, options) : page;
  auto each = !audit_options.ok() ? audit_options.status() : client.ok() ? DistinctServers(*client) : client.status();
  if (!each.ok()) {
    printer.OnEnd({}, {audit::Ending::Result::kFailed, MessageOf(each.status())});
    return printer.outcome();
  }

  client::CallGroup calls(options.node.retry_for);
  const Interruption interruption(
      [&calls](const std::string& name) { calls.Stop(absl::CancelledError("stopped by " + name)); });
  audit::RunAudit(*audit_options, {*client, *std::move(each), common.routing, common.pacing}, calls, printer);
  Interruption::EndIfSignalled();
  return printer.outcome();
}

}  // namespace rxhash::cli
