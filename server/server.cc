#include "server/server.h"

#include "absl/strings/str_cat.h"
#include "engine/cpu/pages.h"
#include "engine/system/status.h"
#include "server/base/text.h"
#include "server/http/routes.h"

namespace rxhash::server {
namespace {

// For the last answers to reach clients that are reading.
constexpr auto kSendGrace = std::chrono::seconds(1);

// Under a limit on address space, the threads' stacks may have left no room for any key, and then every request would
// fail.
absl::Status CheckRoomForAKey(const scheduler::Options& options, const keys::MemoryUse& host) {
  const bool reuses_room = host.cache_bytes > 0 && host.cache_bytes + randomx::kCacheSize > host.budget_bytes;
  if (reuses_room || !options.warm_keys.empty()) return absl::OkStatus();
  return cpu::AllocatePages(randomx::kCacheSize, {.huge = false}, "a first key").status();
}

void WarnOfExposure(const Options& options) {
  const bool exposed = options.ExposedApi().has_value();
  const bool tokens = !options.access.token_file.empty();
  if (exposed && !tokens && options.access.tls_client_ca_file.empty()) {
    Log(LogLevel::kWarning, "anyone who can reach this server may call it");
  }
  if (options.pool_listen && !options.pool_listen->IsLoopback()) {
    Log(LogLevel::kWarning, "anyone who can reach the pool port may call it");
  }
  if (exposed && tokens && options.access.tls_certificate_file.empty()) {
    Log(LogLevel::kWarning, "without TLS, tokens cross the network in the clear");
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(Options options, Devices devices) {
  absl::StatusOr<std::optional<Tls>> tls = Tls::Load(options.access);
  if (!tls.ok()) return tls.status();
  std::unique_ptr<Server> server(new Server(std::move(options)));
  server->tls_ = *std::move(tls);
  if (server->tls_) server->context_.certificate_expiry = absl::ToUnixSeconds(server->tls_->expiry);
  if (absl::Status status = server->ReloadTokens(); !status.ok()) return status;
  if (absl::Status status = server->StartEngine(std::move(devices)); !status.ok()) return status;
  if (absl::Status status = server->OpenPorts(); !status.ok()) return status;
  if (absl::Status status = server->Listen(); !status.ok()) return status;
  server->watchdog_.emplace(server->context_, *server->rpc_);
  return server;
}

absl::Status Server::StartEngine(Devices devices) {
  Log(LogLevel::kInfo, "starting", {{"version", RXHASH_VERSION}, {"backend", devices.reason}});
  context_.backend_reason = devices.reason;
  metrics_ = Metrics::Create(devices);
  events_ = std::make_unique<EngineEvents>(*metrics_);
  auto engine = scheduler::Engine::Start({std::move(devices.backends), devices.build_cache, events_.get()},
                                         context_.options.SchedulerOptions());
  if (!engine.ok()) return engine.status();
  engine_ = *std::move(engine);
  context_.metrics = metrics_.get();
  context_.engine = engine_.get();
  events_->DescribeDevices(engine_->GetSnapshot());
  return absl::OkStatus();
}

absl::Status Server::OpenPorts() {
  const Options& options = context_.options;
  for (const auto& [name, endpoint] :
       {std::pair("grpc", std::optional(options.listen)), std::pair("metrics", options.metrics_listen),
        std::pair("http", options.http_listen), std::pair("pool", options.pool_listen)}) {
    if (!endpoint) continue;
    if (const absl::StatusOr<Port*> port = context_.ports.Open(name, *endpoint); !port.ok()) return port.status();
  }
  context_.rpc_port = PortNamed("grpc");
  return absl::OkStatus();
}

absl::Status Server::Listen() {
  const Options& options = context_.options;
  if (Port* port = PortNamed("metrics")) {
    auto listener = HttpListener::Start(*port, {}, NewMonitoringHandler(context_));
    if (!listener.ok()) return listener.status();
    monitoring_ = *std::move(listener);
  }
  if (Port* port = PortNamed("http")) {
    const HttpListener::Options http = {options.limits.request_bytes, tls_ ? tls_->context : nullptr};
    auto listener = HttpListener::Start(*port, http, NewApiHandler(context_));
    if (!listener.ok()) return listener.status();
    http_ = *std::move(listener);
  }
  if (Port* port = PortNamed("pool")) {
    auto listener = PoolListener::Start(context_, *port);
    if (!listener.ok()) return listener.status();
    pool_ = *std::move(listener);
  }
  auto rpc = RpcListener::Start(context_, *context_.rpc_port, tls_);
  if (!rpc.ok()) return rpc.status();
  rpc_ = *std::move(rpc);
  const auto text = [](const Endpoint* endpoint) { return endpoint != nullptr ? endpoint->ToString() : "off"; };
  Log(LogLevel::kInfo, "listening",
      {{"grpc", text(&grpc_endpoint())},
       {"metrics", text(metrics_endpoint())},
       {"http", text(http_endpoint())},
       {"pool", text(pool_endpoint())},
       {"tls", !tls_                         ? "off"
               : tls_->client_ca_pem.empty() ? "on"
                                             : "mutual"},
       {"tokens", options.access.token_file.empty() ? "off" : "on"},
       {"max_connections", absl::StrCat(context_.rpc_port->GetSnapshot().connection_limit)}});
  WarnOfExposure(options);
  return absl::OkStatus();
}

Port* Server::PortNamed(std::string_view name) const {
  const auto found = std::ranges::find(ports(), name, &Port::name);
  return found != ports().end() ? found->get() : nullptr;
}

const Endpoint* Server::EndpointNamed(std::string_view name) const {
  const Port* port = PortNamed(name);
  return port != nullptr ? &port->endpoint() : nullptr;
}

absl::StatusOr<bool> Server::ReloadTls() {
  absl::StatusOr<std::optional<Tls>> loaded = Tls::Load(context_.options.access);
  if (!loaded.ok()) return loaded.status();
  std::optional<Tls>& tls = *loaded;
  const auto files = [](const Tls& of) { return std::tie(of.certificate_pem, of.key_pem, of.client_ca_pem); };
  if (!tls || files(*tls) == files(*tls_)) return false;
  RXHASH_RETURN_IF_ERROR(tls->CheckCanReplace(*tls_));
  RXHASH_RETURN_IF_ERROR(rpc_->UseTls(*tls));
  if (http_ != nullptr) http_->UseTls(tls->context);
  context_.certificate_expiry = absl::ToUnixSeconds(tls->expiry);
  tls_ = std::move(tls);
  return true;
}

absl::Status Server::WaitUntilReady() {
  absl::Status status = engine_->WaitUntilReady();
  if (status.ok()) status = watchdog_->AwaitFirstAnswer();
  if (status.ok()) status = CheckRoomForAKey(context_.options.engine, engine_->GetSnapshot().host_memory);
  watchdog_->PublishHealth();
  return status.ok() ? context_.Readiness() : status;
}

bool Server::Drain() {
  context_.draining = true;
  watchdog_->PublishHealth();
  Log(LogLevel::kInfo, "draining", {{"open_calls", absl::StrCat(context_.calls.count())}});
  std::this_thread::sleep_for(context_.options.drain_delay);

  const Time deadline = Clock::Steady().Now() + context_.options.drain_timeout;
  context_.calls.CloseStreams();
  const bool answered = engine_->Drain(deadline);
  const bool sent = context_.calls.WaitUntilNone(std::max(deadline, Clock::Steady().Now() + kSendGrace));
  if (!answered || !sent) Log(LogLevel::kWarning, "the drain timeout cut some calls short");
  return answered && sent;
}

}  // namespace rxhash::server
