// rxhash nonces: one blob under a range of nonces.
#include "absl/strings/str_cat.h"
#include "client/cli/cells.h"
#include "client/cli/commands.h"
#include "client/cli/output.h"
#include "client/cli/progress.h"
#include "client/cli/proof.h"
#include "engine/monero/block.h"

namespace rxhash::cli {
namespace {

absl::StatusOr<v1::HashNoncesRequest> NonceRequest(const Common& common, const NonceOptions& options) {
  if (!options.key || !options.input) return absl::InvalidArgumentError("--key and --input are required");
  const auto key = ReadHex("key", *options.key);
  const auto input = ReadHex("input", *options.input);
  const auto difficulty = options.difficulty ? ReadDifficulty(*options.difficulty) : std::string();
  for (const auto* value : {&key, &input, &difficulty}) {
    if (!value->ok()) return value->status();
  }
  const auto goal = options.target ? ReadTarget(*options.target, common.algorithm) : Goal{*difficulty};
  if (!goal.ok()) return goal.status();
  if (!options.count && !options.limit)
    return absl::InvalidArgumentError("give --count or --limit, to say when to stop");

  v1::HashNoncesRequest request;
  request.set_algorithm(common.algorithm);
  request.set_key(*key);
  request.set_input(*input);
  if (options.offset) request.set_nonce_offset(*options.offset);
  request.set_first_nonce(options.first);
  request.set_nonce_count(options.count.value_or((int64_t{1} << 32) - options.first));
  request.set_difficulty(goal->difficulty);
  request.set_target(goal->target);
  request.set_include_commitments(options.commitment);
  *request.mutable_routing() = common.routing;
  return request;
}

// Either slip gives hashes that look right and that no node would take.
void WarnOfSlips(const v1::HashNoncesRequest& request) {
  if (monero::ParseBlock(AsBytes(request.input())).ok()) Warn("the input is a whole block, not a hashing blob");
  const randomx::Algorithm* algorithm =
      randomx::FindAlgorithm(request.algorithm().empty() ? "rx/0" : request.algorithm());
  const auto offset = monero::NonceOffsetIn(AsBytes(request.input()));
  if (request.has_nonce_offset() || algorithm == nullptr || !offset || !algorithm->nonce_offset ||
      offset == *algorithm->nonce_offset)
    return;
  Warn(absl::StrCat("this Monero hashing blob has its nonce at byte ", *offset, ", but byte ", *algorithm->nonce_offset,
                    " is used; give --nonce-offset ", *offset));
}

}  // namespace

Outcome RunNonces(const client::Client& client, const Common& common, const NonceOptions& options) {
  const auto request = NonceRequest(common, options);
  if (!request.ok()) return request.status();
  WarnOfSlips(*request);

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
