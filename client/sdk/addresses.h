// From the servers that a user names to the targets that gRPC dials.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace rxhash::client {

struct HostPort {
  std::string host;  // Without brackets.
  std::string port;

  bool IsIpv6() const { return host.find(':') != std::string::npos; }
  bool IsNumeric() const;
  bool IsLoopback() const;  // By its spelling alone, since what a name resolves to can change.
  std::string ToString() const;
  friend bool operator==(const HostPort&, const HostPort&) = default;
};

// Reads HOST:PORT or [IPV6]:PORT.
absl::StatusOr<HostPort> ParseHostPort(const std::string& text);

// The numeric addresses of `servers`, each once. Fails only if none of them resolves.
absl::StatusOr<std::vector<HostPort>> Resolve(const std::vector<HostPort>& servers);

// One name is left to gRPC, which follows changes in DNS. The names of a list are resolved now.
absl::StatusOr<std::string> GrpcTarget(const std::vector<HostPort>& servers);

}  // namespace rxhash::client
