#include "server/config/endpoint.h"

#include <netdb.h>
#include <sys/un.h>

#include <array>
#include <memory>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "engine/text/text.h"

namespace rxhash::server {

absl::StatusOr<Endpoint> Endpoint::Resolve(std::string_view text) {
  if (absl::string_view path = ToAbsl(text); absl::ConsumePrefix(&path, "unix:")) {
    if (absl::StartsWith(path, "///")) path.remove_prefix(2);  // As gRPC writes an absolute path.
    if (!path.empty() && path.size() < sizeof sockaddr_un().sun_path) return Endpoint{.path = std::string(path)};
    return absl::InvalidArgumentError("a socket's path must have 1 to 107 bytes");
  }
  const size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  if (colon == std::string_view::npos || host.empty() || (!bracketed && host.find(':') != std::string_view::npos)) {
    return absl::InvalidArgumentError(
        "expected HOST:PORT, such as 127.0.0.1:39094, 0.0.0.0:39094 or [::1]:39094, or unix:PATH");
  }
  uint32_t port = 0;
  if (!absl::SimpleAtoi(ToAbsl(text.substr(colon + 1)), &port) || port > UINT16_MAX) {
    return absl::InvalidArgumentError("the port must be a number from 0 to 65535");
  }

  const addrinfo hints{.ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(std::string(host).c_str(), nullptr, &hints, &found); error != 0) {
    return absl::InvalidArgumentError(absl::StrCat("cannot resolve the host: ", gai_strerror(error)));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  const addrinfo* chosen = found;
  while (chosen != nullptr && chosen->ai_family != AF_INET) chosen = chosen->ai_next;
  if (chosen == nullptr) chosen = found;
  std::array<char, NI_MAXHOST> numeric{};
  getnameinfo(chosen->ai_addr, chosen->ai_addrlen, numeric.data(), numeric.size(), nullptr, 0, NI_NUMERICHOST);
  return Endpoint{numeric.data(), static_cast<uint16_t>(port)};
}

bool Endpoint::IsLoopback() const {
  return !path.empty() || host.starts_with("127.") || host == "::1" || host.starts_with("::ffff:127.");
}

std::string Endpoint::ToString() const {
  if (!path.empty()) return "unix:" + path;
  return host.find(':') == std::string::npos ? absl::StrCat(host, ":", port) : absl::StrCat("[", host, "]:", port);
}

}  // namespace rxhash::server
