// rxhash verify-chain: its options, some of which `keys follow` shares, and the command itself.
#pragma once

#include <CLI/CLI.hpp>
#include <optional>
#include <string>

#include "client/audit/node/connection.h"
#include "client/cli/commands.h"
#include "engine/monero/seed.h"

namespace rxhash::cli {

struct ChainOptions {
  std::string data_folder;
  std::string export_file;
  audit::NodeOptions node;
  std::string network;  // Empty is mainnet.
  std::optional<std::string> fixed_difficulty;
  monero::SeedSchedule schedule;
  std::optional<uint64_t> from;
  std::optional<uint64_t> to;
  std::optional<std::string> expected_id;
  std::optional<std::string> state_file;
  bool follow = false;
  double poll_seconds = 5;
  bool print_blocks = false;
  std::optional<uint64_t> sample_size;
  std::optional<std::string> sample_seed;
  bool keep_going = false;
  std::optional<std::string> report_file;
};
// A client that could not be made is reported as any other failure of the audit is.
Outcome RunVerifyChain(const absl::StatusOr<client::Client>& client, const Common& common, const ChainOptions& options);

// Adds the command verify-chain, which reads its options into `chain`.
void AddChainCommand(CLI::App& app, ChainOptions& chain);

// Adds the options that say how to reach a node, and gives the option --node.
CLI::Option* AddNodeFlags(CLI::App& command, audit::NodeOptions& node);

// Adds the options that say when a private chain changes its key.
void AddScheduleFlags(CLI::App& command, monero::SeedSchedule& schedule);

}  // namespace rxhash::cli
