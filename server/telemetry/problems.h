// What is wrong now, each with its cause and what to do. docs/reference/server.md lists the codes.
#pragma once

#include <map>

#include "engine/scheduler/types/observer.h"
#include "engine/system/mutex.h"
#include "server/config/options.h"

namespace rxhash::server {

// The gravest first.
inline constexpr std::array<std::string_view, 10> kProblemCodes = {
    "port_stuck",   "device_out",           "cannot_compute",
    "queue_full",   "certificate_expiring", "reload_failed",
    "gpu_skipped",  "dataset_does_not_fit", "light_mode_overloaded",
    "no_huge_pages"};

// It holds no secret and no caller's text, so a port without tokens may show it.
struct Problem {
  std::string_view code;
  std::string message;
  std::string advice;
};

// What SIGHUP reads again.
enum class ReloadedFile { kTokens, kCertificate };
inline constexpr std::array<const char*, 2> kReloadedFileNames = {"tokens", "certificate"};
using Reloads = std::array<absl::Status, kReloadedFileNames.size()>;  // How the last one of each ended.

// What can be read off the server at any moment.
struct Symptoms {
  const Options& options;
  scheduler::EngineSnapshot engine;
  absl::Status stuck_port;
  std::string skipped_gpus;                                   // Why. Empty if there are none.
  std::optional<std::chrono::seconds> certificate_time_left;  // Absent without TLS.
  Reloads reloads;
};

// Remembers the events of the last minute that point to a problem. It has no clock of its own. Thread-safe.
class ProblemFinder {
 public:
  void NoteBatch(const scheduler::BatchEvent& batch, Time now);
  void NoteFailure(Reason reason, Time now);  // Of a call or of an item.

  std::vector<Problem> Find(const Symptoms& symptoms, Time now) const;

 private:
  // A device's light mode, where neither the caller asked for it nor a dataset is on its way.
  struct ForcedLightMode {
    double BusySeconds(Time now) const;

    Time last_batch{};
    double busy_seconds = 0;  // At last_batch. Each second counts less as it grows old.
    scheduler::ModeReason reason = scheduler::ModeReason::kConfigured;
  };

  void FindInDevice(const Options& options, const scheduler::DeviceSnapshot& device, Time now,
                    std::vector<Problem>& found) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  mutable Mutex mutex_;
  std::map<Reason, Time> last_failures_ ABSL_GUARDED_BY(mutex_);
  std::map<const DeviceInfo*, ForcedLightMode> light_modes_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace rxhash::server
