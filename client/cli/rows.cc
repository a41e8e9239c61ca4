// rxhash hash and rxhash verify: rows from a file or the command line, through the servers, to one line of output each.
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "client/cli/cells.h"
#include "client/cli/json_rows.h"
#include "client/cli/judgement.h"
#include "client/cli/notices.h"
#include "client/cli/row_printer.h"
#include "client/cli/table.h"
#include "rxhash/job.h"

namespace rxhash::cli {
namespace {

// The rows of --file, or else the one that the command line spells out.
class RowSource {
 public:
  RowSource(const RowOptions& options, bool verifies)
      : options_(options),
        needs_{verifies, options.key.has_value(), options.difficulty.has_value(), options.target.has_value(),
               options.kept_names},
        text_(options.file == "-" ? std::cin : file_) {}

  absl::Status Open() {
    if (!options_.file) {
      if (!options_.input && !options_.block) return absl::InvalidArgumentError("give --input or --file; see --help");
      if (!options_.key) return absl::InvalidArgumentError("--key is required");
      if (!needs_.verifies || options_.difficulty || options_.target || options_.claimed_hash) return absl::OkStatus();
      return absl::InvalidArgumentError("--difficulty is required, or else --target or --claimed-hash");
    }
    if (options_.file != "-") {
      std::error_code no_size;
      if (std::filesystem::is_directory(*options_.file, no_size)) return Fault("is a folder, not a table");
      if (const auto size = std::filesystem::file_size(*options_.file, no_size); !no_size) size_ = size;
      file_.open(*options_.file, std::ios::binary);
      if (!file_) return Fault(std::strerror(errno));
    }
    text_.SkipByteOrderMark();
    auto reader = BeginsLikeJson(text_) ? OpenJsonRows(text_, needs_) : OpenTable(text_, needs_);
    if (!reader.ok()) return Fault(reader.status().message());
    reader_ = *std::move(reader);
    return absl::OkStatus();
  }

  // Until `take` returns false.
  absl::Status EachRow(const std::function<bool(const Row&, RowTag)>& take) {
    if (!reader_) {
      Row row;
      row.cells[kInput] = options_.input;
      row.cells[kBlock] = options_.block;
      row.cells[kClaimedHash] = options_.claimed_hash;
      if (!options_.difficulty && !options_.target) row.cells[kDifficulty] = "1";  // Only the claim is checked.
      take(row, {});
      return absl::OkStatus();
    }
    while (true) {
      const auto row = reader_->Next();
      if (!row.ok()) return Fault(row.status().message());
      const auto fraction = size_ > 0 ? std::optional(static_cast<double>(text_.bytes_read()) / size_) : std::nullopt;
      if (!*row || !take(**row, {(*row)->line_number, (*row)->kept, fraction})) return absl::OkStatus();
    }
  }

  void ReportCounts(const RowPrinter& printer) const {
    if (!reader_) return;
    const int64_t count = reader_->passed_over_count();
    Warn(absl::StrCat(printer.Counts(), "; ", count, count == 1 ? " line" : " lines", " passed over"));
  }

 private:
  absl::Status Fault(absl::string_view cause) const {
    return absl::InvalidArgumentError(
        absl::StrCat(options_.file == "-" ? "standard input" : *options_.file, ": ", cause));
  }

  const RowOptions& options_;
  const TableNeeds needs_;
  std::ifstream file_;
  uintmax_t size_ = 0;
  LineReader text_;
  std::unique_ptr<RowReader> reader_;
};

// Sends proofs to the servers, and prints their results in order.
template <typename Job, typename Request>
struct RowRun {
  // False once the run has failed.
  bool Submit(RowTag tag, Proof proof);

  void StopUnless(bool printed) const {
    if (!printed) job->Cancel();
  }

  const Request& defaults;
  RowPrinter& printer;
  Notices notices;
  std::unique_ptr<Job> job;  // Last, since its callbacks use the rest.
};

template <>
bool RowRun<client::HashJob, v1::HashRequest>::Submit(RowTag tag, Proof proof) {
  v1::HashItem item;
  item.set_algorithm(proof.algorithm);
  if (proof.key) item.set_key(*proof.key);
  item.set_input(std::move(proof.readings[0].bytes));
  if (proof.readings.size() > 1) {
    notices.Add(tag.line_number, "the row is hashed " + proof.readings[0].description + ", and could also be read " +
                                     proof.readings[1].description);
  }
  return job->Add(std::move(item), [this, tag = std::move(tag)](const v1::HashResult& result) {
    StopUnless(printer.PrintHash(tag, result));
  });
}

template <>
bool RowRun<client::VerifyJob, v1::VerifyRequest>::Submit(RowTag tag, Proof proof) {
  struct Pending {
    RowTag tag;
    Proof proof;
    std::vector<v1::VerifyResult> results;
  };
  const auto row = std::make_shared<Pending>(Pending{std::move(tag), std::move(proof)});
  const auto on_result = [this, row](const v1::VerifyResult& result) {
    row->results.push_back(result);
    if (row->results.size() < row->proof.readings.size()) return;
    const Judgement judgement = Judge(row->proof, row->results, row->proof.key.value_or(defaults.key()).size());
    const bool asks_for_block = !row->proof.block_difficulty.empty() || !defaults.block_difficulty().empty();
    StopUnless(printer.PrintVerdict(row->tag, judgement.result, asks_for_block));
    for (const std::string& notice : judgement.notices) notices.Add(row->tag.line_number, notice);
  };
  return std::ranges::all_of(row->proof.readings, [&](const Reading& reading) {
    return job->Add(VerifyItemOf(row->proof, reading), on_result);
  });
}

// `fault` is what was wrong with the options that `defaults` came from.
template <typename Job, typename Request>
Outcome RunRows(const client::Client& client, const Common& common, const RowOptions& options, Request defaults,
                absl::Status fault, const std::vector<std::string>& result_names) {
  const ProofDefaults proof_defaults{std::is_same_v<Job, client::VerifyJob>, common.algorithm,
                                     options.difficulty.has_value(), options.target};
  RowSource source(options, proof_defaults.verifies);
  if (absl::Status status = source.Open(); !status.ok()) return status;
  defaults.set_algorithm(common.algorithm);
  *defaults.mutable_routing() = common.routing;
  if (options.key) {
    const auto key = ReadHex("key", *options.key);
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
  AlgorithmBook algorithms([&client] { return client.GetServerInfo(); });
  const absl::Status read_status = source.EachRow([&](const Row& row, RowTag tag) {
    auto proof = ReadProof(row, proof_defaults, algorithms);
    if (!proof.ok())
      return run.job->Then(
          [&, tag, cause = MessageOf(proof.status())] { run.StopUnless(printer.PrintError(tag, cause)); });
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
  absl::Status fault = options.target ? ReadTarget(*options.target, common.algorithm).status() : absl::OkStatus();
  const auto read = [&fault](const std::optional<std::string>& text) {
    const auto difficulty = text && !text->empty() && text != "-" ? ReadDifficulty(*text) : std::string();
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
