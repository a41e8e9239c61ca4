#include "rxhash/client.h"

#include "client/sdk/exchange.h"
#include "client/sdk/share_call.h"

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
  StartedCall started;
  started.group_ = ShareCall::Start(connection_, std::move(request), std::move(done));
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
