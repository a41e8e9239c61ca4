// From a row's proof to the items that a server is sent, and from their results to the row's verdict.
#pragma once

#include <span>

#include "client/cli/proof.h"

namespace rxhash::cli {

v1::VerifyItem VerifyItemOf(const Proof& proof, const Reading& reading);

struct Judgement {
  v1::VerifyResult result;           // With an error if the row has no verdict.
  std::vector<std::string> notices;  // On a choice between readings, and on slips that may explain an invalid proof.
};

// `results` has one for each reading. `key_size` is that of the key that applied.
Judgement Judge(const Proof& proof, std::span<const v1::VerifyResult> results, size_t key_size);

}  // namespace rxhash::cli
