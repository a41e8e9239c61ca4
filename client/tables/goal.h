// How much work a row asks for: its difficulty, its target or its compact bits.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "client/tables/forms.h"

namespace rxhash::tables {

// One way to understand what a proof must meet: a difficulty in decimal, or the 32 bytes of the API's target.
struct Goal {
  std::string difficulty;
  std::string target;
  std::string description;  // Such as "with --form target=bits".
};

// What else in a row tells the form of its target.
struct TargetContext {
  std::string algorithm;
  std::string_view input;
  bool is_stratum = false;  // The input is Monero's, or is a stratum job's.
};

// Each of these gives the readings that remain, which are at least one.
absl::StatusOr<std::vector<Goal>> ReadTarget(const Cell& cell, const TargetContext& context, const KnownForms& known);
absl::StatusOr<std::vector<Goal>> ReadDifficulty(Column column, const Cell& cell, const KnownForms& known);

// For a row with a difficulty, a target or bits, or several of them.
absl::StatusOr<std::vector<Goal>> ReadGoals(const Row& row, const TargetContext& context, const KnownForms& known);

// For a use that cannot try several readings. `name` is what the message calls the value.
absl::StatusOr<Goal> OnlyReading(const char* name, const absl::StatusOr<std::vector<Goal>>& goals);

}  // namespace rxhash::tables
