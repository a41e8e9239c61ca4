#include "server/server.h"

#include "absl/strings/str_cat.h"
#include "engine/cpu/pages.h"
#include "engine/system/status.h"
#include "server/http/routes.h"

namespace rxhash::server {
namespace {

// For the last answers to reach clients that are reading.
constexpr auto kSendGrace = std::chrono::seconds(1);

// Under a limit on address space, the threads' stacks may have left no room for any key, and then every request would
// fail.
absl::Status CheckRoomForAKey(const scheduler::Options& options, const keys::MemoryUse& memory) {
  const bool reuses_room = memory.cache_bytes > 0 && memory.cache_bytes + randomx::kCacheSize > memory.budget_bytes;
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

absl::StatusOr<std::unique_ptr<Server>> Server::Start(Options options, service::Devices devices) {
  std::unique_ptr<Server> server(new Server(std::move(options)));
  Context& context = server->context_;
  RXHASH_ASSIGN_OR_RETURN(server->tls_, Tls::Load(context.options.access));
  if (server->tls_) context.certificate_expiry = absl::ToUnixSeconds(server->tls_->expiry);
  context.metrics = Metrics::Create(devices, context.problem_finder);
  RXHASH_RETURN_IF_ERROR(server->ReloadTokens());
  RXHASH_ASSIGN_OR_RETURN(context.service,
                          service::Service::Start(std::move(devices), context.options, Log, context.metrics.get()));
  RXHASH_RETURN_IF_ERROR(server->Listen());
  server->watchdog_.emplace(context, *server->rpc_);
  return server;
}

absl::Status Server::Listen() {
  const Options& options = context_.options;
  Ports& ports = context_.ports;
  for (const auto& [name, endpoint] :
       {std::pair("grpc", std::optional(options.listen)), std::pair("metrics", options.metrics_listen),
        std::pair("http", options.http_listen), std::pair("pool", options.pool_listen)}) {
    if (endpoint) RXHASH_RETURN_IF_ERROR(ports.Open(name, *endpoint));
  }
  if (Port* port = ports.Named("metrics")) {
    RXHASH_ASSIGN_OR_RETURN(monitoring_, HttpListener::Start(*port, {}, NewMonitoringHandler(context_)));
  }
  if (Port* port = ports.Named("http")) {
    const HttpListener::Options http = {options.limits.request_bytes, tls_ ? tls_->context : nullptr};
    RXHASH_ASSIGN_OR_RETURN(http_, HttpListener::Start(*port, http, NewApiHandler(context_)));
  }
  if (Port* port = ports.Named("pool")) {
    RXHASH_ASSIGN_OR_RETURN(pool_, PoolListener::Start(context_, *port));
  }
  RXHASH_ASSIGN_OR_RETURN(rpc_, RpcListener::Start(context_, *ports.Named("grpc"), tls_));

  const auto address = [&ports](const char* name) {
    return ports.Named(name) != nullptr ? ports.Named(name)->endpoint().ToString() : "off";
  };
  const char* tls = options.access.tls_client_ca_file.empty() ? "on" : "mutual";
  Log(LogLevel::kInfo, "listening",
      {{"grpc", address("grpc")},
       {"metrics", address("metrics")},
       {"http", address("http")},
       {"pool", address("pool")},
       {"tls", tls_ ? tls : "off"},
       {"tokens", options.access.token_file.empty() ? "off" : "on"},
       {"max_connections", absl::StrCat(ports.Named("grpc")->GetSnapshot().connection_limit)}});
  WarnOfExposure(options);
  return absl::OkStatus();
}

absl::Status Server::ReloadTokens() {
  absl::Status status = context_.tokens.Load();
  context_.NoteReload(ReloadedFile::kTokens, status);
  for (const std::string& name : context_.tokens.Names()) context_.metrics->AddClient(name);
  return status;
}

absl::StatusOr<bool> Server::ReloadTls() {
  absl::StatusOr<bool> changed = ReplaceTls();
  context_.NoteReload(ReloadedFile::kCertificate, changed.status());
  return changed;
}

absl::StatusOr<bool> Server::ReplaceTls() {
  RXHASH_ASSIGN_OR_RETURN(std::optional<Tls> tls, Tls::Load(context_.options.access));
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
  absl::Status status = context_.service->WaitUntilReady();
  if (status.ok()) status = watchdog_->AwaitFirstAnswer();
  if (status.ok())
    status = CheckRoomForAKey(context_.options.engine, context_.service->engine().GetSnapshot().host_memory);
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
  const bool answered = context_.service->engine().Drain(deadline);
  const Time send_deadline = std::max(deadline, Clock::Steady().Now() + kSendGrace);
  while (context_.calls.count() > 0 && Clock::Steady().Now() < send_deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  const bool sent = context_.calls.count() == 0;
  if (!answered || !sent) Log(LogLevel::kWarning, "the drain timeout cut some calls short");
  return answered && sent;
}

}  // namespace rxhash::server
