// One request to the HTTP API.
#pragma once

#include "server/api/call.h"
#include "server/http/listener.h"

namespace rxhash::server {

// Puts an error as its protocol does.
using ErrorResponse = HttpResponse (*)(const absl::Status& error);

// The HTTP status that follows from an error's reason. It is 503 only if a retry may succeed.
int HttpStatusOf(const absl::Status& error);

// It must be ended once, by End or Fail.
class HttpCall : public Call {
 public:
  HttpCall(Context& context, Method method, const HttpRequest& request, std::string client, HttpListener::Reply reply,
           ErrorResponse describe)
      : Call(context, method, request.peer, std::move(client)), reply_(std::move(reply)), describe_(describe) {}

  void End(const absl::Status& outcome, HttpResponse response) const;

  // With the status that the route gives this error, unless one is named. It leaves no work to cancel.
  scheduler::Handle Fail(const absl::Status& error, std::optional<int> status = std::nullopt) const;

 private:
  const HttpListener::Reply reply_;
  const ErrorResponse describe_;
};
using HttpCallPtr = std::shared_ptr<HttpCall>;

}  // namespace rxhash::server
