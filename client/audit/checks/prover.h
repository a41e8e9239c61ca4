// Turns candidates into good and bad blocks, by having servers hash their proofs.
#pragma once

#include "client/audit/checks/chain_reader.h"
#include "client/audit/checks/proof_pool.h"

namespace rxhash::audit {

// Its members are called in order of height, one at a time, on any thread. An error from one ends the work.
struct Verdicts {
  std::function<absl::Status(const Candidate&, const Proof&)> on_good;
  std::function<absl::Status(const BadBlock&)> on_bad;  // If it is empty, the first bad block ends the work.
};

struct Prover {
  // Checks the blocks that `feed` gives to its argument. Gives the bad block that ended the work or else what `feed`
  // gave. So the blocks before one that breaks a rule have their proofs checked, and a bad proof among them comes
  // first. If `feed` gives no block, no server is called.
  Finding Prove(const std::function<Finding(const TakeBlock&)>& feed, const Verdicts& verdicts) const;

  Servers servers;
  client::CallGroup& calls;
  Notify notify;
  monero::Rules rules;
};

}  // namespace rxhash::audit
