#include "engine/service/service.h"

#include "absl/strings/str_cat.h"
#include "engine/system/status.h"

namespace rxhash::service {

absl::StatusOr<std::unique_ptr<Service>> Service::Start(Devices devices, const EngineSettings& settings,
                                                        const EventLog::Sink& log,
                                                        scheduler::EngineObserver* observer) {
  log(LogLevel::kInfo, "starting", {{"version", RXHASH_VERSION}, {"backend", devices.reason}});
  std::unique_ptr<Service> service(new Service);
  service->limits_ = settings.item_limits;
  service->names_gpus_ = !settings.gpu.gpus.empty();
  service->device_reason_ = devices.reason;
  service->skipped_gpu_count_ = devices.skipped_gpu_count;
  for (const auto& backend : devices.backends) {
    service->gpus_[backend->info().name] = dynamic_cast<const cuda::GpuBackend*>(backend.get());
  }
  service->log_ = std::make_unique<EventLog>(log, observer);

  scheduler::Options options = settings.engine;
  options.cpu_checks_only = settings.backend == BackendChoice::kCuda;
  std::ranges::copy(settings.defined_algorithms, std::back_inserter(options.known_answers));
  RXHASH_ASSIGN_OR_RETURN(
      service->engine_,
      scheduler::Engine::Start({std::move(devices.backends), devices.build_cache, service->log_.get()}, options));
  service->log_->DescribeDevices(service->engine_->GetSnapshot());
  return service;
}

absl::Status Service::WaitUntilReady() const {
  RXHASH_RETURN_IF_ERROR(engine_->WaitUntilReady());
  for (const scheduler::DeviceSnapshot& device : engine_->GetSnapshot().devices) {
    if (!names_gpus_ || !device.lost) continue;
    return Error(Reason::kDeviceFault, absl::StrCat(device.info->name, " cannot serve: ", device.fault.message()));
  }
  return absl::OkStatus();
}

absl::StatusOr<scheduler::Handle> Service::PrepareKey(const GivenItem& key, const Preparation& asked,
                                                      const scheduler::JobOptions& options,
                                                      const Done<keys::KeyInfo>& done) const {
  scheduler::KeyRequest request{
      .mode = options.mode, .device = options.device, .pin = asked.pin, .client = options.client};
  RXHASH_ASSIGN_OR_RETURN(request.id, CheckKey(key, limits_));
  if (const std::optional<double> seconds = asked.pin_seconds) {
    if (!asked.pin || *seconds <= 0 || *seconds > ToSeconds(std::chrono::years(10))) {
      return Error(Reason::kInvalidPinDuration, "a pin's duration needs a pin, and must be from above 0 to ten years");
    }
    request.pin_time = FromSeconds(*seconds);
  }
  if (asked.wait) return engine_->PrepareKeyAndWait(request, options.deadline, done);
  done(engine_->PrepareKey(request));
  return scheduler::Handle();
}

absl::StatusOr<bool> Service::ReleaseKey(const GivenItem& key) const {
  RXHASH_ASSIGN_OR_RETURN(const keys::KeyId id, CheckKey(key, limits_));
  return engine_->ReleaseKey(id);
}

}  // namespace rxhash::service
