// The gRPC port: the API, health and reflection. The listener (here) hands gRPC each connection that the port accepts.
// service.cc starts a handler for each call, and verify_stream.cc has the one for VerifyStream. Every handler has an
// RpcCall (call.h), which admits the caller and turns bytes into messages and back, and gives those to server/api.
#pragma once

#include "server/api/context.h"
#include "server/config/tls.h"

namespace rxhash::server {

// Thread-safe.
class RpcListener {
 public:
  // `context` and `port` must outlive the listener.
  static absl::StatusOr<std::unique_ptr<RpcListener>> Start(Context& context, Port& port,
                                                            const std::optional<Tls>& tls);

  // Cancels the calls that are still open, and waits for their handlers to end.
  virtual ~RpcListener() = default;

  // For the connections that come from now on. Those that are open go on as they are.
  virtual absl::Status UseTls(const Tls& tls) = 0;

  virtual void SetHealth(bool ready, bool alive) = 0;

  // Starts a call to the server's own health service, unless the last one is still open. Call it this often: where
  // gRPC's callback threads have had nothing to do for a second they all sleep for 100 ms, which a lone share would
  // have to wait out. For one thread only, as is the next.
  static constexpr auto kNudgeInterval = std::chrono::milliseconds(400);
  virtual void Nudge() = 0;

  // Whether the last of those calls has ended. Start makes the first.
  virtual bool HasAnswered() const = 0;
};

}  // namespace rxhash::server
