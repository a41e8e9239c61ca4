// The metrics port.
#include "absl/strings/str_cat.h"
#include "server/http/routes.h"
#include "server/status/status.h"

namespace rxhash::server {
namespace {

HttpResponse ProbeAnswer(const absl::Status& status, const char* good) {
  return status.ok() ? HttpResponse{200, good} : HttpResponse{503, absl::StrCat(status.message(), "\n")};
}

HttpResponse StatusAnswer(StatusFile file) {
  return {.body = std::move(file.content),
          .content_type = std::move(file.type),
          .headers = {{"Content-Security-Policy", StatusPage::kSecurityPolicy},
                      {"X-Content-Type-Options", "nosniff"},
                      {"Cache-Control", "no-store"}}};
}

// The address is relative, so that it holds behind a proxy that adds a prefix.
HttpResponse Redirect(const char* address) { return {.status = 302, .headers = {{"Location", address}}}; }

HttpResponse Monitor(const Context& context, const StatusPage& page, const HttpRequest& request) {
  if (request.method != "GET") return {.status = 405, .body = "use GET\n", .headers = {{"Allow", "GET, HEAD"}}};
  if (request.path == "/metrics") return {200, context.Scrape(), "text/plain; version=0.0.4; charset=utf-8"};
  if (request.path == "/readyz") return ProbeAnswer(context.Readiness(), "ready\n");
  if (request.path == "/healthz") return ProbeAnswer(context.Liveness(), "alive\n");
  if (request.path == "/") return Redirect("status");
  if (request.path == "/status/") return Redirect("../status");
  if (std::optional<StatusFile> file = page.Find(request.path)) return StatusAnswer(*std::move(file));
  return {404, "this port has /status, /metrics, /readyz and /healthz\n"};
}

}  // namespace

HttpListener::Handler NewMonitoringHandler(Context& context) {
  const auto page = std::make_shared<StatusPage>(context);
  return [&context, page](const HttpRequest& request, const HttpListener::Reply& reply) {
    HttpResponse response = Monitor(context, *page, request);
    response.admitted = true;  // This port asks for no token.
    reply(std::move(response));
    return scheduler::Handle();
  };
}

}  // namespace rxhash::server
