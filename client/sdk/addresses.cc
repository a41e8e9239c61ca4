#include "client/sdk/addresses.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <sys/un.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "engine/system/status.h"

namespace rxhash::client {

bool Address::IsNumeric() const {
  in6_addr ignored{};
  return inet_pton(IsIpv6() ? AF_INET6 : AF_INET, host.c_str(), &ignored) == 1;
}

bool Address::IsLocal() const {
  if (!path.empty()) return true;
  in6_addr address{};
  if (inet_pton(AF_INET6, (IsIpv6() ? host : "::ffff:" + host).c_str(), &address) != 1) {
    return absl::AsciiStrToLower(host) == "localhost";
  }
  return IN6_IS_ADDR_LOOPBACK(&address) || (IN6_IS_ADDR_V4MAPPED(&address) && address.s6_addr[12] == IN_LOOPBACKNET);
}

std::string Address::ToString() const {
  if (!path.empty()) return "unix:" + path;
  return IsIpv6() ? absl::StrCat("[", host, "]:", port) : absl::StrCat(host, ":", port);
}

absl::StatusOr<Address> ParseHostPort(const std::string& text) {
  const size_t colon = text.rfind(':');
  Address server{.host = text.substr(0, colon)};
  const bool bracketed = server.host.starts_with('[') && server.host.ends_with(']');
  if (bracketed) server.host = server.host.substr(1, server.host.size() - 2);
  const auto in_name = [](char c) { return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_'; };
  const bool host_is_sound =
      bracketed ? server.IsNumeric() : !server.host.empty() && std::ranges::all_of(server.host, in_name);
  int port = 0;
  if (!host_is_sound || colon == std::string::npos || !absl::SimpleAtoi(text.substr(colon + 1), &port) || port < 1 ||
      port > 65535) {
    return absl::InvalidArgumentError(
        absl::StrCat("server \"", absl::CHexEscape(text), "\" is not HOST:PORT or unix:PATH"));
  }
  server.port = std::to_string(port);
  return server;
}

absl::StatusOr<Address> ParseServer(std::string_view text) {
  absl::string_view rest = absl::StripAsciiWhitespace({text.data(), text.size()});
  if (!absl::ConsumePrefix(&rest, "unix:")) return ParseHostPort(std::string(rest));
  while (absl::StartsWith(rest, "//")) rest.remove_prefix(1);  // gRPC writes unix:///PATH.
  if (rest.empty() || rest.size() >= sizeof(sockaddr_un::sun_path) || rest.find_first_of({",\0", 2}) != rest.npos) {
    return absl::InvalidArgumentError(
        absl::StrCat("server \"unix:", absl::CHexEscape(rest), "\" needs a path of 1 to 107 bytes, without a comma"));
  }
  return Address{.path = std::string(rest)};
}

absl::StatusOr<std::vector<Address>> Resolve(const std::vector<Address>& servers) {
  std::vector<Address> addresses;
  std::string failure;
  const auto add = [&addresses](const Address& address) {
    if (std::ranges::count(addresses, address) == 0) addresses.push_back(address);
  };
  for (const Address& server : servers) {
    if (!server.path.empty()) {
      add(server);
      continue;
    }
    const addrinfo hints{.ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (const int error = getaddrinfo(server.host.c_str(), nullptr, &hints, &found); error != 0) {
      failure = absl::StrCat("cannot resolve ", server.host, ": ", gai_strerror(error));
      continue;
    }
    for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
      char host[NI_MAXHOST];
      if (getnameinfo(entry->ai_addr, entry->ai_addrlen, host, sizeof host, nullptr, 0, NI_NUMERICHOST) != 0) continue;
      add({host, server.port});
    }
    freeaddrinfo(found);
  }
  if (addresses.empty()) return absl::UnavailableError(failure);
  return addresses;
}

absl::StatusOr<std::string> GrpcTarget(const std::vector<Address>& servers) {
  std::vector<std::string> paths;
  for (const Address& server : servers) {
    // A target is a URI, in which these three have a meaning.
    if (!server.path.empty())
      paths.push_back(absl::StrReplaceAll(server.path, {{"%", "%25"}, {"?", "%3F"}, {"#", "%23"}}));
  }
  if (paths.size() == servers.size()) return "unix:" + absl::StrJoin(paths, ",");
  if (!paths.empty()) return absl::InvalidArgumentError("one list of servers cannot have both unix:PATH and HOST:PORT");
  if (servers.size() == 1 && !servers[0].IsNumeric()) return "dns:///" + servers[0].ToString();
  RXHASH_ASSIGN_OR_RETURN(std::vector<Address> addresses, Resolve(servers));

  // A target has one address family, so in a mixed list IPv4 addresses take their IPv6 form.
  const bool ipv6 = std::ranges::any_of(addresses, &Address::IsIpv6);
  std::vector<std::string> texts;
  for (Address& address : addresses) {
    if (ipv6 && !address.IsIpv6()) address.host.insert(0, "::ffff:");
    texts.push_back(address.ToString());
  }
  return absl::StrCat(ipv6 ? "ipv6:" : "ipv4:", absl::StrJoin(texts, ","));
}

}  // namespace rxhash::client
