#include "server/net/listening_socket.h"

#include <fcntl.h>
#include <linux/tcp.h>
#include <netdb.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "server/net/connection.h"

namespace rxhash::server {
namespace {

constexpr int kSocketType = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;

// `ask` is getsockname or getpeername.
Endpoint EndOf(int socket, decltype(&getsockname) ask) {
  sockaddr_in6 storage{};  // The port lies at the same offset for IPv4.
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  std::array<char, NI_MAXHOST> host{};
  if (ask(socket, address, &size) == 0) {
    getnameinfo(address, size, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  }
  return {host.data(), ntohs(storage.sin6_port)};
}

// Null if the path is free now, or else why it is not.
const char* RemoveStaleSocket(const sockaddr_un& address) {
  struct stat file{};
  if (lstat(address.sun_path, &file) != 0) return nullptr;
  if (!S_ISSOCK(file.st_mode)) return "a file that is no socket is there";
  const int probe = socket(AF_UNIX, kSocketType, 0);
  const int answer = connect(probe, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ? 0 : errno;
  close(probe);
  if (answer == 0 || answer == EAGAIN) return "another server is listening there";
  if (answer != ECONNREFUSED) return std::strerror(answer);
  return unlink(address.sun_path) == 0 ? nullptr : std::strerror(errno);
}

}  // namespace

absl::Status ListeningSocket::Open(const Endpoint& endpoint) {
  endpoint_ = endpoint;
  const char* cause = endpoint.path.empty() ? ListenOnTcp(endpoint.host) : ListenAtPath();
  if (cause == nullptr) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("cannot listen on ", endpoint.ToString(), ": ", cause));
}

const char* ListeningSocket::ListenOnTcp(const std::string& host) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error = getaddrinfo(host.c_str(), std::to_string(endpoint_.port).c_str(), &hints, &found);
  if (error != 0) return gai_strerror(error);
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> address(found, freeaddrinfo);
  descriptor_ = socket(address->ai_family, kSocketType, 0);
  if (descriptor_ < 0) return errno == EAFNOSUPPORT && host == "::" ? ListenOnTcp("0.0.0.0") : std::strerror(errno);
  const int on = 1, off = 0;
  setsockopt(descriptor_, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  setsockopt(descriptor_, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  // Connections inherit these two.
  setsockopt(descriptor_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  setsockopt(descriptor_, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
  if (bind(descriptor_, address->ai_addr, address->ai_addrlen) != 0 || listen(descriptor_, SOMAXCONN) != 0) {
    return std::strerror(errno);
  }
  endpoint_.port = EndOf(descriptor_, getsockname).port;
  return nullptr;
}

const char* ListeningSocket::ListenAtPath() {
  sockaddr_un address{.sun_family = AF_UNIX};
  endpoint_.path.copy(address.sun_path, sizeof address.sun_path - 1);

  // Two servers that start together take turns, or each could take the other's new socket for a stale one.
  const int folder = open((std::filesystem::path(endpoint_.path).parent_path() / ".").c_str(), O_RDONLY | O_CLOEXEC);
  if (folder < 0) return std::strerror(errno);
  const absl::Cleanup unlock = [folder] { close(folder); };
  for (int tries = 0; flock(folder, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; ++tries) {
    if (tries == 500) return "another program keeps its folder locked";
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }

  if (const char* obstacle = RemoveStaleSocket(address)) return obstacle;
  descriptor_ = socket(AF_UNIX, kSocketType, 0);
  struct stat file{};
  // Nobody can connect before listen, and so nobody before the mode is set.
  if (descriptor_ < 0 || bind(descriptor_, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      lstat(address.sun_path, &file) != 0 || chmod(address.sun_path, 0660) != 0 ||
      listen(descriptor_, SOMAXCONN) != 0) {
    return std::strerror(errno);
  }
  file_ = file.st_ino;
  return nullptr;
}

ListeningSocket::~ListeningSocket() {
  struct stat file{};
  if (file_ != 0 && lstat(endpoint_.path.c_str(), &file) == 0 && file.st_ino == file_) unlink(endpoint_.path.c_str());
  if (descriptor_ >= 0) close(descriptor_);
}

std::string ListeningSocket::PeerOf(int connection) const {
  if (endpoint_.path.empty()) return PeerName(EndOf(connection, getpeername).ToString());
  ucred peer{};
  socklen_t size = sizeof peer;
  getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return absl::StrCat("process ", peer.pid, ":", connection);
}

}  // namespace rxhash::server
