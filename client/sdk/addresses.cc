#include "client/sdk/addresses.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "engine/system/status.h"

namespace rxhash::client {

bool HostPort::IsNumeric() const {
  in6_addr ignored{};
  return inet_pton(IsIpv6() ? AF_INET6 : AF_INET, host.c_str(), &ignored) == 1;
}

bool HostPort::IsLoopback() const {
  in6_addr address{};
  if (inet_pton(AF_INET6, (IsIpv6() ? host : "::ffff:" + host).c_str(), &address) != 1) {
    return absl::AsciiStrToLower(host) == "localhost";
  }
  return IN6_IS_ADDR_LOOPBACK(&address) || (IN6_IS_ADDR_V4MAPPED(&address) && address.s6_addr[12] == IN_LOOPBACKNET);
}

std::string HostPort::ToString() const {
  return IsIpv6() ? absl::StrCat("[", host, "]:", port) : absl::StrCat(host, ":", port);
}

absl::StatusOr<HostPort> ParseHostPort(const std::string& text) {
  const size_t colon = text.rfind(':');
  HostPort server{.host = text.substr(0, colon)};
  const bool bracketed = server.host.starts_with('[') && server.host.ends_with(']');
  if (bracketed) server.host = server.host.substr(1, server.host.size() - 2);
  const auto in_name = [](char c) { return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_'; };
  const bool host_is_sound =
      bracketed ? server.IsNumeric() : !server.host.empty() && std::ranges::all_of(server.host, in_name);
  int port = 0;
  if (!host_is_sound || colon == std::string::npos || !absl::SimpleAtoi(text.substr(colon + 1), &port) || port < 1 ||
      port > 65535) {
    return absl::InvalidArgumentError(absl::StrCat("server \"", absl::CHexEscape(text), "\" is not HOST:PORT"));
  }
  server.port = std::to_string(port);
  return server;
}

absl::StatusOr<std::vector<HostPort>> Resolve(const std::vector<HostPort>& servers) {
  std::vector<HostPort> addresses;
  std::string failure;
  for (const HostPort& server : servers) {
    const addrinfo hints{.ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (const int error = getaddrinfo(server.host.c_str(), nullptr, &hints, &found); error != 0) {
      failure = absl::StrCat("cannot resolve ", server.host, ": ", gai_strerror(error));
      continue;
    }
    for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
      char host[NI_MAXHOST];
      if (getnameinfo(entry->ai_addr, entry->ai_addrlen, host, sizeof host, nullptr, 0, NI_NUMERICHOST) != 0) continue;
      HostPort address{host, server.port};
      if (std::ranges::find(addresses, address) == addresses.end()) addresses.push_back(std::move(address));
    }
    freeaddrinfo(found);
  }
  if (addresses.empty()) return absl::UnavailableError(failure);
  return addresses;
}

absl::StatusOr<std::string> GrpcTarget(const std::vector<HostPort>& servers) {
  if (servers.size() == 1 && !servers[0].IsNumeric()) return "dns:///" + servers[0].ToString();
  RXHASH_ASSIGN_OR_RETURN(std::vector<HostPort> addresses, Resolve(servers));

  // A target has one address family, so in a mixed list IPv4 addresses take their IPv6 form.
  const bool ipv6 = std::ranges::any_of(addresses, &HostPort::IsIpv6);
  std::vector<std::string> texts;
  for (HostPort& address : addresses) {
    if (ipv6 && !address.IsIpv6()) address.host.insert(0, "::ffff:");
    texts.push_back(address.ToString());
  }
  return absl::StrCat(ipv6 ? "ipv6:" : "ipv4:", absl::StrJoin(texts, ","));
}

}  // namespace rxhash::client
