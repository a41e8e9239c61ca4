#include "server/grpc/listener.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>

#include <future>

#include "engine/system/status.h"
#include "grpc/health/v1/health.pb.h"
#include "server/grpc/library_log.h"
#include "server/grpc/service.h"
#include "server/net/acceptor.h"

namespace rxhash::server {
namespace {

constexpr auto kCloseGrace = std::chrono::milliseconds(100);

// gRPC's room beyond the budget: for the state of connections and calls, and for what comes between two measurements.
constexpr size_t kUnseenBytes = size_t{256} << 20;

void SetUpGrpc() {
  CaptureLibraryLogs();
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
}

std::shared_ptr<grpc::ServerCredentials> CredentialsFor(const std::optional<Tls>& tls) {
  if (!tls) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(tls->client_ca_pem.empty()
                                                ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                                                : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = tls->client_ca_pem;
  options.pem_key_cert_pairs.push_back({tls->key_pem, tls->certificate_pem});
  return grpc::SslServerCredentials(options);
}

void ConfigureTransport(const Limits& limits, grpc::ServerBuilder& builder) {
  builder.SetMaxReceiveMessageSize(static_cast<int>(limits.request_bytes));
  // gRPC inflates a message whole before it looks at its size.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  // With the probe, each call may send megabytes that no handler has asked for. Without it 64 KiB, and then a MiB for
  // each round trip while its handler reads.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  // Notice clients that vanish, and let clients notice a server that does.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5'000);
}

// A grpc::Server with one certificate. It is handed its connections, since its own listener has no limit on them, and
// stops for good the first time that it runs out of descriptors.
class Instance {
 public:
  Instance(Context& context, const std::optional<Tls>& tls, const grpc::ResourceQuota& quota) {
    grpc::ServerBuilder builder;
    acceptor_ = builder.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, CredentialsFor(tls));
    service_ = RegisterApi(context, builder);
    ConfigureTransport(context.options.limits, builder);
    builder.SetResourceQuota(quota);
    server_ = builder.BuildAndStart();
  }

  ~Instance() {
    // An open watch of health would hold a shutdown without a deadline for ever.
    if (server_ != nullptr) server_->Shutdown(std::chrono::system_clock::now() + kCloseGrace);
  }

  bool started() const { return server_ != nullptr; }
  std::shared_ptr<grpc::Channel> OwnChannel() { return server_->InProcessChannel({}); }

  void Serve(const Port& port, const std::shared_ptr<Connection>& connection) {
    connections_.push_back(connection);
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters parameters;
    parameters.listener_fd = port.socket();
    parameters.fd = connection->socket();
    acceptor_->HandleNewConnection(&parameters);
  }

  bool HasConnections() {
    std::erase_if(connections_, [](const std::weak_ptr<Connection>& connection) { return connection.expired(); });
    return !connections_.empty();
  }

  void SetHealth(bool ready, bool alive) {
    if (const std::pair state(ready, alive); std::exchange(health_, state) == state) return;
    grpc::HealthCheckServiceInterface& health = *server_->GetHealthCheckService();
    for (const char* name : {"", "readiness", "rxhash.v1.RxHashService"}) health.SetServingStatus(name, ready);
    health.SetServingStatus("liveness", alive);
  }

 private:
  std::shared_ptr<void> service_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor_;
  std::unique_ptr<grpc::Server> server_;
  std::vector<std::weak_ptr<Connection>> connections_;
  std::optional<std::pair<bool, bool>> health_;
};

// A call to an instance's health service. Its request also links in that service's descriptor, without which reflection
// cannot describe it.
class OwnCall {
 public:
  explicit OwnCall(const std::shared_ptr<grpc::Channel>& channel) : stub_(channel) {
    const auto done = std::make_shared<std::promise<void>>();
    ended_ = done->get_future();
    stub_.UnaryCall(&call_, "/grpc.health.v1.Health/Check", {}, &request_, &response_,
                    [done](const grpc::Status&) { done->set_value(); });
  }
  ~OwnCall() { ended_.wait(); }

  bool HasEnded() const { return ended_.wait_for(Duration::zero()) == std::future_status::ready; }

 private:
  grpc::GenericStub stub_;
  grpc::ClientContext call_;
  const grpc::Slice bytes_{grpc::health::v1::HealthCheckRequest().SerializeAsString()};
  const grpc::ByteBuffer request_{&bytes_, 1};
  grpc::ByteBuffer response_;
  std::future<void> ended_;
};

class GrpcListener final : public RpcListener {
 public:
  explicit GrpcListener(Context& context) : context_(context) {
    // The last resort, for what Ports cannot see: past this, gRPC itself cancels calls, whoever's they are.
    quota_.Resize(context.options.limits.InFlightBytes() + kUnseenBytes);
  }

  absl::Status Listen(Port& port, const std::optional<Tls>& tls) {
    RXHASH_RETURN_IF_ERROR(AddInstance(tls));
    own_call_.emplace(own_channel_);
    acceptor_.emplace(port, [this, &port](const std::shared_ptr<Connection>& connection) {
      const MutexLock lock(mutex_);
      instances_.back()->Serve(port, connection);
    });
    return absl::OkStatus();
  }

  absl::Status UseTls(const Tls& tls) override { return AddInstance(tls); }

  void SetHealth(bool ready, bool alive) override {
    const MutexLock lock(mutex_);
    ready_ = ready;
    alive_ = alive;
    for (const auto& instance : instances_) instance->SetHealth(ready, alive);
  }

  void Nudge() override {
    if (!HasAnswered()) return;
    own_call_.emplace(own_channel_);
    RetireInstances();
  }

  bool HasAnswered() const override { return own_call_->HasEnded(); }

 private:
  absl::Status AddInstance(const std::optional<Tls>& tls) {
    auto instance = std::make_unique<Instance>(context_, tls, quota_);
    if (!instance->started()) return absl::UnavailableError("gRPC cannot start; its lines in the log say why");
    const MutexLock lock(mutex_);
    instance->SetHealth(ready_, alive_);
    if (instances_.empty()) own_channel_ = instance->OwnChannel();
    instances_.push_back(std::move(instance));
    return absl::OkStatus();
  }

  // The first stays for the server's own calls, and the last for new connections.
  void RetireInstances() {
    std::vector<std::unique_ptr<Instance>> retired;  // Destroyed with no lock held.
    const MutexLock lock(mutex_);
    for (auto& instance : instances_) {
      if (instance->HasConnections() || &instance == &instances_.front() || &instance == &instances_.back()) continue;
      retired.push_back(std::move(instance));
    }
    std::erase(instances_, nullptr);
  }

  Context& context_;
  grpc::ResourceQuota quota_;
  Mutex mutex_;
  std::vector<std::unique_ptr<Instance>> instances_ ABSL_GUARDED_BY(mutex_);
  bool ready_ ABSL_GUARDED_BY(mutex_) = false;
  bool alive_ ABSL_GUARDED_BY(mutex_) = true;
  std::shared_ptr<grpc::Channel> own_channel_;
  std::optional<OwnCall> own_call_;
  std::optional<Acceptor> acceptor_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RpcListener>> RpcListener::Start(Context& context, Port& port,
                                                                const std::optional<Tls>& tls) {
  static std::once_flag once;
  std::call_once(once, SetUpGrpc);
  auto listener = std::make_unique<GrpcListener>(context);
  RXHASH_RETURN_IF_ERROR(listener->Listen(port, tls));
  return listener;
}

}  // namespace rxhash::server
