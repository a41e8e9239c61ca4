// Two protocols of other programs that ask for one hash: MoneroOcean's verifier, and monerod's calc_pow.
// docs/guides/pool.md describes them.
#pragma once

#include "rxhash/v1/rxhash.pb.h"
#include "server/api/validate.h"

namespace rxhash::server {

// The longest request of either: the longest input in hex, and room for the other fields.
size_t MaxOneHashBytes(const Limits& limits);

// The pool punishes a miner for any hash but the one that it expects. So this refuses whatever could be read in two
// ways: an unknown or repeated field, a missing algorithm, a key that is no seed hash, a proof by commitment.
absl::StatusOr<v1::HashRequest> ReadPoolLine(std::string_view line, const Limits& limits);

// It has a "result" only if there is a hash.
std::string PoolReply(const absl::StatusOr<std::string>& hash);

// What monerod answers with if it has read no id.
inline constexpr char kUnreadCallId[] = "0";

struct CalcPowCall {
  std::string id = kUnreadCallId;  // As JSON.
  absl::StatusOr<v1::HashRequest> request;
};
CalcPowCall ReadCalcPow(std::string_view body, const Limits& limits);

// An error has monerod's code for its cause.
std::string CalcPowReply(std::string_view id, const absl::StatusOr<std::string>& hash);

}  // namespace rxhash::server
