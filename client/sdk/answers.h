// Checks that a server's answer fits its request. Connection passes every hash and verdict through here, so no caller
// sees one that does not.
//
// The client does not run RandomX, and so takes the server's word for a hash. It works out everything that follows from
// that hash: the commitment, the difficulty reached, the verdict, whether the proof is a block, and what a whole block
// holds. Each check fails with DataLoss, and names the first contradiction.
#pragma once

#include "absl/status/status.h"
#include "rxhash/v1/rxhash.pb.h"

namespace rxhash::client {

absl::Status CheckAnswer(const v1::HashRequest& request, const v1::HashResponse& response);
absl::Status CheckAnswer(const v1::VerifyRequest& request, const v1::VerifyResponse& response);

// For one message of a stream, whose earlier messages covered the nonces below `first_nonce`.
absl::Status CheckAnswer(const v1::HashNoncesRequest& request, int64_t first_nonce,
                         const v1::HashNoncesResponse& response);

}  // namespace rxhash::client
