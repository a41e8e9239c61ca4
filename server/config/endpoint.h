// An address to listen on.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace rxhash::server {

struct Endpoint {
  std::string host = "127.0.0.1";  // Numeric, without brackets.
  uint16_t port = 0;               // Zero lets the system choose.

  // Reads "HOST:PORT" or "[IPv6]:PORT". A name becomes one address, IPv4 if it has one: with several, two servers
  // could each take a part of the same name and port.
  static absl::StatusOr<Endpoint> Resolve(std::string_view text);

  bool IsLoopback() const;
  std::string ToString() const;
};

}  // namespace rxhash::server
