#include "server/devices.h"

#include <array>

#include "server/base/log.h"

namespace rxhash::server {

absl::StatusOr<Devices> OpenDevices(const Options& options) {
  service::EngineSettings settings = options;
  settings.gpu.on_warning = service::LogGpuWarnings(Log);
  constexpr std::array kFlags = {"--backend auto", "--backend cpu", "--backend cuda", "--backend both"};
  return service::OpenDevices(settings, kFlags[static_cast<size_t>(options.backend)]);
}

}  // namespace rxhash::server
