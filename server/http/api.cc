// What every request to the HTTP API goes through: the page's origin, the route, and the caller's token.
#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "engine/text/text.h"
#include "server/http/calc_pow.h"

namespace rxhash::server {
namespace {

constexpr char kOpenApiPath[] = "/v1/openapi.yaml";
constexpr char kOpenApi[] =
#include "openapi.inc"
    ;

class HttpApi {
 public:
  explicit HttpApi(Context& context) : context_(context), routes_(JsonRoutes()) {
    routes_.push_back(CalcPowRoute());
    if (const auto* algorithm = context.options.http_algorithm) {
      std::ranges::move(SeededRoutes(*algorithm), back_inserter(routes_));
    }
  }

  scheduler::Handle operator()(const HttpRequest& request, HttpListener::Reply reply) const {
    const std::string id = RequestId(ToStd(request.Header("X-Request-Id").value_or("")));
    if (!id.empty()) reply = WithHeaders({{"X-Request-Id", id}}, std::move(reply));
    const absl::string_view origin = request.Header("Origin").value_or("");
    const bool is_foreign = !origin.empty() && !Allows(origin);
    if (!origin.empty() && !is_foreign) {
      reply = WithHeaders({{"Access-Control-Allow-Origin", std::string(origin)},
                           {"Access-Control-Expose-Headers", "X-Request-Id"},
                           {"Vary", "Origin"}},
                          std::move(reply));
      if (request.method == "OPTIONS") return Answer(reply, Preflight());
    }
    if (request.path == kOpenApiPath) {
      return Answer(reply, request.method == "GET" ? HttpResponse{200, kOpenApi, "application/yaml"} : Use("GET"));
    }
    const auto route = std::ranges::find(routes_, request.path, &HttpRoute::path);
    if (route == routes_.end()) return Answer(reply, NotFound());
    if (request.method != route->verb) return Answer(reply, Use(route->verb));
    // A browser cannot be left to refuse the page itself: it sends some requests without asking, and all of them if the
    // page's own name has been made to resolve to this server.
    if (is_foreign) {
      return Answer(reply,
                    {403, absl::StrCat("--http-origin does not name the origin ", Excerpt(ToStd(origin)), "\n")});
    }

    const std::string client = route->client_is_address ? PeerHost(request.peer) : request.peer;
    const auto call =
        std::make_shared<HttpCall>(context_, route->method, request, client, std::move(reply), route->describe);
    const absl::Status admission = call->Admit(ToStd(request.Header("Authorization").value_or("")), id);
    return admission.ok() ? route->serve(request, call) : call->Fail(admission);
  }

 private:
  static scheduler::Handle Answer(const HttpListener::Reply& reply, HttpResponse response) {
    reply(std::move(response));
    return {};
  }

  static HttpResponse Use(const std::string& verb) {
    return {.status = 405, .body = absl::StrCat("use ", verb, "\n"), .headers = {{"Allow", verb}}};
  }

  HttpResponse NotFound() const {
    std::string paths;
    for (const HttpRoute& route : routes_) absl::StrAppend(&paths, route.path, ", ");
    return {404, absl::StrCat("this port has ", paths, "and ", kOpenApiPath, "\n")};
  }

  bool Allows(absl::string_view origin) const {
    return std::ranges::any_of(context_.options.http_origins, [origin](const std::string& allowed) {
      return allowed == "*" || absl::EqualsIgnoreCase(allowed, origin);
    });
  }

  static HttpListener::Reply WithHeaders(HttpHeaders headers, HttpListener::Reply reply) {
    return [headers = std::move(headers), reply = std::move(reply)](HttpResponse response) {
      response.headers.insert(response.headers.end(), headers.begin(), headers.end());
      reply(std::move(response));
    };
  }

  // A browser asks this before the page's own request, and sends no token with it.
  static HttpResponse Preflight() {
    return {
        .status = 204,
        .headers = {{"Access-Control-Allow-Methods", "GET, POST"},
                    {"Access-Control-Allow-Headers", "Accept, Authorization, Content-Type, RandomX-Seed, X-Request-Id"},
                    {"Access-Control-Allow-Private-Network", "true"},
                    {"Access-Control-Max-Age", "600"}}};
  }

  Context& context_;
  std::vector<HttpRoute> routes_;
};

}  // namespace

HttpListener::Handler NewApiHandler(Context& context) { return HttpApi(context); }

}  // namespace rxhash::server
