// The back ends, paths and modes that the conformance suite runs over, and the caches that they share.
#pragma once

#include <compare>
#include <ostream>

#include "engine/backend.h"

namespace rxhash::test {

struct Target {
  std::string name;
  Mode mode;
  bool interprets;                                 // Takes most of a second for a hash.
  std::function<absl::StatusOr<Backend*>()> open;  // The back end lives as long as the process.
  // Whether a failure to open means that this machine or build has no such device. Any other fails the tests.
  std::function<bool(const absl::Status&)> is_absent;
};

inline void PrintTo(const Target& target, std::ostream* out) { *out << target.name; }

std::vector<Target> AllTargets();

struct CacheId {
  randomx::CacheParams params;
  std::vector<uint8_t> key;
  friend auto operator<=>(const CacheId&, const CacheId&) = default;
};

// How many caches a quarter of the machine's memory holds.
size_t CacheCapacity();

// Builds those that are missing, in parallel, and keeps them for later tests within CacheCapacity().
std::vector<std::shared_ptr<const randomx::Cache>> SharedCaches(std::span<const CacheId> ids);

}  // namespace rxhash::test
