// From a row's proof to the items that a server is sent, and from their results to the row's verdict.
#pragma once

#include <span>

#include "client/tables/proof.h"

namespace rxhash::tables {

// Fails if the row has several inputs, since only a verdict can show that the choice does not matter.
absl::StatusOr<v1::HashItem> HashItemOf(const Proof& proof);

// One for each reading: the first input with each goal, then the second, and so on.
std::vector<v1::VerifyItem> VerifyItemsOf(const Proof& proof);

// The row's result, with an error if it has no verdict. `results` has one for each of VerifyItemsOf, and `key_size` is
// that of the key that applied. Slips that may explain an invalid proof are added to `notices`.
v1::VerifyResult Judge(const Proof& proof, std::span<const v1::VerifyResult> results, size_t key_size,
                       std::vector<std::string>& notices);

}  // namespace rxhash::tables
