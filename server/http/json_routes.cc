// The proto's methods as JSON. docs/reference/api.md describes them.
#include "absl/strings/str_cat.h"
#include "server/api/methods.h"
#include "server/http/routes.h"
#include "server/json/message.h"

namespace rxhash::server {
namespace {

HttpResponse JsonError(const absl::Status& error) {
  return {HttpStatusOf(error), absl::StrCat(R"({"error":)", MessageToJson(ErrorMessage(error)), "}\n"), kJsonType};
}

// Any content type will do, so that curl needs no header.
template <typename Request, typename Response>
scheduler::Handle ServeMessage(const HttpRequest& http, const HttpCallPtr& call) {
  const Done<Response> done = [call](const absl::StatusOr<Response>& response) {
    call->End(response.status(), response.ok() ? HttpResponse{200, MessageToJson(*response) + "\n", kJsonType}
                                               : JsonError(response.status()));
  };
  Request request;
  const absl::Status read = MessageFromJson(http.method == "GET" ? std::string_view("{}") : http.body,
                                            call->context().options.limits, request);
  return OrAnswer(read.ok() ? Serve(*call, request, done) : read, done);
}

}  // namespace

std::vector<HttpRoute> JsonRoutes() {
  return {
      {"/v1/hash", "POST", Method::kJsonHash, JsonError, ServeMessage<v1::HashRequest, v1::HashResponse>},
      {"/v1/verify", "POST", Method::kJsonVerify, JsonError, ServeMessage<v1::VerifyRequest, v1::VerifyResponse>},
      {"/v1/info", "GET", Method::kJsonInfo, JsonError,
       ServeMessage<v1::GetServerInfoRequest, v1::GetServerInfoResponse>},
  };
}

}  // namespace rxhash::server
