#include "server/pool/listener.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <sys/socket.h>
#include <unistd.h>

#include <map>

#include "engine/system/status.h"
#include "server/json/one_hash.h"
#include "server/net/acceptor.h"
#include "server/net/event_loop.h"
#include "server/pool/line.h"

namespace rxhash::server {
namespace {

// The pool gives a share up after a minute.
constexpr timeval kPoolPatience = {60, 0};

class PoolSession;
using PoolSessions = std::map<const PoolSession*, std::shared_ptr<PoolSession>>;

// One connection. It lives on the loop's thread, and ends by taking itself out of `sessions`.
class PoolSession : public std::enable_shared_from_this<PoolSession> {
 public:
  PoolSession(Context& context, EventLoop& loop, PoolSessions& sessions, std::shared_ptr<Connection> connection,
              bufferevent* channel)
      : context_(context), loop_(loop), sessions_(sessions), connection_(std::move(connection)), channel_(channel) {
    bufferevent_setcb(
        channel, [](bufferevent*, void* self) { Self(self).OnBytes(); },
        [](bufferevent*, void* self) { Self(self).OnReplySent(); },
        [](bufferevent*, short what, void* self) { Self(self).OnEvent(what); }, this);
    bufferevent_set_timeouts(channel, &kPoolPatience, &kPoolPatience);
    bufferevent_enable(channel, EV_READ);
  }
  PoolSession(const PoolSession&) = delete;
  PoolSession& operator=(const PoolSession&) = delete;
  ~PoolSession() { job_.Cancel(); }

 private:
  enum class Step { kReading, kAnswering, kAnswered };

  static PoolSession& Self(void* self) { return *static_cast<PoolSession*>(self); }

  // What follows the request is read and dropped, since closing with unread bytes would reset the connection and
  // could lose the reply. As much again as the longest request is enough of that.
  void OnBytes() {
    const size_t limit = MaxOneHashBytes(context_.options);
    evbuffer* input = bufferevent_get_input(channel_.get());
    std::string bytes(evbuffer_get_length(input), '\0');
    evbuffer_remove(input, bytes.data(), bytes.size());
    if (step_ != Step::kReading) {
      dropped_bytes_ += bytes.size();
      if (dropped_bytes_ > limit) Close();
      return;
    }
    const size_t end = bytes.find('\n');
    line_.append(bytes, 0, end);
    if (end != std::string::npos || line_.size() > limit) Answer();
  }

  // A client that has only finished sending, as netcat does, still gets its reply.
  void OnEvent(short what) {
    if ((what & BEV_EVENT_EOF) == 0 || (what & BEV_EVENT_READING) == 0) return Close();
    client_finished_ = true;
    if (step_ == Step::kReading && !line_.empty()) return Answer();
    if (step_ != Step::kAnswering) Close();
  }

  void Answer() {
    step_ = Step::kAnswering;
    connection_->NoteTaken(line_.size());
    work_ = connection_->HoldWork(0);
    const std::string& peer = connection_->peer();
    // Each share has a connection of its own, so it is the address that counts as a client.
    const auto call = std::make_shared<Call>(context_, Method::kPoolHash, peer, PeerHost(peer));
    const Done<std::vector<Hash256>> done =
        [call, post = loop_.poster(), session = weak_from_this()](const absl::StatusOr<std::vector<Hash256>>& hashes) {
          call->Record(hashes.status());
          post([session, reply = PoolReply(hashes)] {
            if (const std::shared_ptr<PoolSession> alive = session.lock()) alive->Send(reply);
          });
        };
    job_ = OrAnswer(call->HashBare(ReadPoolLine(std::exchange(line_, {}), context_.options), done), done);
  }

  void Send(const std::string& reply) {
    if (bufferevent_write(channel_.get(), reply.data(), reply.size()) != 0) Close();
  }

  // The pool reads the reply only once it has seen the end of the stream.
  void OnReplySent() {
    if (client_finished_) return Close();
    step_ = Step::kAnswered;
    work_.reset();
    shutdown(connection_->socket(), SHUT_WR);
  }

  void Close() { sessions_.erase(this); }

  Context& context_;
  EventLoop& loop_;
  PoolSessions& sessions_;
  const std::shared_ptr<Connection> connection_;
  const Owned<bufferevent, bufferevent_free> channel_;
  Step step_ = Step::kReading;
  std::string line_;
  size_t dropped_bytes_ = 0;
  bool client_finished_ = false;
  Connection::Hold work_;
  scheduler::Handle job_;
};

class EventPoolListener final : public PoolListener {
 public:
  EventPoolListener(Context& context, Port& port, std::unique_ptr<EventLoop> loop)
      : context_(context), loop_(std::move(loop)) {
    loop_->Start();
    acceptor_.emplace(port, [this, post = loop_->poster()](const std::shared_ptr<Connection>& connection) {
      post([this, connection] { Serve(connection); });
    });
  }

  ~EventPoolListener() override {
    acceptor_.reset();
    loop_->Stop();
  }

 private:
  void Serve(const std::shared_ptr<Connection>& connection) {
    bufferevent* channel = bufferevent_socket_new(loop_->base(), connection->socket(), BEV_OPT_CLOSE_ON_FREE);
    if (channel == nullptr) {
      close(connection->socket());
      return;
    }
    const auto session = std::make_shared<PoolSession>(context_, *loop_, sessions_, connection, channel);
    sessions_[session.get()] = session;
  }

  Context& context_;
  const std::unique_ptr<EventLoop> loop_;
  PoolSessions sessions_;
  std::optional<Acceptor> acceptor_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<PoolListener>> PoolListener::Start(Context& context, Port& port) {
  RXHASH_ASSIGN_OR_RETURN(std::unique_ptr<EventLoop> loop, EventLoop::Create());
  return std::make_unique<EventPoolListener>(context, port, std::move(loop));
}

}  // namespace rxhash::server
