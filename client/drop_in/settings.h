// What the environment says about the server that hashes are to come from.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

namespace rxhash::compat {

struct ServerSettings {
  std::string servers;
  std::chrono::milliseconds timeout;
  std::vector<std::string> relay_variables;  // Each is "NAME=VALUE".
};

// Nothing unless RXHASH_DROP_IN_SERVER names a server. Gives notice of a setting that it cannot use.
std::optional<ServerSettings> ReadServerSettings();

}  // namespace rxhash::compat
