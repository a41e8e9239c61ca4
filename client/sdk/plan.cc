#include "client/sdk/plan.h"

#include <algorithm>
#include <limits>
#include <map>

#include "client/sdk/connection.h"
#include "client/sdk/each_server.h"

namespace rxhash::client {
namespace {

// One batch runs, and one is on its way back to the client and out again. Two wait, since building a batch's keys on a
// busy GPU takes longer than running a batch.
constexpr int64_t kBatchesOutstanding = 4;
constexpr double kSecondsOutstanding = 1.0;
constexpr int64_t kCallsPerDeviceBatch = 16;
constexpr int64_t kMinCallsPerServer = 8;
// Proxies commonly allow 100 streams on a connection, and the health check takes one.
constexpr int64_t kMaxCalls = 96;

// Two of Monero's keys. A server that sees all of a key's blocks knows at once whether a dataset pays, and it builds
// the next key's cache meanwhile. A slow server takes many seconds over so many, so calls with a deadline stay fewer.
constexpr int64_t kTwoKeysOfBlocks = 4096;

struct Appetite {
  int64_t window = 0;
  int64_t batch_size = 0;
  int64_t queue_count = std::numeric_limits<int32_t>::max();
  int64_t queue_bytes = std::numeric_limits<int32_t>::max();
};

Appetite AppetiteOf(const v1::GetServerInfoResponse& server, const v1::Routing& routing, bool has_deadline) {
  Appetite appetite;
  int64_t largest_batch = 0;
  for (const v1::Device& device : server.devices()) {
    if (!Serves(device, routing)) continue;
    // Left to itself, a CPU starts a key in light mode, and a GPU soon has its dataset.
    const bool light = routing.mode() == v1::MODE_LIGHT || !device.fast().available() ||
                       (routing.mode() == v1::MODE_UNSPECIFIED && device.kind() == v1::DEVICE_KIND_CPU);
    const v1::DeviceMode& mode = light ? device.light() : device.fast();
    appetite.window += std::max(kBatchesOutstanding * mode.full_batch_size() * device.worker_count(),
                                static_cast<int64_t>(kSecondsOutstanding * mode.hashes_per_second()));
    largest_batch = std::max(largest_batch, mode.full_batch_size());
  }
  const v1::Priority priority = routing.priority() == v1::PRIORITY_UNSPECIFIED ? v1::PRIORITY_BULK : routing.priority();
  for (const v1::Queue& queue : server.queues()) {
    if (queue.priority() != priority) continue;
    appetite.queue_count = std::max<int64_t>(queue.max_hash_count(), 1);
    appetite.queue_bytes = std::max<int64_t>(queue.max_size_bytes(), 1);
  }
  appetite.window = std::min(std::max(appetite.window, kMinCallsPerServer), appetite.queue_count);
  appetite.batch_size = std::clamp<int64_t>(appetite.window / kMinCallsPerServer, 1,
                                            std::max<int64_t>(largest_batch / kCallsPerDeviceBatch, 256));
  if (!has_deadline && priority == v1::PRIORITY_BULK) {
    appetite.window = std::max(appetite.window, std::min(kTwoKeysOfBlocks, appetite.queue_count));
  }
  return appetite;
}

using ServersByStart = std::map<std::pair<int64_t, int32_t>, v1::GetServerInfoResponse>;

// A token without the right `info` learns nothing of its server. This stands in for the answer: no devices, and
// limits far below the server's defaults.
v1::GetServerInfoResponse UnknownServer() {
  v1::GetServerInfoResponse server;
  server.mutable_limits()->set_max_item_count(1024);
  server.mutable_limits()->set_max_request_bytes(4 << 20);
  return server;
}

// A proxy passes each call to its next server, so asking until an answer repeats finds them all.
absl::StatusOr<ServersByStart> ServersAt(const Client& address) {
  ServersByStart servers;
  while (servers.size() < kMaxCalls) {
    auto info = address.GetServerInfo();
    if (ReasonOf(info.status()) == v1::ERROR_REASON_PERMISSION_DENIED) info = UnknownServer();
    if (!info.ok() && servers.empty()) return info.status();
    if (!info.ok() || !servers.try_emplace({info->start_time().seconds(), info->start_time().nanos()}, *info).second) {
      break;
    }
  }
  return servers;
}

Plan MakePlan(const ServersByStart& servers, const v1::Routing& routing, const Pacing& pacing, bool has_deadline) {
  constexpr int64_t kEnvelopeBytes = 1024;  // For a request's own fields.
  int64_t window = 0;
  int64_t queue_bytes = 0;
  int64_t batch_size = std::numeric_limits<int32_t>::max();
  int64_t max_batch_size = batch_size;
  int64_t request_bytes = batch_size;
  for (const auto& [start, server] : servers) {
    const Appetite appetite = AppetiteOf(server, routing, has_deadline);
    window += appetite.window;
    queue_bytes += appetite.queue_bytes;
    batch_size = std::min(batch_size, appetite.batch_size);
    max_batch_size = std::min({max_batch_size, server.limits().max_item_count(), appetite.queue_count});
    request_bytes = std::min(request_bytes, server.limits().max_request_bytes());
  }
  if (pacing.window > 0) window = pacing.window;
  batch_size = pacing.batch_size > 0 ? pacing.batch_size : std::max(batch_size, window / kMaxCalls);
  batch_size = std::max<int64_t>(std::min({batch_size, max_batch_size, window}), 1);

  Plan plan;
  plan.batch_size = batch_size;
  plan.call_count = std::clamp<int64_t>(window / batch_size, 1, kMaxCalls);
  plan.max_item_bytes = std::max(request_bytes - kEnvelopeBytes, request_bytes / 2);
  plan.batch_bytes = std::min(plan.max_item_bytes, queue_bytes / plan.call_count);
  return plan;
}

}  // namespace

bool Serves(const v1::Device& device, const v1::Routing& routing) {
  if (device.state() == v1::DEVICE_STATE_FAILED) return false;
  return routing.device_kind() == v1::DEVICE_KIND_UNSPECIFIED ? !device.standby()
                                                              : routing.device_kind() == device.kind();
}

absl::StatusOr<Plan> SurveyAndPlan(const Client& client, const v1::Routing& routing, const Pacing& pacing) {
  RXHASH_ASSIGN_OR_RETURN(const std::vector<Client> addresses, client.EachServer());
  // gRPC sends calls only to the servers that it has reached. A job's first window would otherwise all go to the first.
  Connection::Of(client)->StartConnecting();
  ServersByStart found;
  absl::Status failure;
  for (auto& servers : AskEach(addresses, &ServersAt)) {
    if (servers.ok()) found.merge(*servers);
    // A server's own refusal says more than another address's silence.
    if (!servers.ok() && (failure.ok() || absl::IsUnavailable(failure))) failure = servers.status();
  }
  if (found.empty()) {
    // A client that has reached its servers before waits out their absence, as in any other call.
    if (!Connection::Of(client)->WorthRetrying(failure)) return failure;
    RXHASH_ASSIGN_OR_RETURN(found[{}], client.GetServerInfo());
  }
  Connection::Of(client)->NoteReached();
  return MakePlan(found, routing, pacing, Connection::Of(client)->options().timeout.count() > 0);
}

}  // namespace rxhash::client
