// The engine's settings.
#pragma once

#include "engine/keys/key.h"
#include "engine/scheduler/types/job.h"

namespace rxhash::scheduler {

// When datasets are built. Under kAuto and kFast a key is served in light mode until its dataset is ready.
enum class ModePolicy {
  kAuto,   // When asked for, or when a key's traffic pays for one.
  kLight,  // Never.
  kFast,   // For every key, as far as memory allows.
};

struct QueueLimits {
  size_t hash_count = 0;  // Zero means a few seconds' work for the devices: 2 for interactive jobs, 30 for bulk.
  size_t bytes = 0;
};

// New keys that wait to be prepared, divided between clients as a queue is. Beyond that, kQueueFull.
inline constexpr size_t kMostKeysInPreparation = 256;

// A key to have ready before work comes for it.
struct KeyRequest {
  keys::KeyId id;
  // If absent: light mode, and a dataset too under ModePolicy::kFast or where the device already holds another key's.
  std::optional<Mode> mode;
  std::optional<DeviceKind> device;  // If absent, every device that can.
  bool pin = false;                  // Keep it until it is released,
  std::optional<Duration> pin_time;  // or until this has passed. A later pin never shortens an earlier one.
  std::string client;                // As in JobOptions.
};

struct KnownAnswer {
  const randomx::Algorithm* algorithm;
  std::string key;
  std::string input;
  Hash256 hash;
};

// Hashes of rx/0 and rx/2 under one key, so that checking them takes one cache.
std::vector<KnownAnswer> StandardKnownAnswers();

struct Options {
  ModePolicy mode = ModePolicy::kAuto;
  size_t host_memory_bytes = 0;       // For caches and datasets. Zero means keys::DefaultHostBudget().
  size_t max_build_count = 0;         // Builds at once. Zero means chosen from the CPU's workers.
  std::vector<KeyRequest> warm_keys;  // The engine is not ready until they can be served.

  QueueLimits interactive = {.bytes = size_t{64} << 20};
  QueueLimits bulk = {.bytes = size_t{256} << 20};
  size_t max_nonce_range_count = 256;

  bool cpu_checks_only = false;  // The CPU takes only checks, and the jobs that name it.
  int bulk_niceness = 5;  // Added to the nice value of the threads that hash in bulk or build the CPU's datasets.

  // What the CPU recomputes of a GPU's work. Rechecks come before the answer, spot checks after it.
  bool recheck_rejected = true;
  bool recheck_blocks = true;
  double spot_check_fraction = 0.001;       // Of each batch, rounded up.
  std::optional<uint64_t> spot_check_seed;  // For tests that must repeat. Otherwise nobody can foresee the sample.

  // Each device must give these before it serves. Tests may clear them to save a cache's build.
  std::vector<KnownAnswer> known_answers = StandardKnownAnswers();
  double stall_seconds = 30.0;  // A GPU whose batch is this late is taken out.

#ifdef NDEBUG
  bool checks_invariants = false;  // After every step, which is slow. A broken one ends the program.
#else
  bool checks_invariants = true;
#endif
};

}  // namespace rxhash::scheduler
