// The work that the measurements send.
#pragma once

#include <map>

#include "client/bench/bench.h"
#include "engine/system/clock.h"

namespace rxhash::bench {

// It looks random and depends only on `seed`, so that runs can be compared.
std::string SyntheticBlob(uint64_t seed);

// A key that no server has built.
std::string FreshKey();

inline double SecondsSince(Time start) { return ToSeconds(Clock::Steady().Now() - start); }

// Counts hashes by what computed them.
class ExecutionTally {
 public:
  // Fails for an item's error, since a benchmark must not count what was not computed.
  absl::Status Add(const v1::HashResult& result);
  std::string ToString() const;

 private:
  std::map<std::string, int64_t> counts_;
  int64_t total_ = 0;
};

// A request without items, for a fixed key and a settled mode.
absl::StatusOr<v1::HashRequest> RequestFor(const Subject& subject);

// Builds the request's key on every server, and waits.
absl::Status PrepareEverywhere(const client::Client& client, const v1::HashRequest& request);

}  // namespace rxhash::bench
