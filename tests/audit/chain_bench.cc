// Makes Monero-shaped chains, times reading them with the rules but without the proofs, and checks an audit's hashes.
//
//   chain_bench make    --data_dir=DIR | --export=FILE  [--blocks=N]
//   chain_bench read    --data_dir=DIR | --export=FILE | --node=URL  [--network=mainnet]
//   chain_bench compare --data_dir=DIR | --export=FILE | --node=URL  [--samples=N] < the output of --print-blocks
#include <sys/resource.h>

#include <fstream>
#include <iostream>
#include <thread>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "client/audit/checks/chain_reader.h"
#include "client/audit/node/node_source.h"
#include "client/audit/sources/data_folder.h"
#include "client/audit/sources/export_file.h"
#include "tests/audit/synthetic_chain.h"
#include "tests/bench/reference_library.h"

ABSL_FLAG(std::string, data_dir, "", "A data folder");
ABSL_FLAG(std::string, export, "", "A blockchain.raw");
ABSL_FLAG(std::string, node, "", "A node's URL");
ABSL_FLAG(std::string, network, "regtest", "As verify-chain's");
ABSL_FLAG(uint64_t, blocks, uint64_t{200} * 2048, "How many to make, after genesis");
ABSL_FLAG(uint64_t, first_exported, 0, "Makes a partial export");
ABSL_FLAG(uint64_t, seconds_per_block, 130, "Below 125 the difficulty rises, and the proofs are false");
ABSL_FLAG(uint64_t, transactions, 20, "The mean for a block");
ABSL_FLAG(uint64_t, fork_height, 0, "Makes other blocks from this height on");
ABSL_FLAG(uint64_t, samples, 32, "How many of the hashes to compare with librandomx's");

namespace rxhash::bench {
namespace {

void Make() {
  constexpr uint64_t kBlocksPerCommit = 10'000;
  const uint64_t last = absl::GetFlag(FLAGS_blocks);
  test::ChainMaker maker(
      {absl::GetFlag(FLAGS_seconds_per_block), absl::GetFlag(FLAGS_transactions), absl::GetFlag(FLAGS_fork_height)});
  std::optional<test::DatabaseWriter> database;
  if (!absl::GetFlag(FLAGS_data_dir).empty()) database.emplace(absl::GetFlag(FLAGS_data_dir));
  std::ofstream file;
  if (!absl::GetFlag(FLAGS_export).empty()) {
    file.exceptions(std::ios::failbit | std::ios::badbit);
    file.open(absl::GetFlag(FLAGS_export), std::ios::binary);
    file << test::ExportHeader(absl::GetFlag(FLAGS_first_exported), last);
  }
  if (!database && !file.is_open()) throw std::runtime_error("give --data_dir or --export");

  test::MadeBlock block;
  for (uint64_t height = 0; height <= last; ++height) {
    block = maker.Next();
    if (database) database->Put(block);
    if (database && (height % kBlocksPerCommit == 0 || height == last)) database->Commit();
    if (file.is_open() && height >= absl::GetFlag(FLAGS_first_exported)) file << test::ExportRecord(block);
  }
  if (file.is_open()) file.close();
  absl::PrintF("last_block_id %s\ncumulative_difficulty %s\n", monero::FormatId(block.header.id),
               monero::FormatDifficulty(block.header.cumulative_difficulty));
}

// Reads the whole source as an audit does.
void EachBlock(const std::function<void(const audit::Candidate&)>& take) {
  client::CallGroup calls({});
  const monero::Network* const asked = monero::FindNetwork(absl::GetFlag(FLAGS_network));
  const auto notify = [](const std::string& message) { std::cerr << message << '\n'; };
  const auto source =
      (!absl::GetFlag(FLAGS_node).empty()     ? audit::OpenNode({absl::GetFlag(FLAGS_node)}, calls, notify)
       : !absl::GetFlag(FLAGS_export).empty() ? audit::OpenExport(absl::GetFlag(FLAGS_export))
                                              : audit::OpenDataFolder(absl::GetFlag(FLAGS_data_dir), asked))
          .value();
  const auto require_clear = [](const audit::Finding& finding) {
    if (finding.value()) throw std::runtime_error("a bad block: " + (*finding)->fault.cause);
  };
  audit::Ledger ledger{.rules = {asked}};
  require_clear(audit::RequireNetwork(*source, ledger.rules.network));
  require_clear(audit::ReadChain(*source, ledger, source->TipHeight().value(), [&](const audit::Candidate& block) {
    take(block);
    return true;
  }));
}

void Read() {
  uint64_t count = 0;
  const auto start = std::chrono::steady_clock::now();
  EachBlock([&count](const audit::Candidate& /*block*/) { ++count; });
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  const double cpu_seconds = static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
  absl::PrintF("blocks %d\nblocks_per_second %.0f\nblocks_per_cpu_second %.0f\npeak_resident_mib %.1f\n", count,
               count / seconds, count / cpu_seconds, usage.ru_maxrss / 1024.0);
}

void Compare() {
  std::vector<std::pair<uint64_t, std::string>> printed;
  for (std::string line; std::getline(std::cin, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, '\t');
    if (fields.size() == 4 && fields[0] == "valid") printed.emplace_back(std::stoull(fields[1]), fields[3]);
  }
  const size_t count = std::min<size_t>(absl::GetFlag(FLAGS_samples), printed.size());
  std::map<uint64_t, std::string> samples;
  for (size_t i = 1; i <= count; ++i) samples.insert(printed[i * printed.size() / count - 1]);
  std::vector<audit::Candidate> blocks;
  EachBlock([&](const audit::Candidate& block) {
    if (samples.contains(block.header.height)) blocks.push_back(block);
  });
  if (blocks.empty() || blocks.size() != count) throw std::runtime_error("the input lists no blocks of this chain");

  std::atomic<size_t> mismatch_count = 0;
  const size_t thread_count = std::thread::hardware_concurrency();
  OnThreads(thread_count, [&](size_t thread) {
    for (size_t i = thread; i < blocks.size(); i += thread_count) {
      const ReferenceKey key(blocks[i].key);
      const BatchItem item{.input = blocks[i].hashing_blob};
      BatchResult result;
      const absl::Status status =
          ReferenceMachine(key, Mode::kLight).Run({randomx::FindAlgorithm("rx/0"), {&item, 1}}, {&result, 1});
      if (!status.ok() || monero::FormatId(result.hash) != samples.at(blocks[i].header.height)) ++mismatch_count;
    }
  });
  absl::PrintF("compared_with_librandomx %d\nmismatches %d\n", count, mismatch_count.load());
  if (mismatch_count > 0) throw std::runtime_error("some hashes are wrong");
}

}  // namespace
}  // namespace rxhash::bench

int main(int argc, char** argv) {
  const std::vector<char*> words = absl::ParseCommandLine(argc, argv);
  const std::map<std::string, void (*)()> commands = {
      {"make", rxhash::bench::Make}, {"read", rxhash::bench::Read}, {"compare", rxhash::bench::Compare}};
  try {
    if (words.size() != 2 || !commands.contains(words[1])) throw std::runtime_error("say make, read or compare");
    commands.at(words[1])();
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "chain_bench: " << error.what() << '\n';
    return 1;
  }
}
