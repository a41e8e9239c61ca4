// The port of MoneroOcean's verifier protocol: each connection sends one line, gets one line, and is closed. The
// listener (here) keeps a session for each connection, and line.h reads the one and writes the other. This is the
// smallest protocol, and the one to copy for a new one.
#pragma once

#include "server/api/context.h"

namespace rxhash::server {

class PoolListener {
 public:
  // `context` and `port` must outlive the listener.
  static absl::StatusOr<std::unique_ptr<PoolListener>> Start(Context& context, Port& port);

  // Sends the replies already given, cancels the other requests, and closes every connection.
  virtual ~PoolListener() = default;
};

}  // namespace rxhash::server
