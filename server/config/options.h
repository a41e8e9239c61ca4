// The server's settings, and how they are read.
#pragma once

#include <algorithm>
#include <functional>
#include <map>

#include "engine/service/devices.h"
#include "engine/service/requests.h"
#include "server/base/log.h"
#include "server/config/access.h"
#include "server/config/endpoint.h"

namespace rxhash::server {

struct Limits : service::ItemLimits {
  size_t item_count = 65'536;
  size_t request_bytes = 16 << 20;
  size_t stream_count = 256;       // Open calls of VerifyStream.
  size_t stream_window_items = 0;  // Unanswered items at which a stream stops reading. Zero: from the queues.
  size_t connection_count = 4096;  // On each port.
  size_t in_flight_bytes = 0;      // Zero: see InFlightBytes.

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

  std::vector<scheduler::KnownAnswer>
      defined_algorithms;  // Of --algorithm-file. ReadInvocation adds them to the engine's.

  bool exit_on_device_loss = false;
  Duration drain_delay{};
  Duration drain_timeout = std::chrono::seconds(25);
  LogFormat log_format = LogFormat::kText;
  LogLevel log_level = LogLevel::kInfo;

  // The address of gRPC or of the HTTP API, if one of them is beyond loopback. These are the ports that take tokens.
  std::optional<Endpoint> ExposedApi() const;
};

// One setting. It is the flag --NAME, the variable RXHASH_NAME, and `NAME = value` in a config file.
struct Setting {
  std::string group;
  std::string name;
  std::string value_name;  // Empty for a switch, which needs no value on the command line.
  std::string help;
  std::function<absl::Status(std::string_view)> set;
  bool repeats = false;  // Whether several values add up.
};

// Every setting, writing into `options`, which must outlive them.
std::vector<Setting> SettingsOf(Options& options);

// Checks what no setting can check alone, such as listening beyond loopback with no protection.
absl::Status CheckOptions(const Options& options);

// How many caches fit the host's budget beside those of the pinned keys. Fails if those, or a warm key, do not fit.
absl::StatusOr<size_t> CachesBesidePins(const scheduler::Options& options);

struct Invocation {
  Options options;
  std::string text;         // If not empty, the answer to --help or --version; nothing else is set.
  bool check_only = false;  // --check-config
  std::string config_path;
  std::vector<std::string> unknown_variables;
};

// Reads the flags, the RXHASH_ variables of `environment` and the config file, which take precedence in that order.
// An error names the flag, the variable or the line, and the cause.
absl::StatusOr<Invocation> ReadInvocation(const std::vector<std::string>& arguments,
                                          const std::map<std::string, std::string>& environment);

}  // namespace rxhash::server
