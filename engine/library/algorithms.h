// The algorithm files that the program has loaded. They belong to the process, and not to one engine.
#pragma once

#include "engine/scheduler/types/options.h"

namespace rxhash::library {

// Checks the file's known answer on the CPU before its name means anything, since a name cannot be taken back.
absl::StatusOr<const randomx::Algorithm*> LoadAlgorithm(const std::string& path);

// An engine sizes its tables by the algorithms that it starts with, so it keeps one of these for as long as it is
// open. No algorithm can be added while one exists.
using LoadedAlgorithms = std::shared_ptr<const std::vector<scheduler::KnownAnswer>>;
LoadedAlgorithms HoldAlgorithms();

}  // namespace rxhash::library
