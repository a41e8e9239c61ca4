#include "client/audit/node/connection.h"

#include <curl/curl.h>
#include <openssl/ssl.h>

#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "client/audit/node/replies.h"
#include "client/sdk/addresses.h"

namespace rxhash::audit {
namespace {

using std::chrono::seconds;

// A thousand headers take 1 MiB. A node ends a binary reply with the block that takes it past 100 MiB.
constexpr size_t kMaxJsonBytes = size_t{8} << 20;
constexpr size_t kMaxBinaryBytes = size_t{160} << 20;

using NodeClock = std::chrono::steady_clock;

// A busy node may take minutes to begin its reply. Monero's wallet waits this long.
constexpr seconds kLongestSilence{210};

// Once it has begun, a reply that drips counts as no reply. This is 64 kbit/s.
constexpr size_t kSlowestBytesPerSecond = 8 << 10;

struct Reply {
  size_t room;  // For the headers and the body together.
  std::string body;
  bool too_long = false;
};

// Half of the patience, so that a call that stalls can be tried once more.
seconds StallTime(const NodeOptions& options) {
  return std::clamp(std::chrono::ceil<seconds>(options.retry_for / 2), seconds(2), seconds(60));
}

// Decides when to give up on a call. libcurl's own limit on speed would count the wait for the first byte too.
struct CallWatch {
  CURL* curl;
  const client::CallGroup& calls;
  const Reply& reply;
  seconds stall_time;
  NodeClock::time_point start = NodeClock::now();
  NodeClock::time_point period_start = start;  // The speed is judged over one stall time after another.
  size_t size_at_period_start = 0;

  bool MayGoOn() {
    if (!calls.status().ok()) return false;
    const NodeClock::time_point now = NodeClock::now();
    long http_status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &http_status);
    // A login's challenge comes at once, and is not the reply.
    if (http_status < 200 || http_status == 401) {
      period_start = now;
      return now - start < kLongestSilence;
    }
    if (now - period_start < stall_time) return true;
    period_start = now;
    const size_t gained = reply.body.size() - std::exchange(size_at_period_start, reply.body.size());
    return gained >= kSlowestBytesPerSecond * stall_time.count();
  }
};

size_t OnHeader(char* /*data*/, size_t /*one*/, size_t size, Reply* reply) {
  reply->too_long = size > reply->room;
  if (reply->too_long) return 0;
  reply->room -= size;
  return size;
}

size_t OnBody(char* data, size_t one, size_t size, Reply* reply) {
  reply->body.append(data, OnHeader(data, one, size, reply));
  return reply->too_long ? 0 : size;
}

int OnProgress(CallWatch* watch, curl_off_t, curl_off_t, curl_off_t, curl_off_t) { return watch->MayGoOn() ? 0 : 1; }

int HasFingerprint(X509_STORE_CTX* store, void* fingerprint) {
  Hash256 digest{};
  if (X509_digest(X509_STORE_CTX_get0_cert(store), EVP_sha256(), digest.data(), nullptr) == 1 &&
      digest == *static_cast<const Hash256*>(fingerprint)) {
    return 1;
  }
  X509_STORE_CTX_set_error(store, X509_V_ERR_CERT_REJECTED);
  return 0;
}

// The check is part of the handshake, so nothing is sent to another certificate's owner.
CURLcode RequireFingerprint(CURL* /*curl*/, void* context, void* fingerprint) {
  SSL_CTX_set_verify(static_cast<SSL_CTX*>(context), SSL_VERIFY_PEER, nullptr);
  SSL_CTX_set_cert_verify_callback(static_cast<SSL_CTX*>(context), HasFingerprint, fingerprint);
  return CURLE_OK;
}

absl::Status HttpFault(long code) {
  const std::string message = absl::StrCat("it answered with HTTP status ", code);
  if (code == 401) return absl::UnauthenticatedError("it needs a login, or refused the one given; see --node-login");
  if (code == 408 || code == 429 || (code >= 500 && code != 501)) return absl::UnavailableError(message);
  return absl::NotFoundError(message);
}

// Without a scheme the port is by default monerod's, and it is plain HTTP unless a certificate is named.
absl::StatusOr<std::string> BaseUrl(absl::string_view url, bool names_certificate) {
  if (absl::StrContains(url, "@")) return absl::InvalidArgumentError("give the node's login with --node-login");
  const bool secure = absl::ConsumePrefix(&url, "https://");
  const bool has_scheme = secure || absl::ConsumePrefix(&url, "http://");
  if (names_certificate && has_scheme && !secure) {
    return absl::InvalidArgumentError("--node-ca and --node-fingerprint protect only an https:// address");
  }
  const size_t slash = std::min(url.find('/'), url.size());
  std::string authority(url.substr(0, slash));
  if (!absl::StrContains(authority, ":") || authority.ends_with(']')) {
    authority += secure ? ":443" : has_scheme ? ":80" : ":18081";
  }
  if (!client::ParseHostPort(authority).ok()) {
    return absl::InvalidArgumentError("the node is not a URL such as http://127.0.0.1:18081");
  }
  const absl::string_view folder = absl::StripSuffix(absl::StripSuffix(url.substr(slash), "/"), "/json_rpc");
  return absl::StrCat(secure || names_certificate ? "https://" : "http://", authority, folder);
}

}  // namespace

absl::StatusOr<std::unique_ptr<NodeConnection>> NodeConnection::Open(const NodeOptions& options,
                                                                     client::CallGroup& calls, Notify notify) {
  RXHASH_ASSIGN_OR_RETURN(const std::string url, BaseUrl(options.url, !options.ca_file.empty() || options.fingerprint));
  if (!options.login.empty() && !absl::StrContains(options.login, ":")) {
    return absl::InvalidArgumentError("the node's login is not USER:PASSWORD");
  }
  if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) return absl::InternalError("libcurl did not start");
  const char* tls_library = curl_version_info(CURLVERSION_NOW)->ssl_version;
  if (options.fingerprint && (tls_library == nullptr || !absl::StartsWith(tls_library, "OpenSSL"))) {
    return absl::UnimplementedError("--node-fingerprint needs a libcurl that was built with OpenSSL");
  }
  return std::unique_ptr<NodeConnection>(new NodeConnection(options, url, calls, std::move(notify)));
}

NodeConnection::Handle NodeConnection::TakeHandle() {
  const MutexLock lock(mutex_);
  if (!idle_.empty()) {
    Handle handle = std::move(idle_.back());
    idle_.pop_back();
    return handle;
  }
  Handle handle(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = handle.get();
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, static_cast<long>(std::min(StallTime(options_), seconds(10)).count()));
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, static_cast<long>(options_.timeout.count()));
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_PROXY, "");  // Whatever the environment says.
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, OnHeader);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, OnBody);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, OnProgress);
  // libcurl's own checks refuse a certificate without a name. They are turned off only if ours is in their place.
  if (options_.fingerprint && curl_easy_setopt(curl, CURLOPT_SSL_CTX_FUNCTION, RequireFingerprint) == CURLE_OK) {
    curl_easy_setopt(curl, CURLOPT_SSL_CTX_DATA, &*options_.fingerprint);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, 0L);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, 0L);
  }
  if (!options_.ca_file.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, options_.ca_file.c_str());
    curl_easy_setopt(curl, CURLOPT_CAPATH, nullptr);
  }
  if (const size_t colon = options_.login.find(':'); colon != std::string::npos) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_DIGEST);
    curl_easy_setopt(curl, CURLOPT_USERNAME, options_.login.substr(0, colon).c_str());
    curl_easy_setopt(curl, CURLOPT_PASSWORD, options_.login.substr(colon + 1).c_str());
  }
  return handle;
}

// A handle is kept only after a good reply, since monerod's login holds for one connection.
absl::StatusOr<std::string> NodeConnection::Post(const Request& request) {
  Handle handle = TakeHandle();
  CURL* curl = handle.get();
  Reply reply{.room = request.max_reply_bytes};
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
      curl_slist_append(nullptr, absl::StrCat("Content-Type: ", request.content_type).c_str()), curl_slist_free_all);
  curl_easy_setopt(curl, CURLOPT_URL, (url_ + request.path).c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, static_cast<long>(request.body.size()));
  curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.body.data());
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &reply);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply);

  CallWatch watch{curl, calls_, reply, StallTime(options_)};
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &watch);
  const CURLcode result = curl_easy_perform(curl);
  long http_status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &http_status);
  if (http_status != 0) reached_ = true;
  if (reply.too_long) {
    return absl::UnknownError(absl::StrCat("its answer is longer than ", request.max_reply_bytes >> 20, " MiB"));
  }
  if (result == CURLE_PEER_FAILED_VERIFICATION) {
    return absl::UnauthenticatedError(
        options_.fingerprint
            ? "its certificate has another fingerprint than --node-fingerprint"
            : "its certificate is not trusted; give --node-ca, or --node-fingerprint for monerod's own");
  }
  if (result == CURLE_OPERATION_TIMEDOUT || result == CURLE_ABORTED_BY_CALLBACK) {
    constexpr std::chrono::milliseconds kRounding{10};
    const bool past_deadline =
        options_.timeout.count() > 0 && NodeClock::now() - watch.start + kRounding >= options_.timeout;
    return past_deadline ? absl::DeadlineExceededError("it did not answer within --timeout")
                         : absl::UnavailableError("the connection failed (it is silent or too slow)");
  }
  if (result != CURLE_OK) {
    return absl::UnavailableError(absl::StrCat("the connection failed (", curl_easy_strerror(result), ")"));
  }
  if (http_status != 200) return HttpFault(http_status);
  const MutexLock lock(mutex_);
  idle_.push_back(std::move(handle));
  return std::move(reply.body);
}

absl::Status NodeConnection::Call(const Request& request, const Reader& read) {
  const auto patience_ends = NodeClock::now() + options_.retry_for;
  for (client::CallGroup::Backoff backoff(calls_);;) {
    const auto reply = Post(request);
    absl::Status status = reply.ok() ? read(*reply) : reply.status();
    RXHASH_RETURN_IF_ERROR(calls_.status());
    if (status.ok()) {
      failing_ = false;
      return status;
    }
    const std::string message = absl::StrCat("node ", url_, ", ", request.name, ": ", status.message());
    const bool may_pass = reached_ && absl::IsUnavailable(status) && NodeClock::now() < patience_ends;
    if (may_pass && !failing_.exchange(true)) notify_(message + "; retrying");
    if (!may_pass || !backoff.Pause()) return {status.code(), message};
  }
}

absl::Status NodeConnection::CallJson(const std::string& method, const std::string& parameters, const Reader& read) {
  return Call({.name = method,
               .path = "/json_rpc",
               .body = absl::StrFormat(R"({"jsonrpc":"2.0","id":"0","method":"%s","params":%s})", method, parameters),
               .content_type = "application/json",
               .max_reply_bytes = kMaxJsonBytes},
              read);
}

absl::StatusOr<std::vector<Claim>> NodeConnection::AskForClaims(uint64_t first, uint64_t count) {
  return Ask("get_block_headers_range",
             absl::StrFormat(R"({"start_height":%d,"end_height":%d})", first, first + count - 1),
             [&](std::string_view reply) { return ParseClaims(reply, first, count); });
}

absl::Status NodeConnection::CallBinary(const std::string& path, const std::string& body, const Reader& read) {
  return Call({path.substr(1), path, body, "application/octet-stream", kMaxBinaryBytes}, read);
}

}  // namespace rxhash::audit
