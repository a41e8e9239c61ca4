// The server's settings, and the files that they name. Options (here) holds them all. settings.h is the table of their
// names and how each is parsed, and invocation.h applies it to the flags, the variables and the config file. tokens.h
// and tls.h read the files that say who may call, at the start and again on SIGHUP.
#pragma once

#include <algorithm>

#include "engine/service/devices.h"
#include "server/base/log.h"
#include "server/config/endpoint.h"

namespace rxhash::server {

struct AccessOptions {
  std::string tls_certificate_file;
  std::string tls_key_file;
  std::string tls_client_ca_file;
  std::string token_file;
  bool allow_insecure = false;
};

struct Limits {
  size_t item_count = 65'536;
  size_t request_bytes = 16 << 20;
  size_t stream_count = 256;       // Open calls of VerifyStream.
  size_t stream_window_items = 0;  // Unanswered items at which a stream stops reading. Zero: from the queues.
  size_t connection_count = 4096;  // On each port.
  size_t in_flight_bytes = 0;      // Zero: see InFlightBytes.

  absl::Status CheckItemCount(size_t count) const;

  size_t InFlightBytes() const {
    return in_flight_bytes != 0 ? in_flight_bytes : std::max(size_t{256} << 20, 16 * request_bytes);
  }
};

using service::BackendChoice;

struct Options : service::EngineSettings {
  Endpoint listen{.port = 39094};
  std::optional<Endpoint> metrics_listen = Endpoint{.port = 39095};
  std::optional<Endpoint> http_listen;
  const randomx::Algorithm* http_algorithm = randomx::Algorithms().data();  // Null turns /seed and its kin off.
  std::vector<std::string> http_origins;                                    // In lower case, or "*".
  std::optional<Endpoint> pool_listen;
  AccessOptions access;
  Limits limits;

  bool exit_on_device_loss = false;
  Duration drain_delay{};
  Duration drain_timeout = std::chrono::seconds(25);
  LogFormat log_format = LogFormat::kText;
  LogLevel log_level = LogLevel::kInfo;

  // The address of gRPC or of the HTTP API, if one of them is beyond loopback. These are the ports that take tokens.
  std::optional<Endpoint> ExposedApi() const;
};

// Checks what no setting can check alone, such as listening beyond loopback with no protection.
absl::Status CheckOptions(const Options& options);

// How many caches fit --host-memory beside those of the pinned keys. Fails if those, or a warm key, do not fit.
absl::StatusOr<size_t> CachesBesidePins(const scheduler::Options& options);

}  // namespace rxhash::server
