// rxhash hash and rxhash verify: rows from a file or the command line, through the servers, to one line of output each.
#include "absl/strings/str_cat.h"
#include "client/cli/row_files.h"
#include "rxhash/job.h"

namespace rxhash::cli {
namespace {

using tables::Proof;
using tables::Row;

// As typed. With a table, `key` and the difficulties stand in for columns that it lacks.
struct RowOptions {
  std::optional<std::string> key, input, block, difficulty, target, block_difficulty, claimed_hash;
  std::optional<size_t> nonce_offset;
  std::vector<std::string> files, forms, columns;
  RowOutput output;
  bool commitment = false;
};

absl::StatusOr<Row> CommandLineRow(const RowOptions& options, bool verifies) {
  if (!options.input && !options.block) return absl::InvalidArgumentError("give --input or --file; see --help");
  if (!options.key) return absl::InvalidArgumentError("--key is required");
  Row row;
  if (options.input) row.cells[tables::kInput] = {*options.input};
  if (options.block) row.cells[tables::kBlock] = {*options.block};
  if (options.claimed_hash) row.cells[tables::kClaimedHash] = {*options.claimed_hash};
  if (!verifies || options.difficulty || options.target) return row;
  row.cells[tables::kDifficulty] = tables::Cell{"1"};  // Then only the claim is checked.
  if (row.HasValue(tables::kClaimedHash)) return row;
  return absl::InvalidArgumentError("--difficulty is required, or else --target or --claimed-hash");
}

// Each of the two commands says what its rows have in common, and how it sends a row and prints the answer.
struct Hashing {
  using Job = client::HashJob;
  static constexpr bool kVerifies = false;
  v1::HashRequest defaults;
  std::vector<std::string> result_names = {"hash"};

  absl::Status Read(const Common& /*common*/, const RowOptions& options) {
    defaults.set_include_commitments(options.commitment);
    if (options.commitment) result_names.emplace_back("commitment");
    return absl::OkStatus();
  }

  // False once the job has failed.
  static bool Send(Job& job, RowPrinter& printer, RowTag tag, const Proof& proof) {
    absl::StatusOr<v1::HashItem> item = tables::HashItemOf(proof);
    if (!item.ok()) return job.Then([&printer, tag, item] { printer.PrintError(tag, MessageOf(item.status())); });
    return job.Add(*std::move(item), std::bind_front(&RowPrinter::PrintHash, &printer, std::move(tag)));
  }
};

struct Verifying {
  using Job = client::VerifyJob;
  static constexpr bool kVerifies = true;
  v1::VerifyRequest defaults;
  std::vector<std::string> result_names = {"verdict", "hash", "reached_difficulty", "device", "mode", "kind"};

  absl::Status Read(const Common& common, const RowOptions& options) {
    const auto read = [](const std::optional<std::string>& text) {
      return text && !text->empty() && text != "-" ? tables::ReadDifficulty(*text) : std::string();
    };
    RXHASH_ASSIGN_OR_RETURN(*defaults.mutable_difficulty(), read(options.difficulty));
    RXHASH_ASSIGN_OR_RETURN(*defaults.mutable_block_difficulty(), read(options.block_difficulty));
    return options.target ? tables::ReadTarget({*options.target}, {common.algorithm}, {}).status() : absl::OkStatus();
  }

  bool Send(Job& job, RowPrinter& printer, RowTag tag, Proof proof) const {
    struct Pending {
      RowTag tag;
      Proof proof;
      std::vector<v1::VerifyResult> results;
    };
    std::vector<v1::VerifyItem> items = tables::VerifyItemsOf(proof);
    const auto row = std::make_shared<Pending>(Pending{std::move(tag), std::move(proof)});
    const auto on_result = [this, &printer, row, count = items.size()](const v1::VerifyResult& result) {
      row->results.push_back(result);
      if (row->results.size() < count) return;
      const tables::Judgement judgement = tables::Judge(row->proof, row->results, defaults);
      std::ranges::copy(judgement.notices, std::back_inserter(row->tag.notices));
      const bool asks_for_block = !row->proof.block_difficulty.empty() || !defaults.block_difficulty().empty();
      printer.PrintVerdict(row->tag, judgement, asks_for_block);
    };
    return std::ranges::all_of(items, [&](v1::VerifyItem& item) { return job.Add(std::move(item), on_result); });
  }
};

absl::StatusOr<tables::TableNeeds> NeedsOf(const RowOptions& options, bool verifies) {
  tables::TableNeeds needs{.verifies = verifies,
                           .has_key = options.key.has_value(),
                           .has_difficulty = options.difficulty.has_value(),
                           .has_target = options.target.has_value(),
                           .kept_names = options.output.kept_names};
  if (options.output.summary_column) needs.kept_names.push_back(*options.output.summary_column);
  RXHASH_ASSIGN_OR_RETURN(needs.renames, tables::ReadRenames(options.columns));
  return needs;
}

template <typename Action>
Outcome RunRows(Common& common, const RowOptions& options) {
  const bool has_files = !options.files.empty();
  RXHASH_ASSIGN_OR_RETURN(const tables::TableNeeds needs, NeedsOf(options, Action::kVerifies));
  tables::ProofDefaults row_defaults{needs.verifies, common.algorithm, needs.has_difficulty, options.target,
                                     options.nonce_offset};
  RXHASH_ASSIGN_OR_RETURN(row_defaults.forms.stated, tables::ReadStatedForms(options.forms));
  RowFiles files(options.files, needs);
  Row only_row;
  if (has_files) {
    RXHASH_RETURN_IF_ERROR(files.Open());
    row_defaults.forms.shown = std::bind_front(&tables::Rows::FormOf, &files.rows());
  } else {
    RXHASH_ASSIGN_OR_RETURN(only_row, CommandLineRow(options, needs.verifies));
  }

  // A bad value among the options is the error of the command line's row, or else of the whole run.
  Action action;
  const absl::StatusOr<std::string> key = tables::ReadHex("key", options.key.value_or(""));
  only_row.fault = key.ok() ? action.Read(common, options) : key.status();
  if (has_files) RXHASH_RETURN_IF_ERROR(only_row.fault);
  if (options.key && key.ok()) action.defaults.set_key(*key);
  action.defaults.set_algorithm(common.algorithm);
  *action.defaults.mutable_routing() = common.routing;

  RXHASH_ASSIGN_OR_RETURN(const client::Client client, common.servers.Connect());
  std::optional<RowPrinter> printer;  // It outlives the job, whose callbacks use it.
  RXHASH_ASSIGN_OR_RETURN(const auto job, Action::Job::Start(client, action.defaults, common.pacing));
  RowOutput output = options.output;
  output.has_several_files = options.files.size() > 1;
  printer.emplace(common, output, action.result_names);
  tables::AlgorithmBook algorithms([&client] { return client.GetServerInfo(); });
  const auto send = [&](const Row& row, RowTag tag) {
    if (!OutputStatus().ok()) job->Cancel();
    absl::StatusOr<Proof> proof = tables::ReadProof(row, row_defaults, algorithms);
    if (!proof.ok()) return job->Then([&, tag, fault = proof.status()] { printer->PrintError(tag, MessageOf(fault)); });
    tag.notices = std::move(proof->notices);
    return action.Send(*job, *printer, std::move(tag), *std::move(proof));
  };
  if (!has_files) send(only_row, {});
  const absl::Status read_status = has_files ? files.EachRow(send) : absl::OkStatus();

  const absl::Status job_status = job->Finish();
  if (job_status.ok() && read_status.ok()) printer->PrintSummary();
  if (const int64_t count = files.rows().passed_over_count(); has_files) {
    Warn(absl::StrCat(printer->Finish(), "; ", count, count == 1 ? " line" : " lines", " passed over"));
  }
  absl::Status status = OutputStatus();
  status.Update(job_status);
  status.Update(read_status);
  return status.ok() ? Outcome(printer->exit()) : printer->StoppedBy(status);
}

void AddRowOptions(CLI::App& command, RowOptions& rows) {
  auto* file = command.add_option("--file", rows.files, "Tables with a header line, JSON or logs; - is standard input")
                   ->type_name("FILE");
  AddList(command, "--keep", rows.output.kept_names, "NAME,...", "Copy these columns of the file into the output")
      ->needs(file);
  AddList(command, "--column", rows.columns, "NAME=THEIRS,...", "Read your column THEIRS as our column NAME")
      ->needs(file);
  AddBytes(command, "--key", rows.key, "The key; for Monero, the seed hash");
  for (auto* input : AddBytes(command, "--input", rows.input, "What to hash; for Monero, the hashing blob")) {
    input->excludes(file);
  }
}

void AddReadingOptions(CLI::App& command, RowOptions& rows, const std::string& forms) {
  BeginRareOptions(command);
  AddWhole(command, "--nonce-offset", rows.nonce_offset, 0, INT32_MAX,
           "The byte of the input at which each row's nonce goes [where the input shows]")
      ->needs("--file");
  AddList(command, "--form", rows.forms, "NAME=FORM,...", "How to read a value that has two readings: " + forms);
}

}  // namespace

void AddRowCommands(CLI::App& app, Commands& commands) {
  CLI::App& hash = AddCommand(app, "hash", "Print the hash of an input, or of each row of a table",
                              "Example: rxhash hash --key-text 'test key 000' --input-text 'This is a test'\n\n"
                              "A table's columns: key, input or blob, and if wanted algorithm and nonce.");
  RowOptions& inputs = commands.Add("hash", RunRows<Hashing>);
  AddRowOptions(hash, inputs);
  hash.add_flag("--commitment", inputs.commitment, "Also print the commitment, which binds the hash to its input");
  AddReadingOptions(hash, inputs, "nonce=hex|number");

  CLI::App& verify =
      AddCommand(app, "verify", "Check a proof of work, or each row of a table",
                 "Example: rxhash verify --file shares.csv --summary-by miner\n\n"
                 "A table's columns, or the fields of JSON objects:\n"
                 "  key or seed_hash                    unless there is --key\n"
                 "  input, hashing_blob, blob or block  the proof; and nonce, if it is not in there yet\n"
                 "  difficulty, target or bits          unless there is --difficulty or --target\n"
                 "  claimed_hash, result or pow_hash    optional, as are algorithm, block_difficulty and commitment");
  RowOptions& rows = commands.Add("verify", RunRows<Verifying>);
  AddRowOptions(verify, rows);
  verify
      .add_flag("--only-bad", rows.output.only_bad,
                "Print only errors and invalid or repeated rows, with their file and line")
      ->needs("--file");
  AddText(verify, "--summary-by", rows.output.summary_column, "COLUMN",
          "Print verdicts, repeats and work for each value of this column, worst first")
      ->needs("--file");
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
  AddReadingOptions(verify, rows,
                    "nonce=hex|number, difficulty=number|hex|bitcoin, target=stratum|bits|big-endian|little-endian");
}

}  // namespace rxhash::cli
