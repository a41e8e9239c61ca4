// All of the server's ports, and what they share: the process's descriptors and the budget for bytes in flight.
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
  absl::StatusOr<Port*> Open(std::string name, const Endpoint& endpoint);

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
