// The C++ client of one or several rxhashd servers. Requests and answers are the messages of rxhash.proto.
//
// A Client spreads its calls over the servers that are ready, repeats a call that a server refused or lost, and checks
// that each answer fits its request. For more work than one request holds, a job (job.h) first asks the servers for
// their devices and limits, cuts the work into requests that keep every device busy, and gives the results in order.
// The library reads no file and prints nothing.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "rxhash/v1/rxhash.pb.h"

namespace rxhash::client {

inline constexpr char kDefaultServer[] = "127.0.0.1:39094";

// Certificates and the key are PEM text, not paths.
struct TlsOptions {
  std::string root_certificates;  // Empty trusts the system's.
  std::string certificate_chain;  // With private_key, for mutual TLS.
  std::string private_key;
  std::string server_name;  // What every server's certificate must name. Empty means the first server's host.
};

struct Options {
  // HOST:PORT each, or unix:PATH each. Calls go round all the healthy addresses that they resolve to, or all of them
  // while none is.
  std::vector<std::string> servers = {kDefaultServer};
  std::optional<TlsOptions> tls;
  std::string token;  // A bearer token, or empty.
  // Lets the token travel without TLS to a server that is neither on loopback nor a Unix socket. Connect refuses that
  // otherwise.
  bool allow_insecure = false;
  // The deadline of each call. Zero means none.
  std::chrono::milliseconds timeout{0};
  // How long to go on retrying while servers are full or gone and nothing is answered. Servers that have never been
  // reached are not waited for; see Client::WaitUntilReady.
  std::chrono::milliseconds retry_for{60'000};
};

// How much work a long job keeps at the servers. Zero means sized from their devices and limits.
struct Pacing {
  int64_t window = 0;      // Items sent and not yet answered.
  int64_t batch_size = 0;  // Items in one call.
};

// Why the server refused a call, or unspecified if the status did not come from one.
v1::ErrorReason ReasonOf(const absl::Status& status);

class CallGroup;
class Connection;

// Names a call that has been started. Thread-safe. Dropping it cancels nothing.
class StartedCall {
 public:
  StartedCall() = default;

  // Does not block. Unless the call has ended, its callback soon gets Cancelled.
  void Cancel() const;

 private:
  friend class Client;
  std::weak_ptr<CallGroup> group_;
};

// Thread-safe. Copies share their connections. Every call but StartVerify blocks, and fails with the gRPC status code.
//
// Every answer is checked against its request: a verdict, a commitment or a difficulty must follow from the hash that
// comes with it, and a range of nonces must be whole and in order. A call whose answer is not so fails with DataLoss.
class Client {
 public:
  // Fails for a malformed address, token or certificate. Connections are made when they are first needed.
  static absl::StatusOr<Client> Connect(const Options& options);

  // Waits until some server is reachable and reports itself ready.
  absl::Status WaitUntilReady(std::chrono::milliseconds timeout) const;

  // One request to one server, repeated on another if that one is full or lost. For more items than a request may
  // hold, see job.h.
  absl::StatusOr<v1::HashResponse> Hash(const v1::HashRequest& request) const;
  absl::StatusOr<v1::VerifyResponse> Verify(const v1::VerifyRequest& request) const;

  // Verifies one share without blocking, for a program with an event loop. `share` names its own key, algorithm and
  // difficulty. It is balanced and repeated as Verify is, and an error of the share itself is in its result.
  //
  // `done` runs exactly once, even if this Client is destroyed first, and never on the caller's stack. All of a
  // client's callbacks run on one thread of its own, so they must not block or throw: hand the result to your loop.
  // They may start further calls.
  StartedCall StartVerify(v1::VerifyItem share, std::function<void(absl::StatusOr<v1::VerifyResult>)> done,
                          const v1::Routing& routing = {}) const;

  // Splits the range over the servers and resumes broken streams. `on_response` sees one unbroken run of responses in
  // order of nonce, one at a time, on other threads; by returning false it ends the call early, with success.
  absl::Status HashNonces(const v1::HashNoncesRequest& request,
                          const std::function<bool(const v1::HashNoncesResponse&)>& on_response,
                          const Pacing& pacing = {}) const;

  // Servers share nothing, and these reach just one. Call them on each of EachServer() to reach all.
  absl::StatusOr<v1::PrepareKeyResponse> PrepareKey(const v1::PrepareKeyRequest& request) const;
  absl::StatusOr<v1::ReleaseKeyResponse> ReleaseKey(const v1::ReleaseKeyRequest& request) const;
  absl::StatusOr<v1::ListKeysResponse> ListKeys() const;
  absl::StatusOr<v1::GetServerInfoResponse> GetServerInfo() const;

  // A client for each address that the servers' names resolve to now, healthy or not. These do not retry.
  absl::StatusOr<std::vector<Client>> EachServer() const;

  // The servers, as given or as EachServer resolved them.
  std::string address() const;

 private:
  friend class Connection;
  explicit Client(std::shared_ptr<Connection> connection) : connection_(std::move(connection)) {}

  std::shared_ptr<Connection> connection_;
};

}  // namespace rxhash::client
