// The file of --algorithm-file: a variant of RandomX as JSON, with a hash that proves it was understood.
#pragma once

#include "engine/scheduler/types/options.h"

namespace rxhash::server {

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

// Registers the file's algorithm, and gives the answer that every device must reproduce.
absl::StatusOr<scheduler::KnownAnswer> LoadAlgorithmFile(const std::string& path);

}  // namespace rxhash::server
