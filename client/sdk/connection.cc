#include "client/sdk/connection.h"

#include <grpcpp/alarm.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/sdk/answers.h"
#include "client/sdk/event_thread.h"
#include "engine/system/status.h"
#include "rxhash/v1/rxhash.grpc.pb.h"

namespace rxhash::client {
namespace {

using Stub = v1::RxHashService::Stub;

constexpr char kReasonTrailer[] = "rxhash-reason";

enum class Balancing { kNone, kOverAll, kOverHealthy };

constexpr char kHealthCheckConfig[] = R"("healthCheckConfig": {"serviceName": "rxhash.v1.RxHashService"},)";
constexpr char kBalancingConfig[] = R"(
  "loadBalancingConfig": [{"round_robin": {}}],
  "methodConfig": [{
    "name": [{"service": "rxhash.v1.RxHashService"}],
    "retryPolicy": {"maxAttempts": 4, "initialBackoff": "0.02s", "maxBackoff": "0.5s", "backoffMultiplier": 3,
                    "retryableStatusCodes": ["UNAVAILABLE"]}
  }]
)";

// What calls name as their host. A socket's path cannot stand there.
std::string AuthorityOf(const Options& options) {
  return options.servers.front().starts_with("unix:") ? "localhost" : options.servers.front();
}

std::shared_ptr<grpc::Channel> NewChannel(const Options& options, const std::string& target, Balancing balancing) {
  grpc::ChannelArguments arguments;
  if (balancing != Balancing::kNone) {
    const char* health = balancing == Balancing::kOverHealthy ? kHealthCheckConfig : "";
    arguments.SetServiceConfigJSON(absl::StrCat("{", health, kBalancingConfig, "}"));
  }
  arguments.SetUserAgentPrefix("rxhash");  // deploy/haproxy looks for it.
  arguments.SetMaxReceiveMessageSize(256 << 20);
  arguments.SetInt(GRPC_ARG_PER_RPC_RETRY_BUFFER_SIZE, 32 << 20);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 2000);
  // Pings find a server that has vanished without closing its connections.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 20'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  if (!options.tls) {
    arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, AuthorityOf(options));
    return grpc::CreateCustomChannel(target, grpc::InsecureChannelCredentials(), arguments);
  }
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, options.tls->server_name);
  const auto credentials = grpc::SslCredentials({.pem_root_certs = options.tls->root_certificates,
                                                 .pem_private_key = options.tls->private_key,
                                                 .pem_cert_chain = options.tls->certificate_chain});
  return grpc::CreateCustomChannel(target, credentials, arguments);
}

std::chrono::system_clock::time_point DeadlineAfter(std::chrono::milliseconds timeout) {
  return timeout.count() > 0 ? std::chrono::system_clock::now() + timeout
                             : std::chrono::system_clock::time_point::max();
}

// A server answers questions about itself at once, so one that is silent for long is lost.
std::chrono::milliseconds QuestionTimeout(const Options& options) {
  return options.timeout.count() > 0 ? options.timeout : std::chrono::seconds(10);
}

}  // namespace

absl::Status CheckSafePath(const Options& options, const char* cargo) {
  if (options.tls || options.allow_insecure) return absl::OkStatus();
  for (const std::string& text : options.servers) {
    RXHASH_ASSIGN_OR_RETURN(const Address server, ParseServer(text));
    if (server.IsLocal()) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("without TLS, ", cargo, " would cross the network to ", server.ToString(),
                     " in the clear; use TLS, or on a network that you trust give --allow-insecure or set "
                     "RXHASH_CLIENT_ALLOW_INSECURE=true"));
  }
  return absl::OkStatus();
}

// gRPC aborts on some of these faults, and reports the others as a failed connection.
absl::Status CheckCredentials(const Options& options) {
  if (!std::ranges::all_of(options.token, absl::ascii_isgraph)) {
    return absl::InvalidArgumentError("the token has a space or a character that is not printable ASCII");
  }
  if (!options.token.empty()) RXHASH_RETURN_IF_ERROR(CheckSafePath(options, "the token"));
  if (!options.tls) return absl::OkStatus();
  const TlsOptions& tls = *options.tls;
  if (tls.certificate_chain.empty() != tls.private_key.empty()) {
    return absl::InvalidArgumentError("mutual TLS needs both a certificate and its private key");
  }
  for (const std::string* pem : {&tls.root_certificates, &tls.certificate_chain}) {
    if (!pem->empty() && !absl::StrContains(*pem, "CERTIFICATE-----")) {
      return absl::InvalidArgumentError("a TLS certificate is not in PEM form");
    }
  }
  if (!tls.private_key.empty() && !absl::StrContains(tls.private_key, "PRIVATE KEY-----")) {
    return absl::InvalidArgumentError("the TLS private key is not in PEM form");
  }
  if (!std::ranges::all_of(tls.server_name, absl::ascii_isgraph)) {
    return absl::InvalidArgumentError("the TLS server name is not a host name");
  }
  return absl::OkStatus();
}

// Behind a proxy, the watch of health stays with one server and says nothing of the others. So health only chooses
// among addresses: while none is healthy, calls go to all of them, on a channel that connects when it is first used.
struct Connection::Channel {
  Channel(const Options& options, const std::string& target, bool balanced)
      : channel(NewChannel(options, target, balanced ? Balancing::kOverHealthy : Balancing::kNone)), stub(channel) {
    if (balanced) last_resort.emplace(NewChannel(options, target, Balancing::kOverAll));
  }

  bool NoneIsHealthy() const {
    return last_resort && channel->GetState(/*try_to_connect=*/true) == GRPC_CHANNEL_TRANSIENT_FAILURE;
  }

  // `call` takes a stub and gives its status. It is repeated only if `may_repeat` allows.
  absl::Status Run(const std::function<absl::Status(Stub&)>& call, const bool& may_repeat = true) {
    if (!NoneIsHealthy()) {
      absl::Status status = call(stub);
      if (!absl::IsUnavailable(status) || !may_repeat || !NoneIsHealthy()) return status;
    }
    return call(*last_resort);
  }

  std::shared_ptr<grpc::Channel> channel;
  Stub stub;
  std::optional<Stub> last_resort;
  EventThread events;
};

v1::ErrorReason ReasonOf(const absl::Status& status) {
  v1::ErrorReason reason = v1::ERROR_REASON_UNSPECIFIED;
  if (const auto name = status.GetPayload(kReasonTrailer)) {
    v1::ErrorReason_Parse("ERROR_REASON_" + std::string(*name), &reason);
  }
  return reason;
}

absl::StatusOr<Client> Connection::Open(const Options& options) {
  if (options.servers.empty()) return absl::InvalidArgumentError("no server is named");
  RXHASH_RETURN_IF_ERROR(CheckCredentials(options));
  Options settled = options;
  std::vector<Address> servers;
  for (std::string& text : settled.servers) {
    RXHASH_ASSIGN_OR_RETURN(servers.emplace_back(), ParseServer(text));
    text = servers.back().ToString();
  }
  RXHASH_ASSIGN_OR_RETURN(const std::string target, GrpcTarget(servers));
  if (settled.tls && settled.tls->server_name.empty()) settled.tls->server_name = AuthorityOf(settled);
  return Client(std::make_shared<Connection>(std::move(settled), std::move(servers), target, true));
}

Connection::Connection(Options options, std::vector<Address> servers, const std::string& target, bool balanced)
    : options_(std::move(options)),
      servers_(std::move(servers)),
      channel_(std::make_shared<Channel>(options_, target, balanced)) {}

void Connection::StartConnecting() { channel_->channel->GetState(/*try_to_connect=*/true); }

std::string Connection::address() const {
  return absl::StrJoin(servers_, ",", [](std::string* out, const Address& server) { *out += server.ToString(); });
}

absl::StatusOr<std::vector<Client>> Connection::EachServer() {
  RXHASH_ASSIGN_OR_RETURN(const std::vector<Address> addresses, Resolve(servers_));
  Options options = options_;
  options.retry_for = {};
  std::vector<Client> clients;
  for (const Address& address : addresses) {
    RXHASH_ASSIGN_OR_RETURN(const std::string target, GrpcTarget({address}));
    clients.push_back(Client(std::make_shared<Connection>(options, std::vector{address}, target, false)));
  }
  return clients;
}

absl::Status Connection::WaitUntilReady(std::chrono::milliseconds timeout) {
  if (!channel_->channel->WaitForConnected(std::chrono::system_clock::now() + timeout)) {
    return absl::UnavailableError(absl::StrCat("no server at ", address(), " became ready in time"));
  }
  NoteReached();
  return absl::OkStatus();
}

void Connection::Prepare(grpc::ClientContext& context, std::chrono::system_clock::time_point deadline) const {
  context.set_deadline(deadline);
  if (!options_.token.empty()) context.AddMetadata("authorization", "Bearer " + options_.token);
}

absl::Status Connection::Conclude(const grpc::Status& status, const grpc::ClientContext& context) {
  const auto& trailers = context.GetServerTrailingMetadata();
  const auto reason = trailers.find(kReasonTrailer);
  if (status.ok() || reason != trailers.end()) NoteReached();
  if (status.ok()) return absl::OkStatus();

  const auto code = static_cast<absl::StatusCode>(status.error_code());
  if (reason == trailers.end()) {
    const char* what = code == absl::StatusCode::kUnavailable ? "cannot reach a ready server at " : "calling ";
    return {code, absl::StrCat(what, address(), ": ", status.error_message())};
  }
  absl::Status refusal(code, status.error_message());
  refusal.SetPayload(kReasonTrailer, absl::Cord(absl::string_view(reason->second.data(), reason->second.size())));
  return refusal;
}

bool Connection::WorthRetrying(const absl::Status& status) const {
  if (!reached_) return false;
  if (absl::IsUnavailable(status)) return true;
  // A proxy whose server dies in mid-answer resets the stream, which gRPC reports with one of these codes.
  return !status.GetPayload(kReasonTrailer) &&
         (absl::IsInternal(status) || absl::IsCancelled(status) || absl::IsUnknown(status));
}

template <typename Response, typename Method, typename Request>
absl::StatusOr<Response> Connection::Unary(Method method, const Request& request, CallGroup& group,
                                           std::chrono::milliseconds timeout) {
  Response response;
  const auto call = [&, deadline = DeadlineAfter(timeout)](Stub& stub) {
    grpc::ClientContext context;
    Prepare(context, deadline);
    const CallGroup::Member member(group, [&context] { context.TryCancel(); });
    return Conclude((stub.*method)(&context, request, &response), context);
  };
  RXHASH_RETURN_IF_ERROR(channel_->Run(call));
  if constexpr (requires { request.items(); }) RXHASH_RETURN_IF_ERROR(CheckAnswer(request, response));
  return response;
}

absl::StatusOr<v1::HashResponse> Connection::Call(const v1::HashRequest& request, CallGroup& group) {
  return Unary<v1::HashResponse>(&Stub::Hash, request, group, options_.timeout);
}

absl::StatusOr<v1::VerifyResponse> Connection::Call(const v1::VerifyRequest& request, CallGroup& group) {
  return Unary<v1::VerifyResponse>(&Stub::Verify, request, group, options_.timeout);
}

absl::StatusOr<v1::PrepareKeyResponse> Connection::Call(const v1::PrepareKeyRequest& request, CallGroup& group) {
  const auto timeout = request.wait() ? options_.timeout : QuestionTimeout(options_);
  return Unary<v1::PrepareKeyResponse>(&Stub::PrepareKey, request, group, timeout);
}

absl::StatusOr<v1::ReleaseKeyResponse> Connection::Call(const v1::ReleaseKeyRequest& request, CallGroup& group) {
  return Unary<v1::ReleaseKeyResponse>(&Stub::ReleaseKey, request, group, QuestionTimeout(options_));
}

absl::StatusOr<v1::ListKeysResponse> Connection::Call(const v1::ListKeysRequest& request, CallGroup& group) {
  return Unary<v1::ListKeysResponse>(&Stub::ListKeys, request, group, QuestionTimeout(options_));
}

absl::StatusOr<v1::GetServerInfoResponse> Connection::Call(const v1::GetServerInfoRequest& request, CallGroup& group) {
  return Unary<v1::GetServerInfoResponse>(&Stub::GetServerInfo, request, group, QuestionTimeout(options_));
}

absl::Status Connection::Stream(const v1::HashNoncesRequest& request, CallGroup& group,
                                const std::function<void(v1::HashNoncesResponse)>& on_response) {
  bool silent = true;
  const auto call = [&, deadline = DeadlineAfter(options_.timeout)](Stub& stub) {
    grpc::ClientContext context;
    Prepare(context, deadline);
    const CallGroup::Member member(group, [&context] { context.TryCancel(); });
    const auto reader = stub.HashNonces(&context, request);
    int64_t next_nonce = request.first_nonce();
    for (v1::HashNoncesResponse response; reader->Read(&response); silent = false) {
      if (absl::Status sound = CheckAnswer(request, next_nonce, response); !sound.ok()) {
        context.TryCancel();
        reader->Finish().IgnoreError();
        return sound;
      }
      next_nonce = response.next_nonce();
      on_response(std::exchange(response, {}));
    }
    return Conclude(reader->Finish(), context);
  };
  return channel_->Run(call, silent);
}

void Connection::StartCall(const v1::VerifyRequest& request, CallGroup& group, VerifyCallback done) {
  StartAttempt(request, group, std::move(done), DeadlineAfter(options_.timeout), channel_->NoneIsHealthy());
}

void Connection::StartAttempt(const v1::VerifyRequest& request, CallGroup& group, VerifyCallback done,
                              std::chrono::system_clock::time_point deadline, bool on_last_resort) {
  struct Attempt {
    grpc::ClientContext context;
    v1::VerifyResponse response;
    grpc::Status status;
    std::optional<CallGroup::Member> member;
  };
  grpc::CompletionQueue* const queue = channel_->events.queue();
  auto attempt = std::make_shared<Attempt>();
  Attempt& started = *attempt;
  Prepare(started.context, deadline);
  started.member.emplace(group, [&started] { started.context.TryCancel(); });
  // The reader lies in the call's own memory, which the context frees.
  auto* const reader = (on_last_resort ? *channel_->last_resort : channel_->stub)
                           .AsyncVerify(&started.context, request, queue)
                           .release();
  auto on_answer = [=, this, &request, &group, attempt = std::move(attempt), done = std::move(done)]() mutable {
    absl::Status status = Conclude(attempt->status, attempt->context);
    if (status.ok()) status = CheckAnswer(request, attempt->response);
    v1::VerifyResponse response = std::move(attempt->response);
    attempt.reset();
    if (absl::IsUnavailable(status) && !on_last_resort && channel_->NoneIsHealthy()) {
      return StartAttempt(request, group, std::move(done), deadline, true);
    }
    status.ok() ? done(std::move(response)) : done(status);
  };
  reader->Finish(&started.response, &started.status, EventThread::Tag(std::move(on_answer)));
}

void Connection::StartWait(std::chrono::microseconds time, CallGroup& group, std::function<void()> done) {
  struct Wait {
    Mutex setting;  // The alarm may ring before the member is made.
    grpc::Alarm alarm;
    std::optional<CallGroup::Member> member ABSL_GUARDED_BY(setting);
  };
  const auto wait = std::make_shared<Wait>();
  const MutexLock lock(wait->setting);
  wait->alarm.Set(channel_->events.queue(), std::chrono::system_clock::now() + time,
                  EventThread::Tag([wait, done = std::move(done)] {
                    {
                      const MutexLock set(wait->setting);
                      wait->member.reset();
                    }
                    done();
                  }));
  wait->member.emplace(group, [alarm = &wait->alarm] { alarm->Cancel(); });
}

}  // namespace rxhash::client
