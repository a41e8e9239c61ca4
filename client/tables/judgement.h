// From a row's proof to the items that a server is sent, and from their results to the row's verdict.
#pragma once

#include <span>

#include "client/tables/proof.h"

namespace rxhash::tables {

// Fails if the row has several inputs, since only a verdict can show that the choice does not matter.
absl::StatusOr<v1::HashItem> HashItemOf(const Proof& proof);

// One for each reading: the first input with each goal, then the second, and so on.
std::vector<v1::VerifyItem> VerifyItemsOf(const Proof& proof);

struct Judgement {
  v1::VerifyResult result;           // With an error if the row has no verdict.
  std::vector<std::string> notices;  // On slips that may explain an invalid proof.
};

// `results` has one for each of VerifyItemsOf. `key_size` is that of the key that applied.
Judgement Judge(const Proof& proof, std::span<const v1::VerifyResult> results, size_t key_size);

}  // namespace rxhash::tables
