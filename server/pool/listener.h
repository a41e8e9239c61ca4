// The port of MoneroOcean's verifier protocol: each connection sends one line, gets one line, and is closed.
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
