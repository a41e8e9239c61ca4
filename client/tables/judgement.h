// From a row's proof to the items that a server is sent, and from their results to the row's verdict.
#pragma once

#include <span>

#include "client/tables/proof.h"
#include "engine/monero/difficulty.h"

namespace rxhash::tables {

// Fails if the row has several inputs, since only a verdict can show that the choice does not matter.
absl::StatusOr<v1::HashItem> HashItemOf(const Proof& proof);

// One for each reading: the first input with each goal, then the second, and so on.
std::vector<v1::VerifyItem> VerifyItemsOf(const Proof& proof);

struct Judgement {
  v1::VerifyResult result;           // With an error if the row has no verdict.
  std::vector<std::string> notices;  // On slips that may explain an invalid proof.
  // Of a valid row. Where several readings are valid, it has the hash of each, and the least of their difficulties.
  std::vector<Hash256> hashes;
  monero::Difficulty work{};
  bool may_be_worth_more = false;
};

// `results` has one for each of VerifyItemsOf, and `defaults` has the key and difficulty of rows without their own.
Judgement Judge(const Proof& proof, std::span<const v1::VerifyResult> results, const v1::VerifyRequest& defaults);

}  // namespace rxhash::tables
