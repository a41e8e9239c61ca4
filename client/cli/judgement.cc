#include "client/cli/judgement.h"

#include "absl/strings/str_cat.h"
#include "client/cli/output.h"
#include "engine/monero/block.h"

namespace rxhash::cli {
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

v1::VerifyResult NoVerdict(const std::string& cause) {
  v1::VerifyResult result;
  result.mutable_error()->set_message(cause);
  return result;
}

// A true claim shows which reading was meant. Without one, a proof does not get a second chance at being valid.
Judgement ChooseReading(const Proof& proof, std::span<const v1::VerifyResult> results) {
  const v1::VerifyResult first = WithAllClaims(proof, results.front());
  Judgement judgement{first};
  for (size_t i = 1; i < results.size() && !first.has_error(); ++i) {
    const v1::VerifyResult other = WithAllClaims(proof, results[i]);
    if (other.has_error()) return {other};
    if (other.verdict() == first.verdict()) continue;
    const std::string both = absl::StrCat("the row can be read in two ways: it is ", Word(first.verdict()), " ",
                                          proof.readings.front().description, ", and ", Word(other.verdict()), " ",
                                          proof.readings[i].description);
    const bool other_fits_claim =
        proof.has_claim() && !other.hash().empty() && other.verdict() != v1::VERDICT_HASH_MISMATCH;
    if (other_fits_claim) return {other, {both + "; its claimed hash shows that the second is meant"}};
    if (other.verdict() == v1::VERDICT_VALID) return {NoVerdict(both)};
    if (!proof.has_claim()) judgement.notices = {both + "; the first is taken"};
  }
  return judgement;
}

void AddHints(const Proof& proof, size_t key_size, Judgement& judgement) {
  if (!proof.is_block && monero::ParseBlock(AsBytes(proof.readings.front().bytes)).ok()) {
    judgement.notices.emplace_back("the input is a whole block, not a hashing blob; give it as block");
  }
  if (key_size != sizeof(Hash256)) judgement.notices.emplace_back("the key is not 32 bytes long, as a seed hash is");
  const std::string reversed(judgement.result.hash().rbegin(), judgement.result.hash().rend());
  if (std::ranges::count(proof.claimed_hashes, reversed) + std::ranges::count(proof.claimed_proofs, reversed) > 0) {
    judgement.notices.emplace_back("the claimed hash is the true one with its bytes in reverse order");
  }
}

}  // namespace

v1::VerifyItem VerifyItemOf(const Proof& proof, const Reading& reading) {
  v1::VerifyItem item;
  item.set_algorithm(proof.algorithm);
  if (proof.key) item.set_key(*proof.key);
  proof.is_block ? item.set_block(reading.bytes) : item.set_input(reading.bytes);
  item.set_difficulty(proof.goal.difficulty);
  item.set_target(proof.goal.target);
  item.set_block_difficulty(proof.block_difficulty);
  if (!proof.claimed_hashes.empty()) item.set_claimed_hash(proof.claimed_hashes.front());
  // Of two claims that may have traded places, the hash is the one whose commitment is the other.
  for (const std::string& claim : proof.claimed_proofs) {
    const Hash256 commitment = randomx::Commitment(AsBytes(reading.bytes), LoadBytes<Hash256>(claim.data()));
    if (item.claimed_hash().empty() && std::ranges::count(proof.claimed_proofs, AsText(commitment)) > 0)
      item.set_claimed_hash(claim);
  }
  return item;
}

Judgement Judge(const Proof& proof, std::span<const v1::VerifyResult> results, size_t key_size) {
  Judgement judgement = ChooseReading(proof, results);
  const v1::Verdict verdict = judgement.result.verdict();
  if (judgement.result.has_error()) return judgement;
  if (verdict == v1::VERDICT_UNSPECIFIED) return {NoVerdict("the server gave no verdict")};
  if (verdict != v1::VERDICT_VALID) AddHints(proof, key_size, judgement);
  if (verdict == v1::VERDICT_VALID && proof.block_differs) {
    return {NoVerdict("the input is a valid proof, but is not the hashing blob of the row's block")};
  }
  return judgement;
}

}  // namespace rxhash::cli
