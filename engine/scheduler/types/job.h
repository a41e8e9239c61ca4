// What callers ask of the engine, and what they get back. The engine has three words for work. An *item* is one input
// to hash, perhaps with a target to meet. A *job* is the items that a caller submits together, and has one answer. A
// *batch* is the items that a device runs together, which may come from many jobs. This folder holds the types that
// callers and the scheduler's parts share: jobs here, settings in options.h, and events in observer.h.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/backend.h"
#include "engine/errors/errors.h"
#include "engine/monero/target.h"
#include "engine/system/clock.h"

namespace rxhash::scheduler {

enum class Priority { kInteractive, kBulk };
inline constexpr std::array kPriorities = {Priority::kInteractive, Priority::kBulk};

// A job of up to this many items is interactive unless it says otherwise.
inline constexpr size_t kInteractiveItemCount = 16;
inline Priority PriorityOf(size_t item_count, std::optional<Priority> asked) {
  return asked.value_or(item_count <= kInteractiveItemCount ? Priority::kInteractive : Priority::kBulk);
}

struct JobOptions {
  std::optional<Mode> mode;          // Binding if given: kFast waits for the dataset.
  std::optional<DeviceKind> device;  // Binding if given. Rechecks run on the CPU all the same.
  std::optional<Priority> priority;
  std::string client;  // Jobs with the same text are one client, when anything is divided fairly.
  Time deadline = kNever;
  // Set by a caller that bounds its own jobs in flight, as a stream with flow control does. Only the queue's limit in
  // bytes applies to such a job.
  bool paced = false;
};

struct Item {
  const randomx::Algorithm* algorithm = nullptr;
  ByteSpan key;
  ByteSpan input;
  monero::Target target;        // Without one, only the hash is asked for, and the fields below are ignored.
  monero::Target block_target;  // Optional.
  std::optional<Hash256> claimed_hash;
};

// A wrong claim is a kHashMismatch whatever the true hash reaches, unless it fails on its commitment first.
enum class Verdict : uint8_t { kNone, kValid, kLowDifficulty, kHashMismatch };

// Why a hash ran in the mode that it did. All but the first two mean light mode.
enum class ModeReason : uint8_t {
  kRequested,
  kDatasetReady,
  kConfigured,
  kUnsupported,
  kLowTraffic,
  kDatasetBuilding,
  kNoMemory,
  kBuildFailed,
};
inline constexpr std::array kModeReasons = {
    ModeReason::kRequested,  ModeReason::kDatasetReady,    ModeReason::kConfigured, ModeReason::kUnsupported,
    ModeReason::kLowTraffic, ModeReason::kDatasetBuilding, ModeReason::kNoMemory,   ModeReason::kBuildFailed};

// What computed a hash.
struct Execution {
  const DeviceInfo* device = nullptr;  // Lives as long as the engine.
  Mode mode = Mode::kLight;
  ModeReason reason = ModeReason::kRequested;
  friend bool operator==(const Execution&, const Execution&) = default;

  // Whether `other` computed the hash, or holds a part of the dataset that it came from.
  bool RestsOn(const DeviceInfo& other) const {
    return device == &other || (mode == Mode::kFast && device->shares_datasets && other.shares_datasets);
  }
};

struct ItemResult {
  absl::Status status;  // If not OK, the item could not be computed and nothing else is set. See ReasonOf.
  Hash256 hash{};
  Execution execution;  // After a recheck that agreed, still the GPU.
  Verdict verdict = Verdict::kNone;
  bool meets_block_difficulty = false;  // Only ever true of a valid proof.
  bool rechecked = false;               // The CPU has confirmed or replaced a GPU's hash.

  // False after an error, and for a claim that failed on its commitment: that is kLowDifficulty with no RandomX run.
  bool has_hash() const { return execution.device != nullptr; }
};

// One result for each item, in order. Or, for the job as a whole: Cancelled, DeadlineExceeded, or Unavailable with
// Reason::kShuttingDown.
using JobResult = absl::StatusOr<std::vector<ItemResult>>;

// Hashes `blob` with each nonce of a range written into it, as four little-endian bytes.
struct NonceRange {
  const randomx::Algorithm* algorithm = nullptr;
  ByteSpan key;
  ByteSpan blob;
  size_t nonce_offset = 0;
  uint32_t first_nonce = 0;
  uint64_t count = 0;     // At least 1, and the range ends at or before 2^32.
  monero::Target target;  // Without one, every nonce is a match.
};

struct NonceMatch {
  uint32_t nonce;
  Hash256 hash;
};

// The next stretch of a range. Chunks come in order and leave no gap.
struct NonceChunk {
  uint32_t first_nonce = 0;
  uint32_t count = 0;                                       // At most 16,384.
  std::vector<NonceMatch> matches;                          // In order. May be empty.
  std::vector<std::pair<Execution, uint32_t>> hash_counts;  // What ran, and how many of the hashes.
  bool last = false;
};

// Stable lower-case names, such as "low_difficulty", fit for a metric's label.
std::string_view Name(Priority priority);
std::string_view Name(Verdict verdict);
std::string_view Name(ModeReason reason);

// A clause for people, such as "the dataset is still being built".
std::string_view Describe(ModeReason reason);

}  // namespace rxhash::scheduler
