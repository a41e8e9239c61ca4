// The operating system's side of a port: a socket that listens on TCP or at a path.
#pragma once

#include <sys/types.h>

#include "server/config/endpoint.h"

namespace rxhash::server {

class ListeningSocket {
 public:
  // The socket does not block. 0.0.0.0 takes IPv4 alone. [::] takes both, or IPv4 alone on a machine without IPv6. A
  // path gets the mode 0660. It replaces the socket of a server that has died, and nothing else.
  absl::Status Open(const Endpoint& endpoint);

  ListeningSocket() = default;
  ListeningSocket(const ListeningSocket&) = delete;
  ListeningSocket& operator=(const ListeningSocket&) = delete;

  // Removes its file, unless another server has put its own there since.
  ~ListeningSocket();

  int descriptor() const { return descriptor_; }
  const Endpoint& endpoint() const { return endpoint_; }  // With the port that was bound.

  // Who is at the other end of a connection that it accepted: "ADDRESS:PORT", or "process PID:DESCRIPTOR".
  std::string PeerOf(int connection) const;

 private:
  // Each gives the cause of a failure, or null.
  const char* ListenOnTcp(const std::string& host);
  const char* ListenAtPath();

  Endpoint endpoint_;
  int descriptor_ = -1;
  ino_t file_ = 0;
};

}  // namespace rxhash::server
