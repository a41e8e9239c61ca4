#include "client/audit/checks/confirmation.h"

#include "engine/system/status.h"

namespace rxhash::audit {
namespace {

uint64_t CheckpointHeightFrom(const monero::Network* network, uint64_t height) {
  const monero::Checkpoint* checkpoint = network == nullptr ? nullptr : network->CheckpointFrom(height);
  return checkpoint == nullptr ? kNoCheckpoint : checkpoint->height;
}

// A private chain has no checkpoints, and its owner's word is all that there is.
bool StartsOnTrust(const Ledger& ledger) {
  return ledger.from > 1 && ledger.rules.network != nullptr && !ledger.rules.network->is_private;
}

std::string WhyNoCheckpointWillDo(const Ledger& ledger) {
  if (!StartsOnTrust(ledger)) {
    return "the blocks from before RandomX have no checked proof, and no checkpoint confirms them; give --expect-id";
  }
  const auto checkpoints = ledger.rules.network->checkpoints;
  return absl::StrCat("the difficulties from height ", ledger.from,
                      " on would rest on the source's word, since it takes two later checkpoints to confirm them; give "
                      "--expect-id, or a --from of at most ",
                      checkpoints[checkpoints.size() - 2].height);
}

}  // namespace

std::optional<uint64_t> AwaitedCheckpoint(const Ledger& ledger) {
  const monero::Network* network = ledger.rules.network;
  uint64_t awaited = 0;
  // Versions never fall, so the blocks without a proof come first. Genesis needs none, and sets no difficulty.
  const uint64_t first_proof = ledger.tail.next_height() - ledger.randomx_count;
  if (first_proof > std::max<uint64_t>(ledger.from, 1)) awaited = CheckpointHeightFrom(network, first_proof - 1);
  // Ids do not cover the cumulative difficulties that the source gave for the blocks below the start. A forger can
  // shift tiny ones so that they meet one checkpoint's total, but not so that they meet the next one's too.
  if (StartsOnTrust(ledger)) {
    const uint64_t first = CheckpointHeightFrom(network, ledger.from);
    awaited = std::max(awaited, first == kNoCheckpoint ? first : CheckpointHeightFrom(network, first + 1));
  }
  if (awaited == 0 || awaited < ledger.tail.next_height()) return std::nullopt;
  return awaited;
}

Finding ConfirmByCheckpoint(Source& source, const Ledger& ledger) {
  const std::optional<uint64_t> checkpoint = AwaitedCheckpoint(ledger);
  if (!checkpoint) return std::nullopt;
  if (checkpoint == kNoCheckpoint) return absl::FailedPreconditionError(WhyNoCheckpointWillDo(ledger));
  // One block first, so that a source that is too short is not read to its end.
  Finding finding = absl::OutOfRangeError("");
  if (!absl::IsOutOfRange(source.ReadOne(*checkpoint).status())) {
    finding = ReadChain(source, ledger, *checkpoint, [](const Candidate& /*block*/) { return true; });
  }
  if (!absl::IsOutOfRange(finding.status())) return finding;
  RXHASH_ASSIGN_OR_RETURN(const uint64_t tip, source.TipHeight());
  return absl::OutOfRangeError(absl::StrCat(
      source.name(), " ends at height ", tip, ", below the checkpoint at ", *checkpoint,
      " that would confirm the blocks without a checked proof; let the node sync past it, or give --expect-id"));
}

}  // namespace rxhash::audit
