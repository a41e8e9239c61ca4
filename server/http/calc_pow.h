// monerod's method calc_pow, on POST /json_rpc. docs/reference/api.md describes it.
#pragma once

#include "server/http/routes.h"

namespace rxhash::server {

struct CalcPowCall {
  absl::StatusOr<BareRequest> request;
  std::optional<int> code;  // JSON-RPC's own code, for a fault that has one.
  std::string id = "0";     // As JSON. monerod answers with this one if it has read none.

  // An error has monerod's code for its cause.
  HttpResponse Reply(const absl::StatusOr<std::vector<Hash256>>& hashes) const;
};

CalcPowCall ReadCalcPow(std::string_view body, const Options& options);

HttpRoute CalcPowRoute();

}  // namespace rxhash::server
