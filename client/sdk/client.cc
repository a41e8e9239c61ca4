#include "rxhash/client.h"

#include "client/sdk/exchange.h"

namespace rxhash::client {
namespace {

template <typename Request>
auto ExchangeAlone(Connection& connection, const Request& request) {
  CallGroup group(connection.options().retry_for);
  if constexpr (requires { request.items(); }) {
    return ExchangeItems(connection, request, group);
  } else {
    return Exchange(connection, request, group);
  }
}

// One share, sent again until it has its answer, with no thread waiting for it. It has one step pending at a time, and
// that step owns it.
class ShareCall : public std::enable_shared_from_this<ShareCall> {
 public:
  using Callback = std::function<void(absl::StatusOr<v1::VerifyResult>)>;

  ShareCall(std::shared_ptr<Connection> connection, v1::VerifyRequest request, Callback done)
      : connection_(std::move(connection)),
        request_(std::move(request)),
        done_(std::move(done)),
        group_(connection_->options().retry_for) {}

  void Send() { connection_->StartCall(request_, group_, std::bind_front(&ShareCall::OnAnswer, shared_from_this())); }

  // Stopping it cancels the call.
  std::shared_ptr<CallGroup> group() { return {shared_from_this(), &group_}; }

 private:
  void OnAnswer(const absl::StatusOr<v1::VerifyResponse>& answer) {
    const bool may_succeed =
        answer.ok() ? answer->results(0).error().retryable() : connection_->WorthRetrying(answer.status());
    if (const auto pause = may_succeed ? backoff_.Next() : std::nullopt) {
      return connection_->StartWait(*pause, group_, std::bind_front(&ShareCall::Send, shared_from_this()));
    }
    if (const absl::Status stopped = group_.status(); !stopped.ok()) return Finish(stopped);
    answer.ok() ? Finish(answer->results(0)) : Finish(answer.status());
  }

  void Finish(absl::StatusOr<v1::VerifyResult> result) {
    // Let go first. A program that destroys its client once it has the answer then waits for this thread to end.
    connection_.reset();
    std::exchange(done_, nullptr)(std::move(result));
  }

  std::shared_ptr<Connection> connection_;
  const v1::VerifyRequest request_;
  Callback done_;
  CallGroup group_;
  CallGroup::Backoff backoff_{group_};
};

}  // namespace

absl::StatusOr<Client> Client::Connect(const Options& options) { return Connection::Open(options); }

absl::Status Client::WaitUntilReady(std::chrono::milliseconds timeout) const {
  return connection_->WaitUntilReady(timeout);
}

absl::StatusOr<v1::HashResponse> Client::Hash(const v1::HashRequest& request) const {
  return ExchangeAlone(*connection_, request);
}

absl::StatusOr<v1::VerifyResponse> Client::Verify(const v1::VerifyRequest& request) const {
  return ExchangeAlone(*connection_, request);
}

StartedCall Client::StartVerify(v1::VerifyItem share, std::function<void(absl::StatusOr<v1::VerifyResult>)> done,
                                const v1::Routing& routing) const {
  v1::VerifyRequest request;
  *request.add_items() = std::move(share);
  *request.mutable_routing() = routing;
  const auto call = std::make_shared<ShareCall>(connection_, std::move(request), std::move(done));
  call->Send();
  StartedCall started;
  started.group_ = call->group();
  return started;
}

void StartedCall::Cancel() const {
  if (const std::shared_ptr<CallGroup> group = group_.lock()) group->Stop(absl::CancelledError("the caller cancelled"));
}

absl::StatusOr<v1::PrepareKeyResponse> Client::PrepareKey(const v1::PrepareKeyRequest& request) const {
  return ExchangeAlone(*connection_, request);
}

absl::StatusOr<v1::ReleaseKeyResponse> Client::ReleaseKey(const v1::ReleaseKeyRequest& request) const {
  return ExchangeAlone(*connection_, request);
}

absl::StatusOr<v1::ListKeysResponse> Client::ListKeys() const {
  return ExchangeAlone(*connection_, v1::ListKeysRequest());
}

absl::StatusOr<v1::GetServerInfoResponse> Client::GetServerInfo() const {
  return ExchangeAlone(*connection_, v1::GetServerInfoRequest());
}

absl::StatusOr<std::vector<Client>> Client::EachServer() const { return connection_->EachServer(); }

std::string Client::address() const { return connection_->address(); }

}  // namespace rxhash::client
