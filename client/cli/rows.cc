// rxhash hash and rxhash verify: rows from a file or the command line, through the servers, to one line of output each.
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "client/cli/notices.h"
#include "client/cli/row_printer.h"
#include "client/tables/cells.h"
#include "client/tables/judgement.h"
#include "client/tables/rows.h"
#include "engine/system/status.h"
#include "rxhash/job.h"

namespace rxhash::cli {
namespace {

using tables::Proof;
using tables::Row;

// The rows of --file, or else the one that the command line spells out.
class RowSource {
 public:
  RowSource(const RowOptions& options, bool verifies)
      : options_(options), needs_{verifies,
                                  options.key.has_value(),
                                  options.difficulty.has_value(),
                                  options.target.has_value(),
                                  options.kept_names,
                                  Warn} {}

  absl::Status Open() {
    if (!options_.file) {
      if (!options_.input && !options_.block) return absl::InvalidArgumentError("give --input or --file; see --help");
      if (!options_.key) return absl::InvalidArgumentError("--key is required");
      if (!needs_.verifies || options_.difficulty || options_.target || CommandLineRow().HasValue(tables::kClaimedHash))
        return absl::OkStatus();
      return absl::InvalidArgumentError("--difficulty is required, or else --target or --claimed-hash");
    }
    if (options_.file != "-") {
      std::error_code no_size;
      if (std::filesystem::is_directory(*options_.file, no_size)) return Fault("is a folder, not a table");
      if (const auto size = std::filesystem::file_size(*options_.file, no_size); !no_size) size_ = size;
      file_.open(*options_.file, std::ios::binary);
      if (!file_) return Fault(std::strerror(errno));
    }
    auto reader = tables::Rows::Open(options_.file == "-" ? std::cin : file_, needs_);
    if (!reader.ok()) return Fault(reader.status().message());
    reader_ = *std::move(reader);
    return absl::OkStatus();
  }

  // Until `take` returns false.
  absl::Status EachRow(const std::function<bool(const Row&, RowTag)>& take) {
    if (!reader_) {
      take(CommandLineRow(), {});
      return absl::OkStatus();
    }
    while (true) {
      const auto row = reader_->Next();
      if (!row.ok()) return Fault(row.status().message());
      const auto fraction =
          size_ > 0 ? std::optional(static_cast<double>(reader_->bytes_read()) / size_) : std::nullopt;
      if (!*row || !take(**row, {(*row)->line_number, (*row)->kept, fraction})) return absl::OkStatus();
    }
  }

  std::optional<tables::Form> FormOf(tables::Column column) { return reader_ ? reader_->FormOf(column) : std::nullopt; }

  void ReportCounts(const RowPrinter& printer) const {
    if (!reader_) return;
    const int64_t count = reader_->passed_over_count();
    Warn(absl::StrCat(printer.Counts(), "; ", count, count == 1 ? " line" : " lines", " passed over"));
  }

 private:
  Row CommandLineRow() const {
    Row row;
    if (options_.input) row.cells[tables::kInput] = {*options_.input};
    if (options_.block) row.cells[tables::kBlock] = {*options_.block};
    if (options_.claimed_hash) row.cells[tables::kClaimedHash] = {*options_.claimed_hash};
    // Then only the claim is checked.
    if (!options_.difficulty && !options_.target) row.cells[tables::kDifficulty] = tables::Cell{"1"};
    return row;
  }

  absl::Status Fault(absl::string_view cause) const {
    return absl::InvalidArgumentError(
        absl::StrCat(options_.file == "-" ? "standard input" : *options_.file, ": ", cause));
  }

  const RowOptions& options_;
  const tables::TableNeeds needs_;
  std::ifstream file_;
  uintmax_t size_ = 0;
  std::unique_ptr<tables::Rows> reader_;
};

// Sends proofs to the servers, and prints their results in order.
template <typename Job, typename Request>
struct RowRun {
  // False once the run has failed.
  bool Submit(RowTag tag, Proof&& proof);

  bool Refuse(const RowTag& tag, const absl::Status& fault) {
    return job->Then([this, tag, cause = MessageOf(fault)] { StopUnless(printer.PrintError(tag, cause)); });
  }

  void StopUnless(bool printed) const {
    if (!printed) job->Cancel();
  }

  const Request& defaults;
  RowPrinter& printer;
  Notices notices;
  std::unique_ptr<Job> job;  // Last, since its callbacks use the rest.
};

template <>
bool RowRun<client::HashJob, v1::HashRequest>::Submit(RowTag tag, Proof&& proof) {
  absl::StatusOr<v1::HashItem> item = tables::HashItemOf(proof);
  if (!item.ok()) return Refuse(tag, item.status());
  return job->Add(*std::move(item), [this, tag = std::move(tag)](const v1::HashResult& result) {
    StopUnless(printer.PrintHash(tag, result));
  });
}

template <>
bool RowRun<client::VerifyJob, v1::VerifyRequest>::Submit(RowTag tag, Proof&& proof) {
  struct Pending {
    RowTag tag;
    Proof proof;
    std::vector<v1::VerifyResult> results;
  };
  const auto row = std::make_shared<Pending>(Pending{std::move(tag), std::move(proof)});
  std::vector<v1::VerifyItem> items = tables::VerifyItemsOf(row->proof);
  const auto on_result = [this, row, count = items.size()](const v1::VerifyResult& result) {
    row->results.push_back(result);
    if (row->results.size() < count) return;
    const tables::Judgement judgement =
        tables::Judge(row->proof, row->results, row->proof.key.value_or(defaults.key()).size());
    const bool asks_for_block = !row->proof.block_difficulty.empty() || !defaults.block_difficulty().empty();
    StopUnless(printer.PrintVerdict(row->tag, judgement.result, asks_for_block));
    for (const std::string& notice : judgement.notices) notices.Add(row->tag.line_number, notice);
  };
  return std::ranges::all_of(items, [&](v1::VerifyItem& item) { return job->Add(std::move(item), on_result); });
}

// `fault` is what was wrong with the options that `defaults` came from.
template <typename Job, typename Request>
Outcome RunRows(const client::Client& client, const Common& common, const RowOptions& options, Request defaults,
                absl::Status fault, const std::vector<std::string>& result_names) {
  constexpr bool kVerifies = std::is_same_v<Job, client::VerifyJob>;
  RXHASH_ASSIGN_OR_RETURN(const tables::StatedForms forms, tables::ReadStatedForms(options.forms));
  RowSource source(options, kVerifies);
  RXHASH_RETURN_IF_ERROR(source.Open());
  const tables::ProofDefaults proof_defaults{
      .verifies = kVerifies,
      .algorithm = common.algorithm,
      .has_difficulty = options.difficulty.has_value(),
      .target = options.target,
      .nonce_offset = options.nonce_offset,
      .forms = {forms, [&source](tables::Column column) { return source.FormOf(column); }}};
  defaults.set_algorithm(common.algorithm);
  *defaults.mutable_routing() = common.routing;
  if (options.key) {
    const auto key = tables::ReadHex("key", *options.key);
    fault.Update(key.status());
    defaults.set_key(key.value_or(""));
  }
  if (!fault.ok() && options.file) return fault;
  if (!fault.ok()) {
    RowPrinter(common, {}, {}).PrintError({}, MessageOf(fault));
    return Exit::kFailed;
  }

  auto job = Job::Start(client, defaults, common.pacing);
  if (!job.ok()) return job.status();
  RowPrinter printer(common, options.kept_names, result_names);
  RowRun<Job, Request> run{defaults, printer, {}, *std::move(job)};
  tables::AlgorithmBook algorithms([&client] { return client.GetServerInfo(); });
  const absl::Status read_status = source.EachRow([&](const Row& row, RowTag tag) {
    auto proof = tables::ReadProof(row, proof_defaults, algorithms);
    if (!proof.ok()) return run.Refuse(tag, proof.status());
    for (const std::string& notice : proof->notices) run.notices.Add(row.line_number, notice);
    return run.Submit(std::move(tag), *std::move(proof));
  });

  const absl::Status job_status = run.job->Finish();
  run.notices.ReportTheRest();
  source.ReportCounts(printer);
  absl::Status status = OutputStatus();
  status.Update(job_status);
  status.Update(read_status);
  if (status.ok()) return printer.exit();
  if (printer.row_count() == 0) return status;
  return absl::Status(status.code(), absl::StrCat("stopped after row ", printer.row_count(), ": ", status.message(),
                                                  " (that row is on line ", printer.last_line_number(), ")"));
}

}  // namespace

Outcome RunHash(const client::Client& client, const Common& common, const RowOptions& options) {
  v1::HashRequest defaults;
  defaults.set_include_commitments(options.commitment);
  std::vector<std::string> names = {"hash"};
  if (options.commitment) names.emplace_back("commitment");
  return RunRows<client::HashJob>(client, common, options, defaults, absl::OkStatus(), names);
}

Outcome RunVerify(const client::Client& client, const Common& common, const RowOptions& options) {
  absl::Status fault =
      options.target ? tables::ReadTarget({*options.target}, {common.algorithm}, {}).status() : absl::OkStatus();
  const auto read = [&fault](const std::optional<std::string>& text) {
    const auto difficulty = text && !text->empty() && text != "-" ? tables::ReadDifficulty(*text) : std::string();
    fault.Update(difficulty.status());
    return difficulty.value_or("");
  };
  v1::VerifyRequest defaults;
  defaults.set_difficulty(read(options.difficulty));
  defaults.set_block_difficulty(read(options.block_difficulty));
  return RunRows<client::VerifyJob>(client, common, options, defaults, fault,
                                    {"verdict", "hash", "reached_difficulty", "device", "mode", "kind"});
}

}  // namespace rxhash::cli
