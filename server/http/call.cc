#include "server/http/call.h"

namespace rxhash::server {

int HttpStatusOf(const absl::Status& error) {
  switch (const Reason reason = Classify(error)) {
    case Reason::kUnauthenticated:
      return 401;
    case Reason::kPermissionDenied:
      return 403;
    case Reason::kKeyTooLong:
    case Reason::kInputTooLong:
    case Reason::kTooManyItems:
      return 413;
    case Reason::kNoSuchDevice:
    case Reason::kModeUnavailable:
      return 400;
    default:
      if (StatusCodeOf(reason) == absl::StatusCode::kInvalidArgument) return 400;
      return StatusCodeOf(reason) == absl::StatusCode::kUnavailable ? 503 : 500;
  }
}

void HttpCall::End(const absl::Status& outcome, HttpResponse response) const {
  Record(outcome);
  response.admitted = !absl::IsUnauthenticated(outcome);
  if (response.status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (response.status == 503) response.headers.emplace_back("Retry-After", "1");
  reply_(std::move(response));
}

scheduler::Handle HttpCall::Fail(const absl::Status& error, std::optional<int> status) const {
  HttpResponse response = describe_(error);
  response.status = status.value_or(response.status);
  End(error, std::move(response));
  return {};
}

}  // namespace rxhash::server
