#include "server/config/options.h"

#include <set>

#include "absl/strings/str_cat.h"
#include "engine/keys/host_memory.h"
#include "engine/system/status.h"

namespace rxhash::server {
namespace {

absl::Status CheckAccess(const Options& options) {
  const AccessOptions& access = options.access;
  const bool tls = !access.tls_certificate_file.empty();
  if (tls == access.tls_key_file.empty()) return absl::InvalidArgumentError("--tls-cert and --tls-key go together");
  if (!tls && !access.tls_client_ca_file.empty()) {
    return absl::InvalidArgumentError("--tls-client-ca needs --tls-cert and --tls-key");
  }
  if (options.pool_listen && !options.pool_listen->IsLoopback() && !access.allow_insecure) {
    return absl::InvalidArgumentError(
        absl::StrCat("--pool-listen ", options.pool_listen->ToString(),
                     " is beyond loopback, and its protocol has neither TLS nor tokens: give --allow-insecure"));
  }
  if (tls || access.allow_insecure) return absl::OkStatus();
  const auto refuse = [](const Endpoint& endpoint, const char* danger) {
    return absl::InvalidArgumentError(absl::StrCat(endpoint.ToString(), " is beyond loopback, and ", danger,
                                                   ": give --tls-cert and --tls-key, or else --allow-insecure"));
  };
  const bool tokens = !access.token_file.empty();
  if (const std::optional<Endpoint> api = options.ExposedApi()) {
    return refuse(*api, tokens ? "tokens would cross the network in the clear" : "nothing protects this server");
  }
  if (!tokens && options.metrics_listen && !options.metrics_listen->IsLoopback()) {
    return refuse(*options.metrics_listen, "nothing protects this server");
  }
  return absl::OkStatus();
}

}  // namespace

std::optional<Endpoint> Options::ExposedApi() const {
  if (!listen.IsLoopback()) return listen;
  return http_listen && !http_listen->IsLoopback() ? http_listen : std::nullopt;
}

absl::Status Limits::CheckItemCount(size_t count) const {
  if (count <= item_count) return absl::OkStatus();
  return Error(Reason::kTooManyItems, absl::StrCat("the request has more items than the limit of ", item_count));
}

absl::Status CheckOptions(const Options& options) {
  for (const scheduler::KeyRequest& key : options.engine.warm_keys) {
    RXHASH_RETURN_IF_ERROR(
        service::CheckLength(key.id.bytes, options.item_limits.key_bytes, "key to warm", Reason::kKeyTooLong));
  }
  if (const size_t budget = options.engine.host_memory_bytes; budget != 0 && budget < randomx::kCacheSize) {
    return absl::InvalidArgumentError("--host-memory is less than one key's cache, which takes 256 MiB");
  }
  if (options.limits.InFlightBytes() < 4 * options.limits.request_bytes) {
    return absl::InvalidArgumentError("--max-in-flight must be at least four times --max-request-size");
  }
  return CheckAccess(options);
}

absl::StatusOr<size_t> CachesBesidePins(const scheduler::Options& options) {
  std::set<keys::KeyId> pinned;
  for (const scheduler::KeyRequest& key : options.warm_keys) {
    if (key.pin) pinned.insert(key.id);
  }
  // Keys that are only warmed can take turns in one cache's room.
  const bool others = std::ranges::any_of(options.warm_keys, [&](const auto& key) { return !pinned.contains(key.id); });
  const size_t needed = (pinned.size() + (others ? 1 : 0)) * randomx::kCacheSize;
  const size_t budget = options.host_memory_bytes != 0 ? options.host_memory_bytes : keys::DefaultHostBudget();
  if (needed <= budget) return budget / randomx::kCacheSize - pinned.size();
  return absl::ResourceExhaustedError(absl::StrCat("the keys of --pin-key", others ? " and --warm-key" : "", " need ",
                                                   needed >> 20, " MiB, and --host-memory is ", budget >> 20, " MiB"));
}

}  // namespace rxhash::server
