#include "server/http/listener.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <event2/listener.h>
#include <openssl/ssl.h>
#include <poll.h>

#include <map>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/time/time.h"
#include "engine/system/status.h"
#include "server/base/shared_value.h"
#include "server/net/acceptor.h"
#include "server/net/event_loop.h"

namespace rxhash::server {
namespace {

constexpr size_t kMaxHeaderBytes = 16 << 10;
constexpr int kIdleSeconds = 120;
constexpr timeval kHangUpCheckInterval = {0, 50'000};

// What a connection may send before its next request is whole: a body, its chunks' size lines, and the headers.
size_t MaxIntakeBytes(size_t max_body_bytes) { return max_body_bytes + max_body_bytes / 16 + (1 << 20); }

bufferevent* ChannelOf(evhttp_request* request) {
  evhttp_connection* connection = evhttp_request_get_connection(request);
  return connection != nullptr ? evhttp_connection_get_bufferevent(connection) : nullptr;
}

bool HasHungUp(evhttp_request* request) {
  bufferevent* channel = ChannelOf(request);
  if (channel == nullptr) return true;
  pollfd watch{.fd = bufferevent_getfd(channel), .events = POLLRDHUP};
  return poll(&watch, 1, 0) > 0;
}

// Nothing if there is no memory for the body.
std::optional<HttpRequest> ReadRequest(evhttp_request* raw, const Connection& connection) {
  HttpRequest request{.peer = connection.peer()};
  const evhttp_cmd_type command = evhttp_request_get_command(raw);
  if (command == EVHTTP_REQ_GET || command == EVHTTP_REQ_HEAD) request.method = "GET";
  if (command == EVHTTP_REQ_POST) request.method = "POST";
  if (command == EVHTTP_REQ_OPTIONS) request.method = "OPTIONS";
  if (const char* path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(raw))) request.path = path;
  for (const evkeyval* header = evhttp_request_get_input_headers(raw)->tqh_first; header != nullptr;
       header = header->next.tqe_next) {
    request.headers.emplace_back(header->key, header->value);
  }
  evbuffer* body = evhttp_request_get_input_buffer(raw);
  try {
    request.body.resize(evbuffer_get_length(body));
  } catch (const std::bad_alloc&) {
    return std::nullopt;
  }
  evbuffer_remove(body, request.body.data(), request.body.size());
  return request;
}

// A body, which counts against its connection until libevent has sent it.
struct SentBody {
  std::string bytes;
  Connection::Hold hold;
};

void SendResponse(evhttp_request* request, HttpResponse response, Connection& connection) {
  if (response.admitted) connection.NoteProgress();
  evkeyvalq* headers = evhttp_request_get_output_headers(request);
  for (const auto& [name, value] : response.headers) evhttp_add_header(headers, name.c_str(), value.c_str());
  if (!response.body.empty()) evhttp_add_header(headers, "Content-Type", response.content_type.c_str());
  if (!response.body.empty() && evhttp_request_get_command(request) != EVHTTP_REQ_HEAD) {
    // A stranger's answer is short, and holding it would count as its connection's progress.
    Connection::Hold hold = response.admitted ? connection.HoldAnswer(response.body.size()) : nullptr;
    auto* body = new SentBody{std::move(response.body), std::move(hold)};
    const auto release = [](const void*, size_t, void* owned) { delete static_cast<SentBody*>(owned); };
    evbuffer* output = evhttp_request_get_output_buffer(request);
    if (evbuffer_add_reference(output, body->bytes.data(), body->bytes.size(), release, body) != 0) delete body;
  }
  evhttp_send_reply(request, response.status, nullptr, nullptr);
}

void DropReference(bufferevent* channel) { bufferevent_decref(channel); }

class EventListener final : public HttpListener {
 public:
  EventListener(std::unique_ptr<EventLoop> loop, Port& port, const Options& options, Handler handler)
      : loop_(std::move(loop)),
        port_(port),
        max_body_bytes_(options.max_body_bytes),
        needs_tls_(options.tls != nullptr),
        handler_(std::move(handler)) {
    tls_.Set(options.tls);
  }

  ~EventListener() override {
    loop_->Stop();
    for (const auto& [id, exchange] : waiting_) exchange.job.Cancel();
  }

  void Listen() {
    http_.reset(evhttp_new(base_));
    evhttp_set_allowed_methods(http_.get(), EVHTTP_REQ_GET | EVHTTP_REQ_HEAD | EVHTTP_REQ_POST | EVHTTP_REQ_PUT |
                                                EVHTTP_REQ_DELETE | EVHTTP_REQ_OPTIONS);
    evhttp_set_max_headers_size(http_.get(), kMaxHeaderBytes);
    evhttp_set_max_body_size(http_.get(), static_cast<ev_ssize_t>(max_body_bytes_));
    evhttp_set_timeout(http_.get(), kIdleSeconds);
    evhttp_set_default_content_type(http_.get(), nullptr);
    evhttp_set_bevcb(http_.get(), [](event_base*, void* self) { return Self(self).NewChannel(); }, this);
    evhttp_set_gencb(http_.get(), [](evhttp_request* request, void* self) { Self(self).Handle(request); }, this);
    check_.reset(event_new(base_, -1, 0, [](int, short, void* self) { Self(self).CheckHangUps(); }, this));
    accepted_.reset(event_new(base_, -1, 0, [](int, short, void* self) { Self(self).ResumeAccepting(); }, this));
    listener_ = evconnlistener_new(base_, nullptr, nullptr, LEV_OPT_CLOSE_ON_EXEC, 0, port_.socket());
    evhttp_bind_listener(http_.get(), listener_);
    evconnlistener_set_error_cb(listener_, [](evconnlistener*, void*) { running_->PauseAfterFailure(); });
    post_([this] { running_ = this; });
    loop_->Start();
  }

  void UseTls(std::shared_ptr<ssl_ctx_st> tls) override { tls_.Set(std::move(tls)); }

 private:
  struct Exchange {
    evhttp_request* request;
    scheduler::Handle job;
    std::shared_ptr<Connection> connection;
    Connection::Hold work;
  };

  static EventListener& Self(void* self) { return *static_cast<EventListener*>(self); }

  // libevent's own limits miss a chunk-size line that never ends, blank lines between chunks, and requests sent by a
  // client that reads no answers. A read watermark is no cure: at the mark, libevent calls its parser over and over.
  static void LimitIntake(evbuffer* /*input*/, const evbuffer_cb_info* change, void* channel) {
    if (change->n_added == 0) return;
    const int socket = bufferevent_getfd(static_cast<bufferevent*>(channel));
    size_t& bytes = running_->intake_bytes_[socket];
    bytes += change->n_added;
    if (bytes > MaxIntakeBytes(running_->max_body_bytes_)) ResetSocket(socket);
  }

  void RestartIntake(bufferevent* channel) {
    intake_bytes_[bufferevent_getfd(channel)] = evbuffer_get_length(bufferevent_get_input(channel));
  }

  // libevent calls this for each new connection, before it gives the channel its socket. So accepting pauses until the
  // loop's next step, when the port can be told.
  bufferevent* NewChannel() {
    bufferevent* channel = nullptr;
    if (!needs_tls_) {
      channel = bufferevent_socket_new(base_, -1, BEV_OPT_CLOSE_ON_FREE);
    } else if (SSL* session = SSL_new(tls_.Get().get())) {
      channel = bufferevent_openssl_socket_new(base_, -1, session, BUFFEREVENT_SSL_ACCEPTING, BEV_OPT_CLOSE_ON_FREE);
    }
    if (channel == nullptr) return nullptr;
    evbuffer_add_cb(bufferevent_get_input(channel), LimitIntake, channel);
    bufferevent_incref(channel);
    newest_.reset(channel);
    evconnlistener_disable(listener_);
    event_active(accepted_.get(), 0, 0);
    return channel;
  }

  void ResumeAccepting() {
    if (const auto channel = std::move(newest_)) {
      RestartIntake(channel.get());
      port_.Add(bufferevent_getfd(channel.get()));
    }
    if (port_.MayAccept()) {
      evconnlistener_enable(listener_);
    } else {
      PauseAccepting(Port::kClosePause);
    }
  }

  void PauseAccepting(Duration pause) {
    evconnlistener_disable(listener_);
    const timeval time = absl::ToTimeval(absl::FromChrono(pause));
    event_add(accepted_.get(), &time);
  }

  // Out of file descriptors, the waiting connection would wake the loop again and again.
  void PauseAfterFailure() {
    LogAcceptFailure(port_);
    PauseAccepting(kAcceptPause);
  }

  void Handle(evhttp_request* request) {
    RestartIntake(ChannelOf(request));
    const std::shared_ptr<Connection> connection = port_.Find(bufferevent_getfd(ChannelOf(request)));
    const std::optional<HttpRequest> parsed = ReadRequest(request, *connection);
    // libevent falls back to plain text if NewChannel runs out of memory.
    if (!parsed || (needs_tls_ && bufferevent_openssl_get_ssl(ChannelOf(request)) == nullptr)) {
      evhttp_send_error(request, HTTP_SERVUNAVAIL, nullptr);
      return;
    }
    connection->NoteTaken(parsed->body.size() + kMaxHeaderBytes);
    const uint64_t id = next_id_++;
    Reply reply = [this, post = post_, id](HttpResponse response) {
      post([this, id, response = std::move(response)]() mutable { SendReply(id, std::move(response)); });
    };
    waiting_[id] = {request, handler_(*parsed, std::move(reply)), connection, connection->HoldWork(0)};
    if (event_pending(check_.get(), EV_TIMEOUT, nullptr) == 0) event_add(check_.get(), &kHangUpCheckInterval);
  }

  void SendReply(uint64_t id, HttpResponse response) {
    const auto exchange = waiting_.extract(id);
    if (exchange) SendResponse(exchange.mapped().request, std::move(response), *exchange.mapped().connection);
  }

  // libevent does not watch a connection while its request waits for a reply.
  void CheckHangUps() {
    for (auto& [id, exchange] : waiting_) {
      if (HasHungUp(exchange.request)) std::exchange(exchange.job, {}).Cancel();
    }
    if (!waiting_.empty()) event_add(check_.get(), &kHangUpCheckInterval);
  }

  // The listener whose loop this thread runs, for the callbacks that libevent gives no argument of ours.
  static inline thread_local EventListener* running_ = nullptr;

  const std::unique_ptr<EventLoop> loop_;
  event_base* const base_ = loop_->base();
  const EventLoop::Post post_ = loop_->poster();
  Port& port_;
  const size_t max_body_bytes_;
  SharedValue<std::shared_ptr<ssl_ctx_st>> tls_;
  const bool needs_tls_;
  const Handler handler_;
  Owned<evhttp, evhttp_free> http_;
  Owned<event, event_free> check_;
  Owned<event, event_free> accepted_;
  evconnlistener* listener_ = nullptr;  // http_ owns it.
  Owned<bufferevent, DropReference> newest_;
  // Only the loop's thread uses the rest.
  std::map<int, size_t> intake_bytes_;  // By socket: what has arrived since its last whole request.
  std::map<uint64_t, Exchange> waiting_;
  uint64_t next_id_ = 0;
};

}  // namespace

std::optional<absl::string_view> HttpRequest::Header(absl::string_view name) const {
  for (const auto& [key, value] : headers) {
    if (absl::EqualsIgnoreCase(key, name)) return absl::StripAsciiWhitespace(value);
  }
  return std::nullopt;
}

absl::StatusOr<std::unique_ptr<HttpListener>> HttpListener::Start(Port& port, const Options& options, Handler handler) {
  RXHASH_ASSIGN_OR_RETURN(std::unique_ptr<EventLoop> loop, EventLoop::Create());
  auto listener = std::make_unique<EventListener>(std::move(loop), port, options, std::move(handler));
  listener->Listen();
  return listener;
}

}  // namespace rxhash::server
