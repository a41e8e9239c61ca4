// An HTTP/1.1 server on one event-loop thread, so that an idle or waiting connection holds no thread.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "engine/scheduler/engine.h"
#include "server/net/port.h"

struct ssl_ctx_st;

namespace rxhash::server {

using HttpHeaders = std::vector<std::pair<std::string, std::string>>;

inline constexpr char kJsonType[] = "application/json";

struct HttpRequest {
  std::string method;  // "GET" (also for HEAD), "POST", "OPTIONS", or empty for any other.
  std::string path;
  HttpHeaders headers;
  std::string body;
  std::string peer;

  // Without white space around it. Ignores the case of `name`.
  std::optional<absl::string_view> Header(absl::string_view name) const;
};

struct HttpResponse {
  int status = 200;
  std::string body;
  std::string content_type = "text/plain; charset=utf-8";
  HttpHeaders headers;
  bool admitted = false;  // Whether the caller may use this port. Otherwise its connection stays a stranger's.
};

class HttpListener {
 public:
  // To be called once, from any thread, at any time; after the listener is gone it does nothing.
  using Reply = std::function<void(HttpResponse)>;
  // Runs on the loop's thread, and must not block. It gives the work to cancel if the client hangs up before the reply.
  using Handler = std::function<scheduler::Handle(const HttpRequest&, Reply)>;

  struct Options {
    size_t max_body_bytes = 0;  // A longer body, chunked or not, gets 413 as soon as it passes this.
    std::shared_ptr<ssl_ctx_st> tls;
  };

  // `port` must outlive the listener.
  static absl::StatusOr<std::unique_ptr<HttpListener>> Start(Port& port, const Options& options, Handler handler);

  // Sends the replies already given and closes every connection.
  virtual ~HttpListener() = default;

  // For the connections that come from now on, if the listener was started with TLS. Thread-safe.
  virtual void UseTls(std::shared_ptr<ssl_ctx_st> tls) = 0;
};

}  // namespace rxhash::server
