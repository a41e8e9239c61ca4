// What the engine tells logs and metrics: events as they happen, and a snapshot on demand.
#pragma once

#include "engine/keys/key.h"
#include "engine/scheduler/types/job.h"

namespace rxhash::scheduler {

enum class DeviceState {
  kChecking,  // Has yet to pass its known answers.
  kHealthy,
  kFailed,  // Taken out. After a stall it is tested again, and may return.
};

// Why a hash was computed.
enum class Purpose { kRequest, kRecheck, kSpotCheck, kSelfTest };

enum class Fault { kError, kStall, kSelfTest, kBadDataset, kMismatch };
inline constexpr std::array kFaults = {Fault::kError, Fault::kStall, Fault::kSelfTest, Fault::kBadDataset,
                                       Fault::kMismatch};

// A batch that ran to its end.
struct BatchEvent {
  struct Part {
    Purpose purpose;
    Mode mode;
    ModeReason reason;
    size_t hash_count;
  };
  const DeviceInfo& device;
  const randomx::Algorithm& algorithm;
  size_t hash_count;
  double seconds;
  double fill_ratio;  // Of the device's full batch, up to 1.
  std::span<const Part> parts;
};

// The end of an accepted job. A nonce range is a series of jobs.
struct JobEvent {
  Priority priority;
  absl::StatusCode code;
  double queue_wait_seconds;  // Until its first item went to a device, or until its end if none did.
  double seconds;
  std::span<const ItemResult> results;  // Empty unless the code is OK.
};

// Called from any thread with no lock held, some of them threads that hash, so each call must be quick.
class EngineObserver : public keys::KeyObserver {
 public:
  virtual void OnBatch(const BatchEvent&) {}
  virtual void OnJob(const JobEvent&) {}  // Before the job's own callback.
  virtual void OnRefusal(Priority, Reason) {}

  // The CPU has recomputed one hash of `device`, as a kRecheck or a kSpotCheck.
  virtual void OnCheck(const DeviceInfo& /*device*/, Purpose, bool /*agreed*/) {}

  // A key is served in light mode though nobody asked for that. Called when the reason changes, not for each batch.
  virtual void OnLightMode(const keys::KeyId&, const DeviceInfo&, ModeReason) {}

  virtual void OnDeviceHealthy(const DeviceInfo&) {}
  virtual void OnDeviceFailed(const DeviceInfo&, Fault, const absl::Status& /*cause*/) {}

  // A device that was taken out will not return before the engine is restarted.
  virtual void OnDeviceLost(const DeviceInfo&, const absl::Status& /*cause*/) {}
};

struct DeviceSnapshot {
  const DeviceInfo* info = nullptr;
  DeviceState state = DeviceState::kChecking;
  absl::Status fault;             // The cause of kFailed.
  bool lost = false;              // Is kFailed, and will not return.
  bool checks_only = false;       // Takes only checks, and the jobs that name it.
  Mode best_mode = Mode::kLight;  // The fastest that the options and the budget allow,
  std::string best_mode_reason;   // and why.
  uint64_t hash_count = 0;
  double hashes_per_second = 0.0;  // Over the last few seconds.
  size_t running_hash_count = 0;
  keys::MemoryUse memory;  // The CPU's is host memory.
  size_t scratchpad_bytes = 0;
};

// Counts the jobs that are accepted and not yet answered.
struct QueueSnapshot {
  size_t job_count = 0;
  size_t hash_count = 0;
  size_t bytes = 0;
  size_t max_hash_count = 0;
  size_t max_bytes = 0;
};

struct EngineSnapshot {
  std::vector<DeviceSnapshot> devices;  // In the order of the back ends.
  std::array<QueueSnapshot, 2> queues;  // By Priority.
  keys::MemoryUse host_memory;
  std::array<size_t, 4> key_counts{};  // By keys::State.
  // False, and for good, once every device that may take work is lost, or the CPU that must recheck their results.
  bool can_serve = true;
};

std::string_view Name(DeviceState state);
std::string_view Name(Purpose purpose);
std::string_view Name(Fault fault);

}  // namespace rxhash::scheduler
