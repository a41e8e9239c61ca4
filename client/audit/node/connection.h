// HTTP calls to a monerod: its address, its login, and how long to wait for it.
#pragma once

#include <atomic>

#include "client/audit/sources/source.h"
#include "client/sdk/call_group.h"
#include "engine/system/mutex.h"
#include "engine/system/status.h"

namespace rxhash::audit {

struct NodeOptions {
  std::string url;
  std::string login;                   // USER:PASSWORD, or empty.
  std::string ca_file;                 // For https. Empty trusts the system's certificates.
  std::optional<Hash256> fingerprint;  // The SHA-256 of the one certificate to accept, whatever its name and dates.
  // monerod allows a public address three, and the auditor's wallet may need one.
  size_t connection_count = 2;
  std::chrono::milliseconds timeout{0};    // The deadline of each call. Zero means none.
  std::chrono::milliseconds retry_for{0};  // How long a call is repeated, once the node has been reached.
};

// Thread-safe. It opens a connection for each call that runs at the same time as others, and keeps them.
class NodeConnection {
 public:
  // Reads a reply. An error of Unavailable has the call repeated.
  using Reader = std::function<absl::Status(std::string_view reply)>;

  // Fails if the URL or the login is malformed, or a certificate is named for plain HTTP. Stopping `calls`, which must
  // outlive it, ends every call.
  static absl::StatusOr<std::unique_ptr<NodeConnection>> Open(const NodeOptions& options, client::CallGroup& calls,
                                                              Notify notify);

  const std::string& url() const { return url_; }

  // Calls a JSON-RPC method. `parameters` is a JSON object, and `parse` makes a StatusOr of the reply.
  template <typename Parse>
  std::invoke_result_t<Parse, std::string_view> Ask(const std::string& method, const std::string& parameters,
                                                    const Parse& parse) {
    std::invoke_result_t<Parse, std::string_view> result;
    RXHASH_RETURN_IF_ERROR(
        CallJson(method, parameters, [&](std::string_view reply) { return (result = parse(reply)).status(); }));
    return result;
  }

  // What the node says of `count` blocks from the height `first`. Fails as ParseClaims does.
  absl::StatusOr<std::vector<Claim>> AskForClaims(uint64_t first, uint64_t count);

  // Fails with NotFound if the address does not offer that path.
  absl::Status CallBinary(const std::string& path, const std::string& body, const Reader& read);

 private:
  struct Request {
    std::string name;
    std::string path;
    std::string body;
    const char* content_type;
    size_t max_reply_bytes;
  };
  using Handle = std::unique_ptr<void, void (*)(void*)>;  // libcurl's.

  NodeConnection(NodeOptions options, std::string url, client::CallGroup& calls, Notify notify)
      : options_(std::move(options)), url_(std::move(url)), calls_(calls), notify_(std::move(notify)) {}

  absl::Status CallJson(const std::string& method, const std::string& parameters, const Reader& read);
  absl::Status Call(const Request& request, const Reader& read);
  absl::StatusOr<std::string> Post(const Request& request);
  Handle TakeHandle();

  const NodeOptions options_;
  const std::string url_;
  client::CallGroup& calls_;
  const Notify notify_;
  std::atomic<bool> reached_ = false;
  std::atomic<bool> failing_ = false;
  Mutex mutex_;
  std::vector<Handle> idle_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace rxhash::audit
