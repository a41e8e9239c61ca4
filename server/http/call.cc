#include "server/http/call.h"

#include "absl/strings/ascii.h"
#include "server/api/errors.h"
#include "server/base/text.h"

namespace rxhash::server {

int HttpStatusOf(const absl::Status& error) {
  switch (const v1::ErrorReason reason = ErrorReasonOf(error)) {
    case v1::ERROR_REASON_UNAUTHENTICATED:
      return 401;
    case v1::ERROR_REASON_KEY_TOO_LONG:
    case v1::ERROR_REASON_INPUT_TOO_LONG:
    case v1::ERROR_REASON_TOO_MANY_ITEMS:
      return 413;
    case v1::ERROR_REASON_NO_SUCH_DEVICE:
    case v1::ERROR_REASON_MODE_UNAVAILABLE:
      return 400;
    default:
      if (CodeOf(reason) == absl::StatusCode::kInvalidArgument) return 400;
      return CodeOf(reason) == absl::StatusCode::kUnavailable ? 503 : 500;
  }
}

absl::Status HttpCall::Admit(const HttpRequest& request) {
  absl::Status status = call_.Admit(ToStd(HeaderOf(request, "Authorization")));
  admitted_ = status.ok();
  return status;
}

std::string HttpCall::ClientByHost() const { return call_.client() == peer_ ? PeerHost(peer_) : call_.client(); }

void HttpCall::End(const absl::Status& outcome, HttpResponse response) const {
  call_.End(outcome);
  response.admitted = admitted_;
  if (response.status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (response.status == 503) response.headers.emplace_back("Retry-After", "1");
  reply_(std::move(response));
}

HttpListener::Abandon HttpCall::Fail(const absl::Status& error) const {
  End(error, describe_(error));
  return {};
}

HttpListener::Abandon HttpCall::FailWith(int status, const absl::Status& error) const {
  HttpResponse response = describe_(error);
  response.status = status;
  End(error, std::move(response));
  return {};
}

HttpListener::Abandon HttpCall::Malformed(int status, absl::string_view cause) const {
  return FailWith(status, Refuse(v1::ERROR_REASON_MALFORMED_REQUEST, cause));
}

absl::string_view HeaderOf(const HttpRequest& request, std::string_view name) {
  const std::string* value = request.Header(name);
  return value != nullptr ? absl::StripAsciiWhitespace(*value) : "";
}

std::string ContentTypeOf(const HttpRequest& request) {
  const absl::string_view header = HeaderOf(request, "Content-Type");
  return absl::AsciiStrToLower(absl::StripAsciiWhitespace(header.substr(0, header.find(';'))));
}

}  // namespace rxhash::server
