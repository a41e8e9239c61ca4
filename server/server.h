// A whole server: the engine and the ports in front of it.
#pragma once

#include "server/api/context.h"
#include "server/config/tls.h"
#include "server/devices.h"
#include "server/http/listener.h"
#include "server/pool/listener.h"
#include "server/telemetry/events.h"
#include "server/watchdog.h"

namespace rxhash::server {

// Thread-safe. The program must ignore SIGPIPE.
class Server {
 public:
  // Returns once every port is bound, while the devices are still being checked. Calls are accepted from then on.
  static absl::StatusOr<std::unique_ptr<Server>> Start(Options options, Devices devices);

  // Cancels whatever is still open.
  ~Server() = default;

  const std::vector<std::unique_ptr<Port>>& ports() const { return context_.ports.all(); }

  // With the ports that were bound. The optional ones are null if they are off.
  const Endpoint& grpc_endpoint() const { return context_.rpc_port->endpoint(); }
  const Endpoint* metrics_endpoint() const { return EndpointNamed("metrics"); }
  const Endpoint* http_endpoint() const { return EndpointNamed("http"); }
  const Endpoint* pool_endpoint() const { return EndpointNamed("pool"); }

  const Watchdog& watchdog() const { return *watchdog_; }

  // Blocks until the devices are checked and the warm keys built. Fails with the cause if that fails, or after Drain.
  absl::Status WaitUntilReady();

  // On failure the earlier tokens stay.
  absl::Status ReloadTokens() { return context_.tokens.Load(); }

  // Reads the certificate, its key and the clients' authorities again, for new connections. False if they are as they
  // were. On failure the earlier ones stay. For one thread only.
  absl::StatusOr<bool> ReloadTls();

  // Reports not ready, refuses new work after the drain delay, and blocks until what was accepted is answered. False
  // if the drain timeout cut some of it short with UNAVAILABLE.
  bool Drain();

 private:
  explicit Server(Options options) : context_(std::move(options)) {}
  absl::Status StartEngine(Devices devices);
  absl::Status OpenPorts();
  absl::Status Listen();
  Port* PortNamed(std::string_view name) const;
  const Endpoint* EndpointNamed(std::string_view name) const;

  Context context_;
  std::optional<Tls> tls_;

  // Each uses those above it, and is destroyed before them.
  std::unique_ptr<Metrics> metrics_;
  std::unique_ptr<EngineEvents> events_;
  std::unique_ptr<scheduler::Engine> engine_;
  std::unique_ptr<HttpListener> monitoring_;
  std::unique_ptr<HttpListener> http_;
  std::unique_ptr<PoolListener> pool_;
  std::unique_ptr<RpcListener> rpc_;
  std::optional<Watchdog> watchdog_;
};

}  // namespace rxhash::server
