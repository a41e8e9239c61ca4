#include "client/audit/checks/prover.h"

#include "absl/strings/match.h"

namespace rxhash::audit {
namespace {

monero::Fault LowDifficulty(const Candidate& block, const Hash256& hash, const monero::Rules& rules) {
  std::string cause = absl::StrCat("its hash, ", monero::FormatId(hash), ", reaches difficulty ",
                                   monero::FormatDifficulty(monero::ReachedDifficulty(hash)), ", not ",
                                   monero::FormatDifficulty(block.difficulty));
  if (absl::StrContains(block.misreport, "difficulty") && rules.is_private()) {
    cause += ", which is not the source's; if the node had a --fixed-difficulty, give the same";
  }
  return {"low_difficulty", cause};
}

}  // namespace

Finding Prover::Prove(const std::function<Finding(const TakeBlock&)>& feed, const Verdicts& verdicts) const {
  std::optional<BadBlock> bad;
  const auto conclude = [&](const Candidate& block, const Proof& proof) {
    if (!proof.status.ok()) return Unchecked(block.header.height, proof.status.message());
    if (block.needs_proof() ? proof.valid : !block.fault) return verdicts.on_good(block, proof);
    const BadBlock found = block.AsBad(block.fault ? *block.fault : LowDifficulty(block, proof.hash, rules), rules);
    if (verdicts.on_bad) return verdicts.on_bad(found);
    bad = found;
    return absl::CancelledError();
  };
  std::optional<ProofPool> pool;
  Finding finding = feed([&](Candidate block) {
    if (!pool) pool.emplace(servers, calls, notify, conclude);
    return pool->Add(std::move(block));
  });
  const absl::Status proofs = pool ? pool->Finish() : absl::OkStatus();
  pool.reset();
  if (bad) return bad;
  if (!proofs.ok()) return absl::AbortedError(proofs.message());
  return finding;
}

}  // namespace rxhash::audit
