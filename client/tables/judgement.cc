#include "client/tables/judgement.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "client/sdk/words.h"
#include "engine/monero/block.h"

namespace rxhash::tables {
namespace {

// A server takes one claim, and only of the hash. Any others are compared here.
v1::VerifyResult WithAllClaims(const Proof& proof, v1::VerifyResult result) {
  if (result.hash().empty()) return result;
  const auto is_hash = [&](const std::string& claim) { return claim == result.hash(); };
  const auto is_either = [&](const std::string& claim) { return is_hash(claim) || claim == result.commitment(); };
  if (std::ranges::all_of(proof.claimed_hashes, is_hash) && std::ranges::all_of(proof.claimed_proofs, is_either))
    return result;
  result.set_verdict(v1::VERDICT_HASH_MISMATCH);
  result.set_meets_block_difficulty(false);
  return result;
}

Judgement NoVerdict(const std::string& cause) {
  Judgement judgement;
  judgement.result.mutable_error()->set_message(cause);
  return judgement;
}

// Such as "low_difficulty".
std::string OutcomeOf(const v1::VerifyResult& result) {
  return client::Word(result.verdict()) + (result.meets_block_difficulty() ? " and a block" : "");
}

// A reading, and what the server made of it.
struct Tried {
  const InputReading* input;
  const Goal* goal;
  v1::VerifyResult result;

  bool FitsClaims() const { return !result.hash().empty() && result.verdict() != v1::VERDICT_HASH_MISMATCH; }

  // Names what sets it apart from `other`.
  std::string Against(const Tried& other) const {
    return absl::StrCat(OutcomeOf(result), input == other.input ? "" : " " + input->description,
                        goal == other.goal ? "" : " " + goal->description);
  }

  bool AgreesWith(const Lookalike& claim, const Proof& proof) const {
    if (claim.text == result.hash() || claim.text == result.commitment()) return true;
    if (!claim.may_be_block_id) return false;
    if (proof.is_block) return claim.text == result.block().id();
    const Hash256 id = monero::IdOfHashingBlob(AsBytes(input->bytes));
    return claim.text == AsText(id);
  }

  bool FitsCommitments(const Proof& proof) const {
    return std::ranges::all_of(proof.claimed_commitments, [&](const std::string& claim) {
      const std::string& hashed = proof.is_block ? result.block().hashing_blob() : input->bytes;
      return claim == AsText(randomx::Commitment(AsBytes(hashed), LoadBytes<Hash256>(result.hash().data())));
    });
  }
};

// A target is worth the largest difficulty that a hash equal to it would meet.
monero::Difficulty CreditFor(const Goal& goal, const v1::VerifyRequest& defaults) {
  if (goal.target.size() == sizeof(Hash256)) {
    return monero::ReachedDifficulty(LoadBytes<Hash256>(std::string(goal.target.rbegin(), goal.target.rend()).data()));
  }
  return monero::ParseDifficulty(goal.difficulty.empty() ? defaults.difficulty() : goal.difficulty)
      .value_or(monero::Difficulty{});
}

void AddCredit(const std::vector<Tried>& valid, const v1::VerifyRequest& defaults, Judgement& judgement) {
  for (const Tried& tried : valid) {
    const monero::Difficulty work = CreditFor(*tried.goal, defaults);
    if (judgement.hashes.empty()) judgement.work = work;
    judgement.may_be_worth_more |= work != judgement.work;
    judgement.work = std::min(judgement.work, work);
    const auto hash = LoadBytes<Hash256>(tried.result.hash().data());
    if (std::ranges::count(judgement.hashes, hash) == 0) judgement.hashes.push_back(hash);
  }
}

// A true claim shows which input was meant. The readings that remain must agree.
Judgement Settle(const Proof& proof, std::span<const v1::VerifyResult> results, const v1::VerifyRequest& defaults) {
  std::vector<Tried> remaining;
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].has_error()) return {results[i]};
    remaining.push_back({&proof.inputs[i / proof.goals.size()], &proof.goals[i % proof.goals.size()],
                         WithAllClaims(proof, results[i])});
  }
  if (proof.has_claim() && std::ranges::any_of(remaining, &Tried::FitsClaims)) {
    std::erase_if(remaining, [](const Tried& tried) { return !tried.FitsClaims(); });
  } else if (!proof.doubt.empty()) {
    return NoVerdict(proof.doubt);
  }

  const Tried& first = remaining.front();
  Judgement judgement{first.result};
  v1::VerifyResult& result = judgement.result;
  for (const Tried& other : remaining) {
    if (OutcomeOf(other.result) != OutcomeOf(first.result)) {
      return NoVerdict(absl::StrCat("the row can be read in two ways: it is ", first.Against(other), ", and ",
                                    other.Against(first)));
    }
    if (other.result.verdict() == v1::VERDICT_VALID && !other.FitsCommitments(proof)) {
      return NoVerdict(
          "the commitment is not that of the hash; if the share is one of RandomX v2, give --algorithm rx/2");
    }
    for (const Lookalike& claim : proof.lookalike_claims) {
      if (other.result.verdict() == v1::VERDICT_VALID && !other.AgreesWith(claim, proof)) return NoVerdict(claim.fault);
    }
    if (other.input == first.input) continue;
    // The verdict is sure, and the hash is not.
    result.clear_hash();
    result.clear_commitment();
    result.clear_reached_difficulty();
    result.clear_block();
  }
  if (result.verdict() == v1::VERDICT_VALID) AddCredit(remaining, defaults, judgement);
  return judgement;
}

// A server may reject a claim without hashing, which would not show which reading the claim is true of.
std::string ClaimToSend(const Proof& proof, const InputReading& input) {
  const bool is_in_doubt = proof.inputs.size() * proof.goals.size() > 1 || !proof.doubt.empty();
  if (!proof.claimed_hashes.empty()) {
    const std::string& claim = proof.claimed_hashes.front();
    return is_in_doubt && claim.size() == sizeof(Hash256) ? "" : claim;  // The server names a wrong length.
  }
  // Of two claims that may have traded places, the hash is the one whose commitment is the other.
  for (const std::string& claim : proof.claimed_proofs) {
    const Hash256 commitment = randomx::Commitment(AsBytes(input.bytes), LoadBytes<Hash256>(claim.data()));
    if (!is_in_doubt && std::ranges::count(proof.claimed_proofs, AsText(commitment)) > 0) return claim;
  }
  return "";
}

void AddHints(const Proof& proof, size_t key_size, const std::string& hash, std::vector<std::string>& notices) {
  if (!proof.is_block && monero::ParseBlock(AsBytes(proof.inputs.front().bytes)).ok()) {
    notices.emplace_back("the input is a whole block, not a hashing blob; give it as block");
  }
  if (key_size != sizeof(Hash256)) notices.emplace_back("the key is not 32 bytes long, as a seed hash is");
  const std::string reversed(hash.rbegin(), hash.rend());
  if (std::ranges::count(proof.claimed_hashes, reversed) + std::ranges::count(proof.claimed_proofs, reversed) > 0) {
    notices.emplace_back("the claimed hash is the true one with its bytes in reverse order");
  }
}

}  // namespace

absl::StatusOr<v1::HashItem> HashItemOf(const Proof& proof) {
  if (proof.inputs.size() > 1) {
    return absl::InvalidArgumentError(absl::StrCat("the row can be read in two ways: ", proof.inputs[0].description,
                                                   ", or ", proof.inputs[1].description));
  }
  v1::HashItem item;
  item.set_algorithm(proof.algorithm);
  if (proof.key) item.set_key(*proof.key);
  item.set_input(proof.inputs.front().bytes);
  return item;
}

std::vector<v1::VerifyItem> VerifyItemsOf(const Proof& proof) {
  std::vector<v1::VerifyItem> items;
  for (const InputReading& input : proof.inputs) {
    for (const Goal& goal : proof.goals) {
      v1::VerifyItem& item = items.emplace_back();
      item.set_algorithm(proof.algorithm);
      if (proof.key) item.set_key(*proof.key);
      proof.is_block ? item.set_block(input.bytes) : item.set_input(input.bytes);
      item.set_difficulty(goal.difficulty);
      item.set_target(goal.target);
      item.set_block_difficulty(proof.block_difficulty);
      item.set_claimed_hash(ClaimToSend(proof, input));
    }
  }
  return items;
}

Judgement Judge(const Proof& proof, std::span<const v1::VerifyResult> results, const v1::VerifyRequest& defaults) {
  Judgement judgement = Settle(proof, results, defaults);
  const v1::VerifyResult& result = judgement.result;
  if (!result.has_error() && result.verdict() != v1::VERDICT_VALID) {
    AddHints(proof, proof.key.value_or(defaults.key()).size(), result.hash(), judgement.notices);
  }
  if (result.verdict() != v1::VERDICT_VALID || !proof.block_differs) return judgement;
  return NoVerdict("the input is a valid proof, but is not the hashing blob of the row's block");
}

}  // namespace rxhash::tables
