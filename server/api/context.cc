#include "server/api/context.h"

#include <ctime>

#include "absl/strings/str_cat.h"

namespace rxhash::server {

absl::Status Context::Readiness() const {
  absl::Status status = draining ? absl::UnavailableError("the server is shutting down") : stuck_port.Get();
  status.Update(service->engine().Readiness());
  // The engine would go on with its CPU alone.
  if (options.NeedsGpu()) status.Update(DeviceLoss());
  return status;
}

absl::Status Context::Liveness() const {
  absl::Status status = stuck_port.Get();
  status.Update(DeviceLoss());
  return status;
}

absl::Status Context::DeviceLoss() const {
  const scheduler::EngineSnapshot snapshot = service->engine().GetSnapshot();
  std::string losses;
  bool has_gpu = false;
  for (const scheduler::DeviceSnapshot& device : snapshot.devices) {
    if (device.lost) absl::StrAppend(&losses, "; ", device.info->name, ": ", device.fault.message());
    has_gpu |= !device.lost && device.info->kind == DeviceKind::kGpu;
  }
  if (!snapshot.can_serve) return absl::UnavailableError("no device is left" + losses);
  if (options.NeedsGpu() && !has_gpu) return absl::UnavailableError("no GPU is left" + losses);
  if (options.exit_on_device_loss && !losses.empty()) return absl::UnavailableError("a device is lost" + losses);
  return absl::OkStatus();
}

std::vector<Problem> Context::Problems() const {
  Symptoms symptoms{options, service->engine().GetSnapshot(), stuck_port.Get()};
  if (service->skipped_gpu_count() > 0) symptoms.skipped_gpus = service->device_reason();
  if (certificate_expiry != 0)
    symptoms.certificate_time_left = std::chrono::seconds(certificate_expiry - std::time(nullptr));
  symptoms.reloads = reloads.Get();
  return problem_finder.Find(symptoms, Clock::Steady().Now());
}

void Context::NoteReload(ReloadedFile file, const absl::Status& outcome) {
  Reloads all = reloads.Get();
  all[static_cast<size_t>(file)] = outcome;
  reloads.Set(all);
}

std::string Context::Scrape() const {
  return metrics->Scrape({*service, start_date, Readiness().ok(), calls.count(), ports.GetSnapshot(),
                          certificate_expiry, reloads.Get(), Problems()});
}

}  // namespace rxhash::server
