// Finding out whether a source still has the blocks that it gave earlier.
#pragma once

#include "client/audit/checks/ledger.h"
#include "client/audit/sources/source.h"

namespace rxhash::audit {

// The height after the last block of `tail` that the source has too. Absent if that is too far back to be known.
absl::StatusOr<std::optional<uint64_t>> FindFork(Source& source, const monero::ChainTail& tail);

// Whether `bad` only seems bad, because it and the end of `tail` were read on either side of a reorganization.
absl::StatusOr<bool> WasReorganized(Source& source, const monero::ChainTail& tail, const BadBlock& bad);

}  // namespace rxhash::audit
