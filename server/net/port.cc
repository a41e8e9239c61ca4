#include "server/net/port.h"

#include <linux/tcp.h>
#include <netdb.h>
#include <poll.h>
#include <unistd.h>

#include <cstring>

#include "absl/strings/str_cat.h"
#include "server/base/log.h"

namespace rxhash::server {
namespace {

// -1 and errno on failure.
int ListenOn(const Endpoint& endpoint) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  errno = EADDRNOTAVAIL;
  if (getaddrinfo(endpoint.host.c_str(), std::to_string(endpoint.port).c_str(), &hints, &found) != 0) return -1;
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> address(found, freeaddrinfo);
  const int listener = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (listener < 0) return errno == EAFNOSUPPORT && endpoint.host == "::" ? ListenOn({"0.0.0.0", endpoint.port}) : -1;
  const int on = 1, off = 0;
  setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  setsockopt(listener, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  // Connections inherit these two.
  setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  setsockopt(listener, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
  if (bind(listener, address->ai_addr, address->ai_addrlen) == 0 && listen(listener, SOMAXCONN) == 0) return listener;
  const int cause = errno;
  close(listener);
  errno = cause;
  return -1;
}

// `ask` is getsockname or getpeername.
Endpoint EndOf(int socket, decltype(&getsockname) ask) {
  sockaddr_in6 storage{};  // The port lies at the same offset for IPv4.
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  std::array<char, NI_MAXHOST> host{};
  if (ask(socket, address, &size) == 0)
    getnameinfo(address, size, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  return {host.data(), ntohs(storage.sin6_port)};
}

}  // namespace

const char* Name(CutReason reason) {
  return reason == CutReason::kConnectionLimit ? "connection_limit" : "memory_limit";
}

absl::StatusOr<std::unique_ptr<Port>> Port::Bind(std::string name, const Endpoint& endpoint) {
  const int socket = ListenOn(endpoint);
  if (socket < 0) {
    const char* cause = std::strerror(errno);
    return absl::UnavailableError(absl::StrCat("cannot listen on ", endpoint.ToString(), ": ", cause));
  }
  return std::unique_ptr<Port>(new Port(std::move(name), {endpoint.host, EndOf(socket, getsockname).port}, socket));
}

Port::~Port() { close(socket_); }

bool Port::MayAccept() {
  const MutexLock lock(mutex_);
  if (by_socket_.size() + closing_.size() < limit_ + kSpareDescriptors) return true;
  std::erase_if(closing_, [](const auto& connection) { return !connection->IsOpen(); });
  return by_socket_.size() + closing_.size() < limit_ + kSpareDescriptors;
}

std::shared_ptr<Connection> Port::Add(int socket) {
  has_accepted_ = true;
  auto added = std::make_shared<Connection>(socket, PeerName(EndOf(socket, getpeername).ToString()));
  std::shared_ptr<Connection> surplus;
  {
    const MutexLock lock(mutex_);
    if (const auto earlier = by_socket_.find(socket); earlier != by_socket_.end())
      Forget(std::shared_ptr(earlier->second));
    while (by_socket_.size() >= limit_ && surplus == nullptr) {
      surplus = LeastNeeded();
      if (surplus == nullptr) {
        surplus = added;
      } else if (!surplus->IsOpen()) {
        Forget(std::exchange(surplus, nullptr));
      }
    }
    by_socket_[socket] = by_peer_[added->peer()] = added;
  }
  if (surplus != nullptr) Cut(surplus, CutReason::kConnectionLimit);
  return added;
}

// The connection that has gone longest without progress, among those that wait for no answer. Strangers, which have
// never made a request, go first while they are more than a quarter of all, and otherwise last. So a flood of them
// pushes out only itself, and yet a new client has time to make its first request.
std::shared_ptr<Connection> Port::LeastNeeded() const {
  std::shared_ptr<Connection> stranger, known;
  size_t stranger_count = 0;
  for (const auto& [socket, connection] : by_socket_) {
    if (connection->busy()) continue;
    std::shared_ptr<Connection>& oldest = connection->has_progressed() ? known : stranger;
    if (&oldest == &stranger) ++stranger_count;
    if (oldest == nullptr || connection->last_progress() < oldest->last_progress()) oldest = connection;
  }
  return known == nullptr || stranger_count > limit_ / 4 ? stranger : known;
}

// False if it was forgotten already.
bool Port::Forget(const std::shared_ptr<Connection>& connection) {
  const auto erase = [&](auto& map, const auto& key) {
    const auto found = map.find(key);
    if (found == map.end() || found->second != connection) return false;
    map.erase(found);
    return true;
  };
  erase(by_peer_, connection->peer());
  return erase(by_socket_, connection->socket());
}

std::shared_ptr<Connection> Port::Find(std::string_view peer) const {
  const std::string name = PeerName(peer);
  const MutexLock lock(mutex_);
  const auto found = by_peer_.find(name);
  return found != by_peer_.end() ? found->second : std::make_shared<Connection>();
}

void Port::Cut(const std::shared_ptr<Connection>& connection, CutReason reason) {
  {
    const MutexLock lock(mutex_);
    if (!Forget(connection)) return;
    closing_.push_back(connection);
    ++cut_counts_[static_cast<size_t>(reason)];
  }
  connection->Cut();
  LogSometimes(LogLevel::kWarning, "connection cut",
               {{"reason", Name(reason)}, {"port", name_}, {"peer", connection->peer()}});
}

std::vector<std::shared_ptr<Connection>> Port::Measure() {
  std::vector<std::shared_ptr<Connection>> connections;
  {
    const MutexLock lock(mutex_);
    std::erase_if(closing_, [](const auto& connection) { return !connection->IsOpen(); });
    for (const auto& [socket, connection] : by_socket_) connections.push_back(connection);
  }
  std::erase_if(connections, [this](const auto& connection) {
    if (connection->Measure()) return false;
    const MutexLock lock(mutex_);
    Forget(connection);
    return true;
  });
  return connections;
}

bool Port::IsStuck() {
  pollfd waiting{.fd = socket_, .events = POLLIN};
  return !has_accepted_.exchange(false) && poll(&waiting, 1, 0) > 0;
}

PortSnapshot Port::GetSnapshot() const {
  const MutexLock lock(mutex_);
  return {name_, by_socket_.size(), limit_, cut_counts_};
}

}  // namespace rxhash::server
