// The two HTTP ports. listener.h reads a request whole and gives it to a handler. On the API's port that is api.cc,
// which finds the route, admits the caller and gives the route an HttpCall (call.h). The routes are those of three
// protocols: the proto's methods as JSON (json_routes.cc), monerod's calc_pow (calc_pow.h) and randomx-service's API
// (seeded_routes.cc). On the metrics port the handler is monitoring.cc, which takes no token and starts no work.
#pragma once

#include "server/http/call.h"

namespace rxhash::server {

struct HttpRoute {
  std::string path;
  std::string verb;
  Method method;
  ErrorResponse describe;
  // For a caller that has been admitted. It gives the work to cancel if the caller hangs up.
  std::function<scheduler::Handle(const HttpRequest&, const HttpCallPtr&)> serve;
  // Most callers have a connection for each request in flight, so it is their address that counts as a client.
  bool client_is_address = true;
};

std::vector<HttpRoute> JsonRoutes();
std::vector<HttpRoute> SeededRoutes(const randomx::Algorithm& algorithm);

// `context` must outlive the work of these.
HttpListener::Handler NewApiHandler(Context& context);
HttpListener::Handler NewMonitoringHandler(Context& context);

}  // namespace rxhash::server
