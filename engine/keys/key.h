// What a key is, and what the engine reports about it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/backend.h"

namespace rxhash::keys {

// Algorithms with equal cache parameters, such as rx/0 and rx/2, share a key.
struct KeyId {
  KeyId() = default;
  KeyId(const randomx::Algorithm& algorithm, ByteSpan key) : params(algorithm.cache), bytes(AsText(key)) {}
  friend auto operator<=>(const KeyId&, const KeyId&) = default;

  // The first of the algorithms that share it.
  const randomx::Algorithm& algorithm() const;

  randomx::CacheParams params{};
  std::string bytes;
};

// Builds a key's cache in host memory. Called from several threads. Fails with ResourceExhausted.
using CacheBuilder =
    std::function<absl::StatusOr<std::shared_ptr<const randomx::Cache>>(const randomx::CacheParams&, ByteSpan key)>;

enum class State {
  kWaiting,  // For memory, for the cache or for its turn to be built.
  kBuilding,
  kReady,
  kFailed,  // Tried again after a pause, if it is still needed.
};

// A key on one device in one mode.
struct CopyInfo {
  const DeviceInfo* device = nullptr;
  Mode mode = Mode::kLight;
  State state = State::kWaiting;
  double progress = 0.0;  // From 0 to 1.
  bool pinned = false;
  size_t host_bytes = 0;  // Held now.
  size_t device_bytes = 0;
  absl::Status error;  // The cause of kFailed.
};

struct KeyInfo {
  KeyId id;
  State state = State::kWaiting;  // kReady as soon as one copy is.
  absl::Status error;             // The cause of kFailed.
  bool pinned = false;
  std::optional<double> pin_seconds_left;  // Absent unless it is pinned and its last pin will lapse.
  size_t host_bytes = 0;                   // Held now, the cache included.
  uint64_t hash_count = 0;
  double idle_seconds = 0.0;
  std::vector<CopyInfo> copies;  // Those that are held or wanted.
};

// The memory that keys hold in host memory or on one GPU.
struct MemoryUse {
  size_t budget_bytes = 0;
  size_t cache_bytes = 0;
  size_t dataset_bytes = 0;
};

// The end of a build, whether it succeeded or not.
struct BuildEvent {
  const KeyId& key;
  const DeviceInfo* device;  // Null for the CPU's cache.
  Mode mode;                 // kLight for the CPU's cache.
  double seconds;
  absl::Status status;
};

struct EvictionEvent {
  const KeyId& key;
  const DeviceInfo* device;  // Null for the CPU's cache.
  Mode mode;
};

// For logs and metrics. Called from any thread with no lock held; must be quick.
class KeyObserver {
 public:
  virtual ~KeyObserver() = default;
  virtual void OnBuild(const BuildEvent&) {}
  virtual void OnEviction(const EvictionEvent&) {}
};

// Stable lower-case names, fit for a metric's label.
std::string_view Name(State state);
std::string_view Name(Mode mode);
std::string_view Name(DeviceKind kind);

}  // namespace rxhash::keys
