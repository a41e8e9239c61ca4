// The metrics port.
#include "absl/strings/str_cat.h"
#include "server/http/routes.h"

namespace rxhash::server {
namespace {

HttpResponse ProbeAnswer(const absl::Status& status, const char* good) {
  return status.ok() ? HttpResponse{200, good} : HttpResponse{503, absl::StrCat(status.message(), "\n")};
}

HttpResponse Monitor(const Context& context, const HttpRequest& request) {
  if (request.method != "GET") return {.status = 405, .body = "use GET\n", .headers = {{"Allow", "GET, HEAD"}}};
  if (request.path == "/metrics") return {200, context.Scrape(), "text/plain; version=0.0.4; charset=utf-8"};
  if (request.path == "/readyz") return ProbeAnswer(context.Readiness(), "ready\n");
  if (request.path == "/healthz") return ProbeAnswer(context.Liveness(), "alive\n");
  return {404, "this port has /metrics, /readyz and /healthz\n"};
}

}  // namespace

HttpListener::Handler NewMonitoringHandler(Context& context) {
  return [&context](const HttpRequest& request, const HttpListener::Reply& reply) {
    HttpResponse response = Monitor(context, request);
    response.admitted = true;  // This port asks for no token.
    reply(std::move(response));
    return scheduler::Handle();
  };
}

}  // namespace rxhash::server
