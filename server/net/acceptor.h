// A thread that accepts a port's connections, for a library that can be handed sockets.
#pragma once

#include <functional>
#include <thread>

#include "server/net/port.h"

namespace rxhash::server {

// After a failure, such as running out of descriptors, a listener waits this long and tries again.
inline constexpr auto kAcceptPause = std::chrono::milliseconds(100);
void LogAcceptFailure(const Port& port);  // With errno as the cause.

class Acceptor {
 public:
  // `serve` owns the connection's socket, which does not block. `port` must outlive this.
  Acceptor(Port& port, std::function<void(const std::shared_ptr<Connection>&)> serve);

  // The port refuses connections from here on.
  ~Acceptor();

 private:
  void Run(const std::stop_token& stop);

  Port& port_;
  const std::function<void(const std::shared_ptr<Connection>&)> serve_;
  std::jthread thread_;
};

}  // namespace rxhash::server
