#include "server/telemetry/problems.h"

#include <cmath>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "engine/text/sizes.h"
#include "engine/text/text.h"

namespace rxhash::server {
namespace {

using scheduler::ModeReason;

// An event stays a problem for this long.
constexpr auto kRecentTime = std::chrono::minutes(1);

// A device that spends this part of its time in light mode, averaged over about kLoadSeconds, has no room for a burst.
constexpr double kOverloadedPart = 0.7;
constexpr double kLoadSeconds = 20;

// As the alert RxhashCertificateExpiring has it.
constexpr auto kCertificateNotice = std::chrono::days(3);

struct FailureProblem {
  Reason reason;
  std::string_view code;
  const char* message;
  const char* advice;
};
constexpr FailureProblem kFailureProblems[] = {
    {Reason::kKeyDoesNotFit, "cannot_compute", "work failed in the last minute because its key did not fit in memory",
     "Release the pinned keys that are no longer needed (rxhash keys lists them), or raise --host-memory."},
    {Reason::kOutOfMemory, "cannot_compute", "work failed in the last minute because the system refused memory",
     "Lower --host-memory to what the machine can really give, or free memory on it."},
    {Reason::kQueueFull, "queue_full", "calls were refused in the last minute because a queue was full",
     "The log's \"call refused\" names the client and the limit. Slow that client, or add a GPU or a server."},
};

void FindInFiles(const Symptoms& symptoms, std::vector<Problem>& found) {
  if (const auto left = symptoms.certificate_time_left; left && *left < kCertificateNotice) {
    const auto hours = std::chrono::ceil<std::chrono::hours>(*left).count();
    found.push_back({"certificate_expiring",
                     hours > 0 ? absl::StrCat("the TLS certificate expires within ", hours, " h")
                               : "the TLS certificate has expired, so no new client can connect",
                     "Replace the files of --tls-cert and --tls-key, and send the server SIGHUP."});
  }
  for (size_t i = 0; i < symptoms.reloads.size(); ++i) {
    if (symptoms.reloads[i].ok()) continue;
    found.push_back(
        {"reload_failed",
         absl::StrCat("the server kept its earlier ", kReloadedFileNames[i], ": ", symptoms.reloads[i].message()),
         "Mend the file and send SIGHUP again. Until then a restart would fail."});
  }
}

}  // namespace

double ProblemFinder::ForcedLightMode::BusySeconds(Time now) const {
  return busy_seconds * std::exp(-ToSeconds(now - last_batch) / kLoadSeconds);
}

void ProblemFinder::NoteBatch(const scheduler::BatchEvent& batch, Time now) {
  for (const scheduler::BatchEvent::Part& part : batch.parts) {
    const bool is_forced = part.reason == ModeReason::kConfigured || part.reason == ModeReason::kUnsupported ||
                           part.reason == ModeReason::kNoMemory || part.reason == ModeReason::kBuildFailed;
    if (!is_forced || part.purpose != scheduler::Purpose::kRequest) continue;
    const double seconds = batch.seconds * static_cast<double>(part.hash_count) / static_cast<double>(batch.hash_count);
    const MutexLock lock(mutex_);
    ForcedLightMode& light = light_modes_[&batch.device];
    light = {now, light.BusySeconds(now) + seconds, part.reason};
  }
}

void ProblemFinder::NoteFailure(Reason reason, Time now) {
  const MutexLock lock(mutex_);
  last_failures_[reason] = now;
}

void ProblemFinder::FindInDevice(const Options& options, const scheduler::DeviceSnapshot& device, Time now,
                                 std::vector<Problem>& found) const {
  const DeviceInfo& info = *device.info;
  if (device.state == scheduler::DeviceState::kFailed) {
    found.push_back({"device_out", absl::StrCat(info.name, " is out of service: ", device.fault.message()),
                     device.lost
                         ? "Check the device and its driver, and then restart the server."
                         : "It is tested again as soon as it answers. See whether another program is using it."});
    return;
  }
  if (device.checks_only) return;

  const bool is_cpu = info.kind == DeviceKind::kCpu;
  const bool wants_datasets = options.engine.mode != scheduler::ModePolicy::kLight;
  const std::string more_memory =
      absl::StrCat("Raise ", is_cpu ? "--host-memory" : "--gpu-memory", ", which is ",
                   FormatSize(device.memory.budget_bytes), ": a key and its dataset take 2.3 GiB.");
  const auto noted = light_modes_.find(&info);
  const bool is_recent = noted != light_modes_.end() && now - noted->second.last_batch < kRecentTime;
  if (wants_datasets && device.best_mode == Mode::kLight) {
    found.push_back({"dataset_does_not_fit", absl::StrCat(info.name, " can hold no dataset: ", device.best_mode_reason),
                     more_memory + " If light mode is enough, set --mode light."});
  } else if (wants_datasets && is_recent) {
    found.push_back({"dataset_does_not_fit",
                     absl::StrCat(info.name, " served a busy key in light mode in the last minute: ",
                                  ToAbsl(Describe(noted->second.reason))),
                     more_memory + " Or release a key that is no longer needed."});
  }
  if (is_recent &&
      noted->second.BusySeconds(now) > kOverloadedPart * kLoadSeconds * static_cast<double>(info.worker_count)) {
    found.push_back(
        {"light_mode_overloaded",
         absl::StrCat(info.name, " is nearly always busy in light mode, which is several times slower than fast mode: ",
                      ToAbsl(Describe(noted->second.reason))),
         wants_datasets ? more_memory : "Set --mode auto, with 2.3 GiB of memory for each busy key."});
  }
  const std::string& placement = info.in(device.best_mode).placement;
  if (is_cpu && options.cpu.huge_pages && absl::StrContains(placement, "small pages")) {
    found.push_back({"no_huge_pages",
                     absl::StrCat("the CPU is slower than it could be, since it has ",
                                  placement.substr(placement.find("small pages"))),
                     "Write madvise to /sys/kernel/mm/transparent_hugepage/enabled, or reserve huge pages with sysctl "
                     "vm.nr_hugepages. Then restart the server."});
  }
}

std::vector<Problem> ProblemFinder::Find(const Symptoms& symptoms, Time now) const {
  std::vector<Problem> found;
  if (!symptoms.stuck_port.ok()) {
    found.push_back(
        {"port_stuck", std::string(symptoms.stuck_port.message()),
         "See the limits on open files and on threads. The server exits if this lasts for --stall-timeout."});
  }
  if (!symptoms.skipped_gpus.empty()) {
    found.push_back({"gpu_skipped", "not every GPU could be used at the start: " + symptoms.skipped_gpus,
                     "Mend or free that GPU and restart the server, or name the ones that you want in --gpus."});
  }
  FindInFiles(symptoms, found);

  const MutexLock lock(mutex_);
  for (const auto& [reason, code, message, advice] : kFailureProblems) {
    const auto last = last_failures_.find(reason);
    if (last != last_failures_.end() && now - last->second < kRecentTime) found.push_back({code, message, advice});
  }
  for (const scheduler::DeviceSnapshot& device : symptoms.engine.devices)
    FindInDevice(symptoms.options, device, now, found);

  for (Problem& problem : found) problem.message = Printable(problem.message);  // A path need not be UTF-8.
  std::ranges::stable_sort(found, {}, [](const Problem& it) { return std::ranges::find(kProblemCodes, it.code); });
  return found;
}

}  // namespace rxhash::server
