// librxhash, the C interface of include/rxhash.h, as a translation onto the request core of engine/service. rxhash.cc
// has its functions, and each does its work inside boundary.h's Guard. convert.h translates the structures, call.h lets
// the caller's thread wait for the scheduler, and item_run.h feeds it an array of any length. This header opens and
// closes an engine. crypto.cc is another library: that of include/rxhash/crypto.h.
#pragma once

#include <sys/types.h>

#include <stop_token>

#include "engine/library/algorithms.h"
#include "engine/library/boundary.h"
#include "engine/service/service.h"
#include "engine/system/mutex.h"

struct rxhash_canceller {
  std::stop_source source;
};

// Thread-safe. The pointers and the plain values are fixed once it is open.
struct rxhash_engine {
  pid_t process = 0;
  rxhash::library::LoadedAlgorithms algorithms = rxhash::library::HoldAlgorithms();
  std::unique_ptr<rxhash::service::Service> service;
  rxhash::scheduler::EngineSnapshot at_start;  // For the order of the devices and the limits of the queues.

  rxhash::Mutex mutex;
  std::condition_variable idle;
  size_t call_count ABSL_GUARDED_BY(mutex) = 0;
  std::stop_source closing;
};

namespace rxhash::library {

// Tests give their own, to open fake devices.
using DeviceOpener =
    std::function<absl::StatusOr<service::Devices>(const service::EngineSettings&, absl::string_view choice)>;

// As service::OpenDevices. Where the process's addresses are limited, it also keeps room for the keys' caches.
absl::StatusOr<service::Devices> OpenRealDevices(const service::EngineSettings& settings, absl::string_view choice);

absl::Status Open(const rxhash_options* options, rxhash_engine** engine,
                  const DeviceOpener& open_devices = OpenRealDevices);
absl::Status Close(rxhash_engine* engine);

// Fails for NULL, in the child of a fork, and in the log's callback.
absl::Status CheckUsable(const rxhash_engine* engine);

}  // namespace rxhash::library
