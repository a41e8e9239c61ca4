// Checks of single fields. Each failure carries its error reason and names the cause.
#pragma once

#include "engine/scheduler/job.h"

namespace rxhash::server {

struct Limits;

// The empty name is rx/0.
absl::StatusOr<const randomx::Algorithm*> AlgorithmNamed(std::string_view name);

absl::Status CheckKey(std::string_view key, const Limits& limits);
absl::Status CheckInput(std::string_view input, const Limits& limits);
absl::Status CheckBlockSize(std::string_view block, const Limits& limits);
absl::Status CheckItemCount(size_t count, const Limits& limits);

// From a difficulty or a target's bytes, of which at most one is not empty. `prefix` goes before either word in an
// error.
absl::StatusOr<monero::Target> OptionalTarget(std::string_view difficulty, std::string_view target,
                                              absl::string_view prefix = "");

}  // namespace rxhash::server
