// One request to the HTTP API.
#pragma once

#include "server/api/context.h"
#include "server/http/listener.h"

namespace rxhash::server {

// Puts an error as its protocol does.
using ErrorResponse = HttpResponse (*)(const absl::Status& error);

// The HTTP status that follows from an error's reason. It is 503 only if a retry may succeed.
int HttpStatusOf(const absl::Status& error);

// It must be ended once, by any of the methods from End on.
class HttpCall {
 public:
  HttpCall(Context& context, Method method, const HttpRequest& request, HttpListener::Reply reply,
           ErrorResponse describe)
      : peer_(PeerName(request.peer)), call_(context, method, peer_), reply_(std::move(reply)), describe_(describe) {}

  // Checks the caller's token. Call it before any other thread knows the call.
  absl::Status Admit(const HttpRequest& request);

  // The client that the scheduler counts the work against: the caller's token if the server has several, and otherwise
  // its connection or its host.
  const std::string& ClientByConnection() const { return call_.client(); }
  std::string ClientByHost() const;

  void End(const absl::Status& outcome, HttpResponse response) const;
  void Succeed(HttpResponse response) const { End(absl::OkStatus(), std::move(response)); }

  // These leave nothing to abandon. The first takes the status that the route gives this error.
  HttpListener::Abandon Fail(const absl::Status& error) const;
  HttpListener::Abandon FailWith(int status, const absl::Status& error) const;
  HttpListener::Abandon Malformed(int status, absl::string_view cause) const;

 private:
  const std::string peer_;
  Call call_;
  const HttpListener::Reply reply_;
  const ErrorResponse describe_;
  bool admitted_ = false;
};
using HttpCallPtr = std::shared_ptr<HttpCall>;

// Without white space around it. Empty if it is absent.
absl::string_view HeaderOf(const HttpRequest& request, std::string_view name);

// In lower case, without its parameters.
std::string ContentTypeOf(const HttpRequest& request);

}  // namespace rxhash::server
