#include "client/cli/chain_page.h"

#include <filesystem>

#include "absl/strings/str_replace.h"
#include "client/audit/replace_file.h"
#include "client/audit/reports/page.h"
#include "client/sdk/words.h"
#include "engine/text/text.h"

namespace rxhash::cli {
namespace {

std::string ShellWord(const std::string& word) {
  const auto is_plain = [](char c) { return absl::ascii_isalnum(c) || absl::StrContains("/._-:", c); };
  if (std::ranges::all_of(word, is_plain)) return word;
  return "'" + absl::StrReplaceAll(word, {{"'", R"('\'')"}}) + "'";
}

// It has what decides the result, and nothing that is secret or of this machine alone, but for the source's place. It
// adds no --expect-id of its own, which would make the reader trust the report's id in place of a checkpoint.
std::string RepeatingCommand(const ChainOptions& options, const audit::Report& report, const audit::Ending& ending) {
  std::string command = "rxhash verify-chain";
  const auto add = [&command](const char* name, const absl::AlphaNum& value) {
    if (value.size() > 0) absl::StrAppend(&command, " ", name, " ", ShellWord(absl::StrCat(value)));
  };
  add("--data-dir", options.data_folder);
  add("--export", options.export_file);
  add("--node", absl::StrContains(options.node.url, '@') ? "URL" : options.node.url);
  add("--node-ca", options.node.ca_file);
  if (options.node.fingerprint) add("--node-fingerprint", monero::FormatId(*options.node.fingerprint));
  add("--network", options.network);
  add("--fixed-difficulty", options.fixed_difficulty.value_or(""));
  if (options.schedule != monero::SeedSchedule()) {
    add("--epoch-blocks", options.schedule.epoch_blocks);
    add("--epoch-lag", options.schedule.lag);
  }
  if (options.from) add("--from", *options.from);
  // The chain will have grown by then.
  if (report.ledger != nullptr) {
    add("--to", options.to.value_or(std::max(report.goal, ending.bad ? ending.bad->height : 0)));
  } else if (options.to) {
    add("--to", *options.to);
  }
  add("--expect-id", options.expected_id.value_or(""));
  if (options.sample_size) add("--sample", *options.sample_size);
  if (report.sample != nullptr) add("--sample-seed", ToHex(report.sample->options.seed));
  return options.keep_going ? command + " --keep-going" : command;
}

std::vector<audit::Detail> SettingsOf(const Common& common, const ChainOptions& options) {
  std::vector<audit::Detail> settings = {
      {"keys", absl::StrCat("a new one every ", options.schedule.epoch_blocks, " blocks, with a lag of ",
                            options.schedule.lag)},
      {"mode",
       common.routing.mode() == v1::MODE_UNSPECIFIED ? "the server's choice" : client::Word(common.routing.mode())}};
  if (options.state_file) settings.push_back({"state file", *options.state_file});
  return settings;
}

}  // namespace

absl::Status WritePage(const Common& common, const ChainOptions& options, const audit::Report& report,
                       const audit::Ending& ending) {
  if (!options.report_file) return absl::OkStatus();
  const std::string& name = *options.report_file;
  // So a slip cannot replace an export or a state file.
  if ((!absl::EndsWithIgnoreCase(name, ".html") && !absl::EndsWithIgnoreCase(name, ".htm")) ||
      name == options.state_file) {
    return absl::InvalidArgumentError("--report needs a file of its own, whose name ends in .html");
  }
  std::error_code error;
  const std::filesystem::path file = std::filesystem::weakly_canonical(name, error);  // A link stays a link.
  const audit::Invocation invocation = {RepeatingCommand(options, report, ending), SettingsOf(common, options)};
  const absl::Status status = error ? absl::DataLossError(error.message())
                                    : audit::ReplaceFile(file, audit::FormatPage(report, ending, invocation));
  return status.ok() ? status : absl::DataLossError(absl::StrCat("report ", name, ": ", status.message()));
}

}  // namespace rxhash::cli
