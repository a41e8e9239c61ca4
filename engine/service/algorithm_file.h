// An algorithm file: a variant of RandomX as JSON, with a hash that proves it was understood.
#pragma once

#include "engine/scheduler/types/options.h"

namespace rxhash::service {

struct AlgorithmDefinition {
  // The algorithm's name and salt are views of these two, so they are set only by View.
  std::string name;
  std::string salt;
  randomx::Algorithm parameters;
  scheduler::KnownAnswer known_answer;  // Without its algorithm.

  randomx::Algorithm View() const;
};

// An error names the field and what it may be.
absl::StatusOr<AlgorithmDefinition> ParseAlgorithmDefinition(std::string_view text);
absl::StatusOr<AlgorithmDefinition> ReadAlgorithmFile(const std::string& path);

// Makes the algorithm known by its name, and gives the answer that every device must reproduce. No engine may be
// running, unless the same algorithm has been registered before.
absl::StatusOr<scheduler::KnownAnswer> Register(const AlgorithmDefinition& definition);

}  // namespace rxhash::service
