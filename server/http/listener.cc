#include "server/http/listener.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <event2/listener.h>
#include <event2/thread.h>
#include <openssl/ssl.h>
#include <poll.h>

#include <cstring>
#include <map>
#include <mutex>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "server/log.h"
#include "server/net/acceptor.h"
#include "server/text.h"

namespace rxhash::server {
namespace {

constexpr size_t kMaxHeaderBytes = 16 << 10;
constexpr size_t kMaxUnparsedBytes = 1 << 20;
constexpr int kIdleSeconds = 120;
constexpr timeval kHangUpCheckInterval = {0, 50'000};
constexpr timeval kFlushTime = {0, 50'000};

template <typename T, void (*kFree)(T*)>
using Owned = std::unique_ptr<T, decltype([](T* pointer) { kFree(pointer); })>;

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

HttpRequest ReadRequest(evhttp_request* raw) {
  HttpRequest request;
  const evhttp_cmd_type command = evhttp_request_get_command(raw);
  if (command == EVHTTP_REQ_GET || command == EVHTTP_REQ_HEAD) request.method = "GET";
  if (command == EVHTTP_REQ_POST) request.method = "POST";
  if (const char* path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(raw))) request.path = path;
  for (const evkeyval* header = evhttp_request_get_input_headers(raw)->tqh_first; header != nullptr;
       header = header->next.tqe_next) {
    request.headers.emplace_back(header->key, header->value);
  }
  evbuffer* body = evhttp_request_get_input_buffer(raw);
  request.body.resize(evbuffer_get_length(body));
  evbuffer_remove(body, request.body.data(), request.body.size());
  char* host = nullptr;
  uint16_t port = 0;
  evhttp_connection_get_peer(evhttp_request_get_connection(raw), &host, &port);
  request.peer = Endpoint{host, port}.ToString();
  return request;
}

void SendResponse(evhttp_request* request, const HttpResponse& response) {
  evkeyvalq* headers = evhttp_request_get_output_headers(request);
  for (const auto& [name, value] : response.headers) evhttp_add_header(headers, name.c_str(), value.c_str());
  if (!response.body.empty()) evhttp_add_header(headers, "Content-Type", response.content_type.c_str());
  if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD) {
    evbuffer_add(evhttp_request_get_output_buffer(request), response.body.data(), response.body.size());
  }
  evhttp_send_reply(request, response.status, nullptr, nullptr);
}

// libevent's own limits miss a chunk-size line that never ends, and requests sent by a client that reads no answers.
// A read watermark is no cure: at the mark, libevent calls its parser over and over.
void LimitUnparsed(evbuffer* input, const evbuffer_cb_info* /*change*/, void* channel) {
  if (evbuffer_get_length(input) > kMaxUnparsedBytes)
    ResetSocket(bufferevent_getfd(static_cast<bufferevent*>(channel)));
}

void DropReference(bufferevent* channel) { bufferevent_decref(channel); }

// Carries replies from any thread to the loop's. It outlives the listener if a Reply does.
struct Mailbox {
  std::mutex mutex;
  std::vector<std::pair<uint64_t, HttpResponse>> replies;
  event* wake = nullptr;  // Null once the listener has stopped.
};

class EventListener final : public HttpListener {
 public:
  EventListener(Port& port, const Options& options, Handler handler)
      : port_(port), max_body_bytes_(options.max_body_bytes), tls_(options.tls), handler_(std::move(handler)) {}

  ~EventListener() override {
    {
      const std::lock_guard lock(mailbox_->mutex);
      mailbox_->wake = nullptr;
    }
    if (!thread_.joinable()) return;
    event_base_loopexit(base_.get(), &kFlushTime);
    thread_.join();
    for (const auto& [id, exchange] : waiting_) {
      if (exchange.abandon) exchange.abandon();
    }
  }

  absl::Status Listen() {
    if (base_ == nullptr) return absl::InternalError(absl::StrCat("cannot make an event loop: ", std::strerror(errno)));
    http_.reset(evhttp_new(base_.get()));
    evhttp_set_max_headers_size(http_.get(), kMaxHeaderBytes);
    evhttp_set_max_body_size(http_.get(), static_cast<ev_ssize_t>(max_body_bytes_));
    evhttp_set_timeout(http_.get(), kIdleSeconds);
    evhttp_set_default_content_type(http_.get(), nullptr);
    evhttp_set_bevcb(http_.get(), [](event_base*, void* self) { return Self(self).NewChannel(); }, this);
    evhttp_set_gencb(http_.get(), [](evhttp_request* request, void* self) { Self(self).Handle(request); }, this);
    wake_.reset(event_new(base_.get(), -1, 0, [](int, short, void* self) { Self(self).SendReplies(); }, this));
    check_.reset(event_new(base_.get(), -1, 0, [](int, short, void* self) { Self(self).CheckHangUps(); }, this));
    accepted_.reset(event_new(base_.get(), -1, 0, [](int, short, void* self) { Self(self).ResumeAccepting(); }, this));
    mailbox_->wake = wake_.get();
    listener_ = evconnlistener_new(base_.get(), nullptr, nullptr, LEV_OPT_CLOSE_ON_EXEC, 0, port_.socket());
    evhttp_bind_listener(http_.get(), listener_);
    evconnlistener_set_error_cb(listener_, [](evconnlistener*, void*) { running_->PauseAfterFailure(); });
    thread_ = std::thread([this] {
      running_ = this;
      event_base_loop(base_.get(), EVLOOP_NO_EXIT_ON_EMPTY);
    });
    return absl::OkStatus();
  }

  void UseTls(std::shared_ptr<ssl_ctx_st> tls) override {
    const std::lock_guard lock(tls_mutex_);
    tls_ = std::move(tls);
  }

 private:
  struct Exchange {
    evhttp_request* request;
    Abandon abandon;
    std::shared_ptr<Connection> connection;
    Connection::Hold work;
  };

  static EventListener& Self(void* self) { return *static_cast<EventListener*>(self); }

  // libevent calls this for each new connection, before it gives the channel its socket. So accepting pauses until the
  // loop's next step, when the port can be told.
  bufferevent* NewChannel() {
    bufferevent* channel = nullptr;
    if (const std::lock_guard lock(tls_mutex_); tls_ == nullptr) {
      channel = bufferevent_socket_new(base_.get(), -1, BEV_OPT_CLOSE_ON_FREE);
    } else if (SSL* session = SSL_new(tls_.get())) {
      channel =
          bufferevent_openssl_socket_new(base_.get(), -1, session, BUFFEREVENT_SSL_ACCEPTING, BEV_OPT_CLOSE_ON_FREE);
    }
    if (channel == nullptr) return nullptr;
    evbuffer_add_cb(bufferevent_get_input(channel), LimitUnparsed, channel);
    bufferevent_incref(channel);
    newest_.reset(channel);
    evconnlistener_disable(listener_);
    event_active(accepted_.get(), 0, 0);
    return channel;
  }

  void ResumeAccepting() {
    if (const auto channel = std::move(newest_)) port_.Add(bufferevent_getfd(channel.get()));
    port_.MayAccept() ? static_cast<void>(evconnlistener_enable(listener_)) : PauseAccepting(Port::kClosePause);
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
    // libevent falls back to plain text if NewChannel runs out of memory.
    if (needs_tls_ && bufferevent_openssl_get_ssl(ChannelOf(request)) == nullptr) {
      evhttp_send_error(request, HTTP_SERVUNAVAIL, nullptr);
      return;
    }
    const HttpRequest parsed = ReadRequest(request);
    const std::shared_ptr<Connection> connection = port_.Find(parsed.peer);
    connection->NoteTaken(parsed.body.size() + kMaxHeaderBytes);
    const uint64_t id = next_id_++;
    Reply reply = [mailbox = mailbox_, id](HttpResponse response) {
      const std::lock_guard lock(mailbox->mutex);
      if (mailbox->wake == nullptr) return;
      mailbox->replies.emplace_back(id, std::move(response));
      event_active(mailbox->wake, 0, 0);
    };
    waiting_[id] = {request, handler_(parsed, std::move(reply)), connection, connection->HoldWork(0)};
    if (event_pending(check_.get(), EV_TIMEOUT, nullptr) == 0) event_add(check_.get(), &kHangUpCheckInterval);
  }

  void SendReplies() {
    std::unique_lock lock(mailbox_->mutex);
    const auto replies = std::exchange(mailbox_->replies, {});
    lock.unlock();
    for (const auto& [id, response] : replies) {
      const auto exchange = waiting_.extract(id);
      if (!exchange) continue;
      if (response.status < 400) exchange.mapped().connection->NoteProgress();
      SendResponse(exchange.mapped().request, response);
    }
  }

  // libevent does not watch a connection while its request waits for a reply.
  void CheckHangUps() {
    for (auto& [id, exchange] : waiting_) {
      if (exchange.abandon && HasHungUp(exchange.request)) std::exchange(exchange.abandon, nullptr)();
    }
    if (!waiting_.empty()) event_add(check_.get(), &kHangUpCheckInterval);
  }

  // The listener whose loop this thread runs, for the callback that libevent gives no argument of ours.
  static inline thread_local EventListener* running_ = nullptr;

  Port& port_;
  const size_t max_body_bytes_;
  std::mutex tls_mutex_;
  std::shared_ptr<ssl_ctx_st> tls_;  // Guarded by tls_mutex_.
  const bool needs_tls_ = tls_ != nullptr;
  const Handler handler_;
  const std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  const Owned<event_base, event_base_free> base_{event_base_new()};
  Owned<evhttp, evhttp_free> http_;
  Owned<event, event_free> wake_;
  Owned<event, event_free> check_;
  Owned<event, event_free> accepted_;
  evconnlistener* listener_ = nullptr;  // http_ owns it.
  Owned<bufferevent, DropReference> newest_;
  std::map<uint64_t, Exchange> waiting_;  // Only the loop's thread uses it.
  uint64_t next_id_ = 0;
  std::thread thread_;
};

}  // namespace

const std::string* HttpRequest::Header(std::string_view name) const {
  for (const auto& [key, value] : headers) {
    if (absl::EqualsIgnoreCase(key, ToAbsl(name))) return &value;
  }
  return nullptr;
}

absl::StatusOr<std::unique_ptr<HttpListener>> HttpListener::Start(Port& port, const Options& options, Handler handler) {
  static std::once_flag once;
  std::call_once(once, [] {
    evthread_use_pthreads();
    event_set_log_callback([](int, const char* text) {
      LogSometimes(LogLevel::kWarning, "libevent", {{"source", "libevent"}, {"text", text}});
    });
  });
  auto listener = std::make_unique<EventListener>(port, options, std::move(handler));
  if (absl::Status status = listener->Listen(); !status.ok()) return status;
  return listener;
}

}  // namespace rxhash::server
