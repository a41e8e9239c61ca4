#include "client/sdk/answers.h"

#include <algorithm>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "engine/monero/block.h"
#include "engine/monero/difficulty.h"
#include "engine/system/status.h"

namespace rxhash::client {
namespace {

absl::Status Expect(bool holds, const char* contradiction) {
  return holds ? absl::OkStatus() : absl::DataLossError(contradiction);
}

absl::Status About(const char* noun, int64_t number, const absl::Status& contradiction) {
  if (contradiction.ok()) return contradiction;
  return absl::DataLossError(
      absl::StrCat("the server's answer is unsound: for ", noun, " ", number, ", ", contradiction.message()));
}

// What a proof's value must meet, as a request states it.
struct Bound {
  std::string_view difficulty;
  std::string_view target;

  bool is_given() const { return !difficulty.empty() || !target.empty(); }
  Bound Or(const Bound& fallback) const { return is_given() ? *this : fallback; }

  // `value` is little-endian.
  absl::StatusOr<bool> IsMetBy(const Hash256& value) const {
    if (difficulty.empty() && target.size() == value.size()) {
      return std::string(value.rbegin(), value.rend()) <= target;
    }
    const absl::StatusOr<monero::Difficulty> wanted = monero::ParseDifficulty(difficulty);
    RXHASH_RETURN_IF_ERROR(Expect(wanted.ok() && target.empty(), "it accepts a missing or malformed difficulty"));
    return monero::ReachedDifficulty(value) >= *wanted;
  }
};

// How a hash becomes the value that is held against a bound.
struct ProofRule {
  bool by_commitment = false;
  bool big_endian = false;

  Hash256 ValueOf(std::string_view hash, std::string_view commitment) const {
    auto value = LoadBytes<Hash256>((by_commitment ? commitment : hash).data());
    if (big_endian) std::ranges::reverse(value);
    return value;
  }
};

const randomx::Algorithm* BuiltIn(std::string_view name) {
  return randomx::FindAlgorithm(name.empty() ? "rx/0" : name);
}

// Only the server knows the rule of an algorithm from its own files. There, the answer must hold under some rule.
template <typename Check>
absl::Status UnderRuleOf(const randomx::Algorithm* algorithm, const Check& check) {
  if (algorithm != nullptr) return check(ProofRule{algorithm->proves_by_commitment, algorithm->big_endian});
  for (const ProofRule rule : {ProofRule{false, true}, ProofRule{true, false}, ProofRule{true, true}}) {
    if (check(rule).ok()) return absl::OkStatus();
  }
  return check(ProofRule{});
}

std::string CommitmentTo(std::string_view input, std::string_view hash) {
  return std::string(AsText(randomx::Commitment(AsBytes(input), LoadBytes<Hash256>(hash.data()))));
}

// Without the input, only the length of a commitment can be checked.
template <typename Result>
absl::Status CheckHash(std::optional<std::string_view> input, bool needs_commitment, const Result& result) {
  RXHASH_RETURN_IF_ERROR(Expect(result.hash().size() == sizeof(Hash256), "the hash is missing or is not 32 bytes"));
  if (!needs_commitment && result.commitment().empty()) return absl::OkStatus();
  return Expect(input ? result.commitment() == CommitmentTo(*input, result.hash())
                      : result.commitment().size() == sizeof(Hash256),
                "the commitment is not that of the input and its hash");
}

absl::Status CheckReached(const Hash256& value, const std::string& reached) {
  return Expect(reached == monero::FormatDifficulty(monero::ReachedDifficulty(value)),
                "the difficulty reached is not that of the hash");
}

absl::Status CheckVerdict(const v1::VerifyRequest& request, const v1::VerifyItem& item, std::string_view input,
                          ProofRule rule, const v1::VerifyResult& result) {
  const Bound bound = Bound{item.difficulty(), item.target()}.Or({request.difficulty(), request.target()});
  const Bound block_bound =
      Bound{item.block_difficulty(), item.block_target()}.Or({request.block_difficulty(), request.block_target()});
  const std::string& claim = item.claimed_hash();

  // A server need not run RandomX for a claim whose own commitment misses the difficulty.
  if (result.hash().empty() && result.verdict() == v1::VERDICT_LOW_DIFFICULTY && rule.by_commitment &&
      claim.size() == sizeof(Hash256)) {
    RXHASH_ASSIGN_OR_RETURN(const bool is_met, bound.IsMetBy(rule.ValueOf(claim, CommitmentTo(input, claim))));
    return Expect(!is_met && !result.meets_block_difficulty(), "it rejects a claim without having hashed the input");
  }

  RXHASH_RETURN_IF_ERROR(CheckHash(input, rule.by_commitment, result));
  const Hash256 value = rule.ValueOf(result.hash(), result.commitment());
  RXHASH_ASSIGN_OR_RETURN(const bool is_met, bound.IsMetBy(value));
  v1::Verdict verdict = is_met ? v1::VERDICT_VALID : v1::VERDICT_LOW_DIFFICULTY;
  if (!claim.empty() && claim != result.hash()) verdict = v1::VERDICT_HASH_MISMATCH;
  if (result.verdict() != verdict) {
    return absl::DataLossError(absl::StrCat("it says ", v1::Verdict_Name(result.verdict()), ", but its own hash gives ",
                                            v1::Verdict_Name(verdict)));
  }
  bool is_block = false;
  if (verdict == v1::VERDICT_VALID && block_bound.is_given()) {
    RXHASH_ASSIGN_OR_RETURN(is_block, block_bound.IsMetBy(value));
  }
  RXHASH_RETURN_IF_ERROR(Expect(result.meets_block_difficulty() == is_block,
                                "what it says of the block difficulty does not follow from its hash"));
  return CheckReached(value, result.reached_difficulty());
}

// Gives the algorithm of the block's version. A later server may know versions that this client cannot check.
absl::StatusOr<const randomx::Algorithm*> CheckBlockInfo(const std::string& blob, const v1::BlockInfo& info) {
  const absl::StatusOr<monero::Block> block = monero::ParseBlock(AsBytes(blob));
  auto algorithm = block.ok() ? monero::AlgorithmForVersion(block->major_version) : block.status();
  if (!algorithm.ok()) {
    return absl::DataLossError(
        absl::StrCat("it judges a block that this client cannot read: ", algorithm.status().message()));
  }
  RXHASH_RETURN_IF_ERROR(Expect(
      info.hashing_blob() == AsText(block->hashing_blob) && info.id() == AsText(block->id) &&
          info.previous_id() == AsText(block->previous_id) && info.height() == static_cast<int64_t>(block->height) &&
          info.major_version() == static_cast<int32_t>(block->major_version) &&
          info.nonce_offset() == static_cast<int32_t>(block->nonce_offset) && info.algorithm() == (*algorithm)->name,
      "it describes another block than the one that was sent"));
  return algorithm;
}

absl::Status CheckResult(const v1::HashRequest& request, const v1::HashItem& item, const v1::HashResult& result) {
  if (result.has_error()) return Expect(result.hash().empty(), "it gives both an error and a hash");
  return CheckHash(item.input(), request.include_commitments(), result);
}

absl::Status CheckResult(const v1::VerifyRequest& request, const v1::VerifyItem& item, const v1::VerifyResult& result) {
  if (result.has_error()) {
    return Expect(result.verdict() == v1::VERDICT_UNSPECIFIED && !result.meets_block_difficulty(),
                  "it gives both an error and a verdict");
  }
  RXHASH_RETURN_IF_ERROR(Expect(item.has_input() || item.has_block(), "it judges an item that has no proof"));
  const randomx::Algorithm* algorithm = BuiltIn(item.algorithm().empty() ? request.algorithm() : item.algorithm());
  if (item.has_block()) {
    RXHASH_ASSIGN_OR_RETURN(algorithm, CheckBlockInfo(item.block(), result.block()));
  }
  const std::string& input = item.has_block() ? result.block().hashing_blob() : item.input();
  return UnderRuleOf(algorithm, [&](ProofRule rule) { return CheckVerdict(request, item, input, rule, result); });
}

template <typename Request, typename Response>
absl::Status CheckEachResult(const Request& request, const Response& response) {
  if (response.results_size() != request.items_size()) {
    return absl::DataLossError(absl::StrCat("the server answered ", request.items_size(), " items with ",
                                            response.results_size(), " results"));
  }
  for (int i = 0; i < request.items_size(); ++i) {
    RXHASH_RETURN_IF_ERROR(
        About("the call's item", i + 1, CheckResult(request, request.items(i), response.results(i))));
  }
  return absl::OkStatus();
}

absl::Status CheckNonce(const v1::HashNoncesRequest& request, const v1::NonceResult& result) {
  const randomx::Algorithm* algorithm = BuiltIn(request.algorithm());
  std::optional<uint32_t> offset = algorithm != nullptr ? algorithm->nonce_offset : std::nullopt;
  if (request.has_nonce_offset()) offset = request.nonce_offset();
  std::optional<std::string> input;
  if (offset) {
    RXHASH_RETURN_IF_ERROR(
        Expect(size_t{*offset} + sizeof(uint32_t) <= request.input().size(), "the input has no room for a nonce"));
    input = request.input();
    StoreBytes(&(*input)[*offset], static_cast<uint32_t>(result.nonce()));
  }
  const Bound bound{request.difficulty(), request.target()};
  return UnderRuleOf(algorithm, [&](ProofRule rule) -> absl::Status {
    RXHASH_RETURN_IF_ERROR(CheckHash(input, rule.by_commitment || request.include_commitments(), result));
    if (!bound.is_given()) return absl::OkStatus();
    const Hash256 value = rule.ValueOf(result.hash(), result.commitment());
    RXHASH_ASSIGN_OR_RETURN(const bool is_met, bound.IsMetBy(value));
    RXHASH_RETURN_IF_ERROR(Expect(is_met, "its own hash misses the difficulty"));
    return CheckReached(value, result.reached_difficulty());
  });
}

}  // namespace

absl::Status CheckAnswer(const v1::HashRequest& request, const v1::HashResponse& response) {
  return CheckEachResult(request, response);
}

absl::Status CheckAnswer(const v1::VerifyRequest& request, const v1::VerifyResponse& response) {
  return CheckEachResult(request, response);
}

absl::Status CheckAnswer(const v1::HashNoncesRequest& request, int64_t first_nonce,
                         const v1::HashNoncesResponse& response) {
  const int64_t end = response.next_nonce();
  RXHASH_RETURN_IF_ERROR(About("next_nonce", end,
                               Expect(end >= first_nonce && end <= request.first_nonce() + request.nonce_count(),
                                      "it goes back, or past the end of the range")));
  int64_t least = first_nonce;
  for (const v1::NonceResult& result : response.results()) {
    const int64_t nonce = result.nonce();
    RXHASH_RETURN_IF_ERROR(
        About("nonce", nonce, Expect(nonce >= least && nonce < end, "it is repeated, out of order or out of range")));
    RXHASH_RETURN_IF_ERROR(About("nonce", nonce, CheckNonce(request, result)));
    least = nonce + 1;
  }
  const bool filters = Bound{request.difficulty(), request.target()}.is_given();
  return About("the nonces below", end,
               Expect(filters || response.results_size() == end - first_nonce, "some hashes are left out"));
}

}  // namespace rxhash::client
