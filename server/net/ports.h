// The server's sockets, whatever protocol they speak. A Port (port.h) listens, and limits its connections. A Connection
// (connection.h) counts the bytes that one client makes the server hold. Ports (here) divides the process's descriptors
// between the ports, and cuts connections when their bytes pass one budget. The libraries that speak the protocols own
// the sockets: acceptor.h hands them over, and event_loop.h runs libevent for those that use it.
#pragma once

#include "server/net/port.h"

namespace rxhash::server {

struct PortsSnapshot {
  std::vector<PortSnapshot> ports;
  BytesByStage bytes{};
  size_t byte_limit = 0;
};

// Thread-safe once every port is open.
class Ports {
 public:
  Ports(size_t connection_limit, size_t byte_limit) : connection_limit_(connection_limit), byte_limit_(byte_limit) {}

  // Binds a port, and divides the descriptors anew among all. The port lives as long as this.
  absl::Status Open(std::string name, const Endpoint& endpoint);

  // Null if there is none.
  Port* Named(std::string_view name) const;

  const std::vector<std::unique_ptr<Port>>& all() const { return ports_; }

  // Counts the bytes in flight, and cuts connections until they fit the budget. Gives how soon to call it again. For
  // one thread only.
  Duration Enforce();

  // Whether half of the budget is in use. Whoever can wait before it takes a further request should.
  bool crowded() const { return crowded_; }

  PortsSnapshot GetSnapshot() const;

 private:
  const size_t connection_limit_;  // For each port.
  const size_t byte_limit_;
  std::vector<std::unique_ptr<Port>> ports_;
  std::array<std::atomic<size_t>, kStages.size()> bytes_{};
  std::atomic<bool> crowded_ = false;
};

}  // namespace rxhash::server
