// The rxhash program. This folder is options and printing; client/sdk, client/tables, client/audit and client/bench do
// the work. Each command has one file, which adds its options to the command line and says what runs it. main.cc adds
// the options that all commands share, runs the command that was chosen, and reports its failure.
#pragma once

#include <map>

#include "client/cli/connect.h"
#include "client/cli/option_types.h"
#include "client/cli/output.h"
#include "engine/system/status.h"

namespace rxhash::cli {

// In order of gravity.
enum class Exit { kOk = 0, kInvalid = 1, kFailed = 2 };
using Outcome = absl::StatusOr<Exit>;

// The options that every command takes.
struct Common {
  Servers servers;
  std::string algorithm;  // Empty leaves it to the server.
  v1::Routing routing;
  client::Pacing pacing;
  bool json = false;
  bool quiet = false;  // No progress, even on a terminal.

  // Prints the record as JSON or with tabs. False if it could not be written.
  bool Print(const Record& record) const { return PrintLine(json ? record.Json() : record.TabSeparated()); }
};

// What runs each command, by its last word.
class Commands {
 public:
  // Gives the object that the command's options are to be read into.
  template <typename Options>
  Options& Add(const std::string& name, Outcome (*run)(Common&, const Options&)) {
    const auto options = std::make_shared<Options>();
    runners_[name] = [=](Common& common) { return run(common, *options); };
    return *options;
  }

  Outcome Run(const std::string& name, Common& common) const { return runners_.at(name)(common); }

 private:
  std::map<std::string, std::function<Outcome(Common&)>> runners_;
};

void AddRowCommands(CLI::App& app, Commands& commands);
void AddNoncesCommand(CLI::App& app, Commands& commands);
void AddInfoCommand(CLI::App& app, Commands& commands);
void AddKeysCommand(CLI::App& app, Commands& commands);
void AddFollowCommand(CLI::App& keys, Commands& commands);
void AddBenchCommand(CLI::App& app, Commands& commands);
void AddRelayCommand(CLI::App& app, Commands& commands);

// A key as `rxhash keys` and `rxhash info` show it.
Record KeyRecord(const v1::Key& key);

}  // namespace rxhash::cli
