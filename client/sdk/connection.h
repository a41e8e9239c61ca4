// One gRPC channel. The rest of the client sees gRPC only through this class.
#pragma once

#include <atomic>

#include "client/sdk/addresses.h"
#include "client/sdk/call_group.h"
#include "rxhash/client.h"

namespace grpc {
class ClientContext;
class Status;
}  // namespace grpc

namespace rxhash::client {

// Fails if `cargo` would cross a network in the clear, unless the options allow that.
absl::Status CheckSafePath(const Options& options, const char* cargo);

// Fails if the token or a TLS setting is malformed, or the token has no safe path.
absl::Status CheckCredentials(const Options& options);

// Thread-safe.
class Connection {
 public:
  // Balances over the healthy servers, or over all while none is.
  static absl::StatusOr<Client> Open(const Options& options);
  static const std::shared_ptr<Connection>& Of(const Client& client) { return client.connection_; }

  // Without `balanced`, `servers` is one numeric address, which is called whatever its health and without retries.
  Connection(Options options, std::vector<Address> servers, const std::string& target, bool balanced);

  const Options& options() const { return options_; }
  std::string address() const;
  absl::StatusOr<std::vector<Client>> EachServer();
  absl::Status WaitUntilReady(std::chrono::milliseconds timeout);
  void StartConnecting();  // Without waiting. The first call would otherwise start that.

  // Each makes one call, with the quick retries that gRPC makes within it. Stopping `group` cancels it. An answer
  // that does not fit its request fails the call; see answers.h.
  absl::StatusOr<v1::HashResponse> Call(const v1::HashRequest& request, CallGroup& group);
  absl::StatusOr<v1::VerifyResponse> Call(const v1::VerifyRequest& request, CallGroup& group);
  absl::StatusOr<v1::PrepareKeyResponse> Call(const v1::PrepareKeyRequest& request, CallGroup& group);
  absl::StatusOr<v1::ReleaseKeyResponse> Call(const v1::ReleaseKeyRequest& request, CallGroup& group);
  absl::StatusOr<v1::ListKeysResponse> Call(const v1::ListKeysRequest& request, CallGroup& group);
  absl::StatusOr<v1::GetServerInfoResponse> Call(const v1::GetServerInfoRequest& request, CallGroup& group);
  absl::Status Stream(const v1::HashNoncesRequest& request, CallGroup& group,
                      const std::function<void(v1::HashNoncesResponse)>& on_response);

  // These two do not block. `done` runs on the connection's own thread, and must keep `group`, `request` and this
  // connection alive until then. Stopping `group` cancels the call or ends the wait.
  using VerifyCallback = std::function<void(absl::StatusOr<v1::VerifyResponse>)>;
  void StartCall(const v1::VerifyRequest& request, CallGroup& group, VerifyCallback done);
  void StartWait(std::chrono::microseconds time, CallGroup& group, std::function<void()> done);

  // Whether the call that failed so may yet succeed.
  bool WorthRetrying(const absl::Status& status) const;

  // From now on, an outage is worth waiting out.
  void NoteReached() { reached_ = true; }

 private:
  struct Channel;

  template <typename Response, typename Method, typename Request>
  absl::StatusOr<Response> Unary(Method method, const Request& request, CallGroup& group,
                                 std::chrono::milliseconds timeout);
  void StartAttempt(const v1::VerifyRequest& request, CallGroup& group, VerifyCallback done,
                    std::chrono::system_clock::time_point deadline, bool on_last_resort);
  void Prepare(grpc::ClientContext& context, std::chrono::system_clock::time_point deadline) const;
  absl::Status Conclude(const grpc::Status& status, const grpc::ClientContext& context);

  const Options options_;
  const std::vector<Address> servers_;
  const std::shared_ptr<Channel> channel_;
  std::atomic<bool> reached_ = false;
};

}  // namespace rxhash::client
