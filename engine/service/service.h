// The request core: all that the server's protocols and the C library have in common, so that they behave alike. Each
// of them only translates. A share takes these steps:
//
//   1. The protocol turns it into a GivenItem (items.h), and adds that to a Request (request.h).
//   2. Request::Add checks it with CheckItem. An item that breaks a rule fails alone.
//   3. Request::Submit gives the sound items to the scheduler as one job. The scheduler hashes and judges them.
//   4. The callback gets Results, with one for each item in order, and the protocol writes them in its own form.
//
// A Service is the engine behind that, started on the devices that devices.h opens. event_log.h words its events, and
// algorithm_file.h reads a chain's own variant of RandomX. Nothing here knows of protobuf, sockets or the C interface.
#pragma once

#include <map>

#include "engine/service/devices.h"
#include "engine/service/event_log.h"
#include "engine/service/request.h"

namespace rxhash::service {

// What a caller asks for a key ahead of its use.
struct Preparation {
  bool pin = false;
  std::optional<double> pin_seconds;  // The pin ends by itself after this long.
  bool wait = false;                  // Answer when the key is ready, and not at once.
};

// Thread-safe.
class Service {
 public:
  // Returns while the devices are being checked. `observer`, if there is one, must outlive the service.
  static absl::StatusOr<std::unique_ptr<Service>> Start(Devices devices, const EngineSettings& settings,
                                                        const EventLog::Sink& log,
                                                        scheduler::EngineObserver* observer = nullptr);

  // Blocks until the devices are checked and the warm keys built. Fails if nothing can serve, or a named GPU cannot.
  absl::Status WaitUntilReady() const;

  // Builds a key for the mode and the device of `options`. If it returns an error, `done` is not called.
  absl::StatusOr<scheduler::Handle> PrepareKey(const GivenItem& key, const Preparation& asked,
                                               const scheduler::JobOptions& options,
                                               const Done<keys::KeyInfo>& done) const;

  // Gives whether the engine held the key.
  absl::StatusOr<bool> ReleaseKey(const GivenItem& key) const;

  scheduler::Engine& engine() const { return *engine_; }
  const ItemLimits& limits() const { return limits_; }
  const std::string& device_reason() const { return device_reason_; }
  size_t skipped_gpu_count() const { return skipped_gpu_count_; }

  // Null unless the device is a real GPU.
  const cuda::GpuBackend* GpuOf(const DeviceInfo& device) const { return gpus_.at(device.name); }

 private:
  Service() = default;

  ItemLimits limits_;
  bool names_gpus_ = false;
  std::string device_reason_;
  size_t skipped_gpu_count_ = 0;
  std::map<std::string, const cuda::GpuBackend*> gpus_;
  std::unique_ptr<EventLog> log_;
  std::unique_ptr<scheduler::Engine> engine_;
};

}  // namespace rxhash::service
