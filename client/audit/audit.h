// An audit of a Monero chain. It reads blocks from a source, holds each to Monero's rules, has servers hash the proofs,
// and enters the good blocks in a ledger. This file runs those steps: it chooses the range, resumes from a state file,
// and follows the tip through reorganizations. Each folder below uses only the folders above it:
//
//   sources/   blocks from a database or an export, with what the source claims of them
//   node/      the same from a running monerod
//   checks/    the rules, the proofs or a sample of them, and the ledger of what they have established
//   reports/   the ledger as text, as JSON and as a page
#pragma once

#include "client/audit/checks/proof_pool.h"
#include "client/audit/node/connection.h"
#include "client/audit/pace.h"
#include "client/audit/reports/report.h"

namespace rxhash::audit {

struct Options {
  // Exactly one of these three is given.
  std::string data_folder;
  std::string export_file;
  NodeOptions node;

  // A chain that is not of the network is bad. A null network takes any chain, with the source's difficulties.
  monero::Rules rules = {.network = monero::FindNetwork("mainnet")};
  std::optional<uint64_t> from;  // Without it, the block after genesis, or the start of the state file's audit.
  std::optional<uint64_t> to;    // Without it, the tip.
  std::optional<Hash256> expected_last_id;
  std::string state_file;
  bool follow = false;
  std::chrono::milliseconds poll{5000};
  std::optional<SampleOptions> sample;  // Not with a state file, nor while following.
  bool keep_going = false;
};

// Its calls come one at a time, but for OnNotice, and on any thread. An error from one ends the audit.
class AuditEvents {
 public:
  virtual ~AuditEvents() = default;
  virtual void OnNotice(const std::string& message) = 0;

  virtual void OnProgress(const Headway& headway) = 0;

  // `hash` is null before RandomX. With a sample, only the blocks that are hashed come here. After an error the block
  // does not count as checked.
  virtual absl::Status OnGoodBlock(const monero::Header& header, const Hash256* hash) = 0;

  // Only with keep_going.
  virtual absl::Status OnBadBlock(const BadBlock& bad) = 0;

  // All that was asked for is good. It comes before the last OnReport, so that an error here leaves no word of a pass.
  virtual absl::Status OnPass(const Report& /*report*/) { return absl::OkStatus(); }

  // The good blocks that no earlier report covered: after OnPass and, while following, each time that the tip is
  // reached.
  virtual absl::Status OnReport(const Report& report) = 0;

  // Called last, with all of the good blocks.
  virtual void OnEnd(const Report& report, const Ending& ending) = 0;
};

// Stopping `calls` interrupts the audit.
void RunAudit(const Options& options, const Servers& servers, client::CallGroup& calls, AuditEvents& events);

}  // namespace rxhash::audit
