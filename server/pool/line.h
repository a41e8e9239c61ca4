// The line that MoneroOcean's pool sends its verifier, and the reply. docs/guides/pool.md describes them.
#pragma once

#include "server/api/call.h"

namespace rxhash::server {

// The pool punishes a miner for any hash but the one that it expects. So this refuses whatever could be read in two
// ways: an unknown or repeated field, a missing algorithm, a key that is no seed hash, a proof by commitment.
absl::StatusOr<BareRequest> ReadPoolLine(std::string_view line, const Options& options);

// It has a "result" only if there is a hash.
std::string PoolReply(const absl::StatusOr<std::vector<Hash256>>& hashes);

}  // namespace rxhash::server
