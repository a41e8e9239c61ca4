// Checks of single fields. Each failure carries its error reason and names the cause.
#pragma once

#include "engine/service/requests.h"

namespace rxhash::server {

struct Limits;

using service::AlgorithmNamed;
using service::CheckInput;
using service::CheckKey;

absl::Status CheckItemCount(size_t count, const Limits& limits);

// From a difficulty or a target's bytes, of which at most one is not empty. `prefix` goes before either word in an
// error.
absl::StatusOr<monero::Target> OptionalTarget(std::string_view difficulty, std::string_view target,
                                              absl::string_view prefix = "");

}  // namespace rxhash::server
