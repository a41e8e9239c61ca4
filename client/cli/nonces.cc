// rxhash nonces: one blob under a range of nonces.
#include "absl/strings/str_cat.h"
#include "client/cli/commands.h"
#include "client/cli/progress.h"
#include "client/tables/goal.h"
#include "engine/monero/block.h"

namespace rxhash::cli {
namespace {

constexpr int64_t kNonceCount = int64_t{1} << 32;

struct NonceOptions {
  std::optional<std::string> key, input, difficulty, target;
  std::vector<std::string> forms;
  std::optional<int32_t> offset;
  int64_t first = 0;
  std::optional<int64_t> count;  // To the last nonce if absent.
  std::optional<int64_t> limit;
  bool commitment = false;
};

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
  if (!options.count && !options.limit)
    return absl::InvalidArgumentError("give --count or --limit, to say when to stop");
  v1::HashNoncesRequest request;
  request.set_algorithm(common.algorithm);
  RXHASH_ASSIGN_OR_RETURN(*request.mutable_key(), tables::ReadHex("key", *options.key));
  RXHASH_ASSIGN_OR_RETURN(*request.mutable_input(), tables::ReadHex("input", *options.input));
  if (options.difficulty) {
    RXHASH_ASSIGN_OR_RETURN(*request.mutable_difficulty(), tables::ReadDifficulty(*options.difficulty));
  } else if (options.target) {
    RXHASH_ASSIGN_OR_RETURN(const tables::Goal goal, GoalOfTarget(request.input(), common, options));
    request.set_difficulty(goal.difficulty);
    request.set_target(goal.target);
  }
  RXHASH_ASSIGN_OR_RETURN(const std::optional<int32_t> offset, NonceOffsetFor(request.input(), common, options));
  if (offset) request.set_nonce_offset(*offset);
  request.set_first_nonce(options.first);
  request.set_nonce_count(options.count.value_or(kNonceCount - options.first));
  request.set_include_commitments(options.commitment);
  *request.mutable_routing() = common.routing;
  return request;
}

Outcome RunNonces(Common& common, const NonceOptions& options) {
  RXHASH_ASSIGN_OR_RETURN(const v1::HashNoncesRequest request, NonceRequest(common, options));
  RXHASH_ASSIGN_OR_RETURN(const client::Client client, common.servers.Connect());
  Progress progress(common.quiet, "nonces");
  int64_t printed = 0;
  const auto print = [&](const v1::HashNoncesResponse& response) {
    for (const v1::NonceResult& result : response.results()) {
      Record record;
      record.Count("nonce", result.nonce()).Text("hash", ToHex(result.hash()));
      if (options.difficulty || options.target) record.Text("reached_difficulty", result.reached_difficulty());
      if (!result.commitment().empty()) record.Text("commitment", ToHex(result.commitment()));
      if (!common.Print(record) || ++printed == options.limit) return false;
    }
    const int64_t done = response.next_nonce() - options.first;
    progress.Update(done, options.count ? std::optional(static_cast<double>(done) / *options.count) : std::nullopt);
    return true;
  };
  RXHASH_RETURN_IF_ERROR(client.HashNonces(request, print, common.pacing));
  return Exit::kOk;
}

}  // namespace

void AddNoncesCommand(CLI::App& app, Commands& commands) {
  NonceOptions& nonces = commands.Add("nonces", RunNonces);
  CLI::App& command = AddCommand(app, "nonces", "Hash one blob with each nonce of a range",
                                 "Example: rxhash nonces --key $SEED_HASH --input $BLOB --difficulty 1000 --limit 1");
  AddBytes(command, "--key", nonces.key, "The key; for Monero, the seed hash");
  AddBytes(command, "--input", nonces.input, "The hashing blob");
  AddWhole(command, "--nonce-offset", nonces.offset, 0, INT32_MAX,
           "The byte at which its 4-byte nonce starts [a Monero blob's own, or the algorithm's usual]");
  AddWhole(command, "--first", nonces.first, 0, kNonceCount - 1, "The first nonce [0]");
  AddWhole(command, "--count", nonces.count, 1, kNonceCount, "How many nonces [all the rest]");
  AddText(command, "--difficulty", nonces.difficulty, "N", "Print only the nonces that meet this difficulty");
  AddText(command, "--target", nonces.target, "HEX", "Or this target: stratum's 8 or 16 digits, or all 64")
      ->excludes("--difficulty");
  AddList(command, "--form", nonces.forms, "target=FORM",
          "The form of --target: stratum, bits, big-endian or little-endian");
  AddWhole(command, "--limit", nonces.limit, 1, kNonceCount, "Stop after printing this many");
  command.add_flag("--commitment", nonces.commitment, "Also print each commitment, which binds a hash to its input");
}

}  // namespace rxhash::cli
