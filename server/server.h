// A whole server: the request core of engine/service, and the ports in front of it. main.cc reads the settings,
// supervisor.h runs a Server until a signal or a fault ends it, and watchdog.h notices such faults. Each folder uses
// only those above it in this list, and the last three know nothing of one another:
//
//   base/       the log, and the process
//   config/     settings, tokens and certificates
//   net/        ports and connections, and their limits
//   telemetry/  metrics and problems
//   api/        a call of any protocol, and the proto's methods
//   json/       requests in JSON
//   status/     the status page
//   grpc/, http/, pool/   one port's protocols each
//
// A share that comes by gRPC is read in grpc/service.cc, admitted in api/call.cc, and turned into an item in
// api/methods.cc. engine/service/service.h takes it from there.
//
// A new protocol is a folder beside pool/, with a row in the table of docs/internals/architecture.md. It also needs:
//   - a setting for its address, which CheckAccess and ExposedApi in config/options.cc must know, so that it cannot
//     be opened to a network by accident;
//   - a Method in telemetry/metrics.h, its right in RightFor, and a place in status/totals.cc;
//   - a few lines of Server::Listen.
#pragma once

#include "server/api/context.h"
#include "server/config/tls.h"
#include "server/http/listener.h"
#include "server/pool/listener.h"
#include "server/watchdog.h"

namespace rxhash::server {

// Thread-safe. The program must ignore SIGPIPE.
class Server {
 public:
  // Returns once every port is bound, while the devices are still being checked. Calls are accepted from then on.
  static absl::StatusOr<std::unique_ptr<Server>> Start(Options options, service::Devices devices);

  // Cancels whatever is still open.
  ~Server() = default;

  const Ports& ports() const { return context_.ports; }
  const Watchdog& watchdog() const { return *watchdog_; }

  // Blocks until the devices are checked and the warm keys built. Fails with the cause if that fails, or after Drain.
  absl::Status WaitUntilReady();

  // On failure the earlier tokens stay.
  absl::Status ReloadTokens();

  // Reads the certificate, its key and the clients' authorities again, for new connections. False if they are as they
  // were. On failure the earlier ones stay. For one thread only.
  absl::StatusOr<bool> ReloadTls();

  // Reports not ready, refuses new work after the drain delay, and blocks until what was accepted is answered. False
  // if the drain timeout cut some of it short with UNAVAILABLE.
  bool Drain();

 private:
  explicit Server(Options options) : context_(std::move(options)) {}
  absl::Status Listen();
  absl::StatusOr<bool> ReplaceTls();

  // Each uses those above it, and is destroyed before them.
  Context context_;
  std::optional<Tls> tls_;
  std::unique_ptr<HttpListener> monitoring_;
  std::unique_ptr<HttpListener> http_;
  std::unique_ptr<PoolListener> pool_;
  std::unique_ptr<RpcListener> rpc_;
  std::optional<Watchdog> watchdog_;
};

}  // namespace rxhash::server
