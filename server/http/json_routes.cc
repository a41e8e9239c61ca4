// Hash and Verify as JSON, and monerod's calc_pow. docs/reference/api.md describes them.
#include "absl/strings/str_cat.h"
#include "server/api/errors.h"
#include "server/api/jobs.h"
#include "server/http/routes.h"
#include "server/json/message.h"
#include "server/json/one_hash.h"

namespace rxhash::server {
namespace {

constexpr char kJsonType[] = "application/json";

HttpResponse JsonError(const absl::Status& error) {
  v1::Error described;
  FillError(error, described);
  return {HttpStatusOf(error), absl::StrCat(R"({"error":)", MessageToJson(described), "}\n"), kJsonType};
}

// monerod answers a caller's mistake with status 200. The other errors keep theirs, so that a proxy can tell.
HttpResponse CalcPowResponse(std::string_view id, const absl::StatusOr<std::string>& hash) {
  const bool plain = hash.ok() || CodeOf(ErrorReasonOf(hash.status())) == absl::StatusCode::kInvalidArgument;
  return {plain ? 200 : HttpStatusOf(hash.status()), CalcPowReply(id, hash), kJsonType};
}

HttpResponse CalcPowError(const absl::Status& error) { return CalcPowResponse(kUnreadCallId, error); }

HttpListener::Abandon Cancelling(scheduler::Handle job) {
  return [job = std::move(job)] { job.Cancel(); };
}

// Any content type will do, so that curl needs no header. A caller has a connection for each request in flight, so it
// is the host that counts as a client.
template <typename Request, typename Response>
HttpListener::Abandon ServeMessage(const Context& context, const HttpRequest& http, const HttpCallPtr& call) {
  Request request;
  if (const absl::Status status = MessageFromJson(http.body, context.options.limits, request); !status.ok()) {
    return call->Fail(status);
  }
  const Done<Response> done = [call](const absl::StatusOr<Response>& response) {
    call->End(response.status(), response.ok() ? HttpResponse{200, MessageToJson(*response) + "\n", kJsonType}
                                               : JsonError(response.status()));
  };
  return Cancelling(Submit(context, request, {.client = call->ClientByHost()}, done));
}

HttpListener::Abandon ServeCalcPow(const Context& context, const HttpRequest& http, const HttpCallPtr& call) {
  const CalcPowCall asked = ReadCalcPow(http.body, context.options.limits);
  const Done<std::string> done = [call, id = asked.id](const absl::StatusOr<std::string>& hash) {
    call->End(hash.status(), CalcPowResponse(id, hash));
  };
  return Cancelling(SubmitOne(context, asked.request, {.client = call->ClientByHost()}, done));
}

}  // namespace

std::vector<HttpRoute> JsonRoutes(Context& context) {
  const auto with_context = [&context](auto serve) { return std::bind_front(serve, std::cref(context)); };
  return {
      {"/v1/hash", "POST", Method::kJsonHash, JsonError, with_context(ServeMessage<v1::HashRequest, v1::HashResponse>)},
      {"/v1/verify", "POST", Method::kJsonVerify, JsonError,
       with_context(ServeMessage<v1::VerifyRequest, v1::VerifyResponse>)},
      {"/json_rpc", "POST", Method::kCalcPow, CalcPowError, with_context(ServeCalcPow)},
  };
}

}  // namespace rxhash::server
