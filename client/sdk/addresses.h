// From the servers that a user names to the targets that gRPC dials.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace rxhash::client {

struct Address {
  std::string host;  // Without brackets.
  std::string port;
  std::string path;  // Of a Unix socket, which has no host or port.

  bool IsIpv6() const { return host.find(':') != std::string::npos; }
  bool IsNumeric() const;
  bool IsLocal() const;  // Loopback or a Unix socket. By its spelling alone, since what a name resolves to can change.
  std::string ToString() const;
  friend bool operator==(const Address&, const Address&) = default;
};

// Reads HOST:PORT or [IPV6]:PORT.
absl::StatusOr<Address> ParseHostPort(const std::string& text);

// Reads those, or unix:PATH.
absl::StatusOr<Address> ParseServer(std::string_view text);

// The numeric addresses and the sockets of `servers`, each once. Fails only if none of them resolves.
absl::StatusOr<std::vector<Address>> Resolve(const std::vector<Address>& servers);

// One name is left to gRPC, which follows changes in DNS. The names of a list are resolved now.
absl::StatusOr<std::string> GrpcTarget(const std::vector<Address>& servers);

}  // namespace rxhash::client
