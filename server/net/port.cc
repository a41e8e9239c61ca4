#include "server/net/port.h"

#include <poll.h>

#include "engine/system/status.h"
#include "server/base/log.h"

namespace rxhash::server {

const char* Name(CutReason reason) {
  return reason == CutReason::kConnectionLimit ? "connection_limit" : "memory_limit";
}

absl::StatusOr<std::unique_ptr<Port>> Port::Bind(std::string name, const Endpoint& endpoint) {
  std::unique_ptr<Port> port(new Port(std::move(name)));
  RXHASH_RETURN_IF_ERROR(port->socket_.Open(endpoint));
  return port;
}

bool Port::MayAccept() {
  const MutexLock lock(mutex_);
  if (by_socket_.size() + closing_.size() < limit_ + kSpareDescriptors) return true;
  std::erase_if(closing_, [](const auto& connection) { return !connection->IsOpen(); });
  return by_socket_.size() + closing_.size() < limit_ + kSpareDescriptors;
}

std::shared_ptr<Connection> Port::Add(int socket) {
  has_accepted_ = true;
  auto added = std::make_shared<Connection>(socket, socket_.PeerOf(socket));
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
    if (connection->busy() || (all_unix_->busy() && connection->IsOpen())) continue;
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

std::shared_ptr<Connection> Port::Find(int socket) const {
  const MutexLock lock(mutex_);
  const auto found = by_socket_.find(socket);
  return found != by_socket_.end() ? found->second : std::make_shared<Connection>();
}

std::shared_ptr<Connection> Port::Find(std::string_view peer) const {
  if (!endpoint().path.empty()) return all_unix_;
  const std::string name = PeerName(peer);
  const MutexLock lock(mutex_);
  const auto found = by_peer_.find(name);
  return found != by_peer_.end() ? found->second : std::make_shared<Connection>();
}

void Port::Cut(const std::shared_ptr<Connection>& connection, CutReason reason) {
  if (connection == all_unix_) {
    for (const auto& each : Measure()) {
      if (each != all_unix_) Cut(each, reason);
    }
    return;
  }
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
  if (all_unix_->has_progressed()) connections.push_back(all_unix_);
  return connections;
}

bool Port::IsStuck() {
  pollfd waiting{.fd = socket(), .events = POLLIN};
  return !has_accepted_.exchange(false) && poll(&waiting, 1, 0) > 0;
}

PortSnapshot Port::GetSnapshot() const {
  const MutexLock lock(mutex_);
  return {name_, by_socket_.size(), limit_, cut_counts_};
}

}  // namespace rxhash::server
