// Where a row's nonce goes in its input, or whether it is there already.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/tables/forms.h"

namespace rxhash::tables {

// One way to understand a row's input and nonce.
struct InputReading {
  std::string bytes;
  std::string description;  // Such as "with --form nonce=hex".
};

struct InputReadings {
  std::vector<InputReading> readings;  // At least one, and no two alike.
  std::string doubt;  // If not empty, why no reading counts unless the row's claimed hash is true of it.
};

// An input, and what is known of its nonce's place.
struct NonceSite {
  std::string input;
  std::optional<size_t> offset;  // Absent if there is no place, or the input is too short for it.

  enum class Source {
    kOption,     // The user has stated the offset.
    kFormat,     // The input is a Monero block or hashing blob.
    kAlgorithm,  // It is only the algorithm's usual one, and chains that share an algorithm differ.
  } source = Source::kAlgorithm;

  bool is_job = false;  // Stratum's blob, in which a miner overwrites whatever is in the nonce's place.

  // Whether the place has the zeros of a template. NiceHash's pools use its last byte.
  bool IsBlank() const { return offset && input.compare(*offset, 3, std::string(3, '\0')) == 0; }
};

// With `has_claim`, the forms that the row leaves open are left to its claim, and the other rows are not consulted.
absl::StatusOr<InputReadings> ApplyNonce(const NonceSite& site, const Cell& cell, const KnownForms& known,
                                         bool has_claim);

}  // namespace rxhash::tables
