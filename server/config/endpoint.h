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
  std::string path;                // Of a Unix socket, in place of those two.

  // Reads "HOST:PORT", "[IPv6]:PORT" or "unix:PATH". A name becomes one address, IPv4 if it has one: with several, two
  // servers could each take a part of the same name and port.
  static absl::StatusOr<Endpoint> Resolve(std::string_view text);

  // Whether only this machine can reach it.
  bool IsLoopback() const;
  std::string ToString() const;
};

}  // namespace rxhash::server
