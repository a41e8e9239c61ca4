// What the two HTTP ports answer.
#pragma once

#include "server/http/call.h"

namespace rxhash::server {

struct HttpRoute {
  std::string path;
  std::string verb;
  Method method;
  ErrorResponse describe;
  // For a caller that has been admitted.
  std::function<HttpListener::Abandon(const HttpRequest&, const HttpCallPtr&)> serve;
};

// Here and below, `context` must outlive the work of what is returned.
std::vector<HttpRoute> JsonRoutes(Context& context);    // /v1/hash, /v1/verify and /json_rpc.
std::vector<HttpRoute> SeededRoutes(Context& context);  // randomx-service's /info, /seed, /hash and /batch.

// The HTTP API: those routes, and /v1/openapi.yaml.
HttpListener::Handler NewApiHandler(Context& context);

// /metrics, /readyz and /healthz.
HttpListener::Handler NewMonitoringHandler(Context& context);

}  // namespace rxhash::server
