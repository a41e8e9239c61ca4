// rxhash nonces: one blob under a range of nonces.
#include "absl/strings/str_cat.h"
#include "client/cli/commands.h"
#include "client/cli/output.h"
#include "client/cli/progress.h"
#include "client/tables/cells.h"
#include "client/tables/goal.h"
#include "engine/monero/block.h"
#include "engine/system/status.h"

namespace rxhash::cli {
namespace {

// Absent leaves it to the algorithm. A wrong place gives hashes that look right and that no node would take.
absl::StatusOr<std::optional<int32_t>> NonceOffsetFor(const std::string& input, const Common& common,
                                                      const NonceOptions& options) {
  if (options.offset) return options.offset;
  if (monero::ParseBlock(AsBytes(input)).ok()) {
    return absl::InvalidArgumentError(
        "the input is a whole block, not a hashing blob; to hash it as it is, give --nonce-offset");
  }
  const std::optional<size_t> own = monero::NonceOffsetIn(AsBytes(input));
  const randomx::Algorithm* algorithm = randomx::FindAlgorithm(common.algorithm.empty() ? "rx/0" : common.algorithm);
  if (!own || algorithm == nullptr || !algorithm->nonce_offset || own == *algorithm->nonce_offset) return std::nullopt;
  if (algorithm->nonce_offset != randomx::Algorithms().front().nonce_offset) return std::nullopt;  // Not Monero's kin.
  Warn(absl::StrCat("using --nonce-offset ", *own, ", where this Monero hashing blob has its nonce"));
  return static_cast<int32_t>(*own);
}

absl::StatusOr<tables::Goal> GoalOfTarget(const std::string& input, const Common& common, const NonceOptions& options) {
  RXHASH_ASSIGN_OR_RETURN(const tables::StatedForms forms, tables::ReadStatedForms(options.forms));
  const tables::TargetContext context{common.algorithm, input, monero::NonceOffsetIn(AsBytes(input)).has_value()};
  return tables::OnlyReading("--target", tables::ReadTarget({*options.target}, context, {.stated = forms}));
}

absl::StatusOr<v1::HashNoncesRequest> NonceRequest(const Common& common, const NonceOptions& options) {
  if (!options.key || !options.input) return absl::InvalidArgumentError("--key and --input are required");
  const auto key = tables::ReadHex("key", *options.key);
  const auto input = tables::ReadHex("input", *options.input);
  const auto difficulty = options.difficulty ? tables::ReadDifficulty(*options.difficulty) : std::string();
  for (const auto* value : {&key, &input, &difficulty}) {
    if (!value->ok()) return value->status();
  }
  const auto goal = options.target ? GoalOfTarget(*input, common, options) : tables::Goal{*difficulty};
  if (!goal.ok()) return goal.status();
  if (!options.count && !options.limit)
    return absl::InvalidArgumentError("give --count or --limit, to say when to stop");

  v1::HashNoncesRequest request;
  request.set_algorithm(common.algorithm);
  request.set_key(*key);
  request.set_input(*input);
  RXHASH_ASSIGN_OR_RETURN(const std::optional<int32_t> offset, NonceOffsetFor(*input, common, options));
  if (offset) request.set_nonce_offset(*offset);
  request.set_first_nonce(options.first);
  request.set_nonce_count(options.count.value_or((int64_t{1} << 32) - options.first));
  request.set_difficulty(goal->difficulty);
  request.set_target(goal->target);
  request.set_include_commitments(options.commitment);
  *request.mutable_routing() = common.routing;
  return request;
}

}  // namespace

Outcome RunNonces(const client::Client& client, const Common& common, const NonceOptions& options) {
  const auto request = NonceRequest(common, options);
  if (!request.ok()) return request.status();

  Progress progress(common.quiet, "nonces");
  int64_t printed = 0;
  const auto print = [&](const v1::HashNoncesResponse& response) {
    for (const v1::NonceResult& result : response.results()) {
      Record record;
      record.Count("nonce", result.nonce()).Text("hash", Hex(result.hash()));
      if (options.difficulty || options.target) record.Text("reached_difficulty", result.reached_difficulty());
      if (!result.commitment().empty()) record.Text("commitment", Hex(result.commitment()));
      if (!PrintLine(common.json ? record.Json() : record.TabSeparated()) || ++printed == options.limit) return false;
    }
    const int64_t done = response.next_nonce() - options.first;
    progress.Update(done, options.count ? std::optional(static_cast<double>(done) / *options.count) : std::nullopt);
    return true;
  };
  if (absl::Status status = client.HashNonces(*request, print, common.pacing); !status.ok()) return status;
  return Exit::kOk;
}

}  // namespace rxhash::cli
