// When the blocks of a ledger count.
//
// A proof shows work only at the difficulty that the earlier blocks set. Blocks whose own proofs were not checked cost
// nothing to forge, and their timestamps can bring that difficulty down to 1. So such blocks, and all that follow them,
// count only once something that the source cannot choose confirms them: a later checkpoint, or --expect-id.
#pragma once

#include "client/audit/checks/chain_reader.h"

namespace rxhash::audit {

// For a ledger that no checkpoint can confirm.
inline constexpr uint64_t kNoCheckpoint = UINT64_MAX;

// The height of the checkpoint that the ledger's chain has yet to meet. Absent if its blocks count as they are.
std::optional<uint64_t> AwaitedCheckpoint(const Ledger& ledger);

// Reads on from the ledger's last block to that checkpoint, if there is one, with every rule but that of the proofs.
// Fails with OutOfRange if the source ends before it, and with FailedPrecondition if no checkpoint will do.
Finding ConfirmByCheckpoint(Source& source, const Ledger& ledger);

}  // namespace rxhash::audit
