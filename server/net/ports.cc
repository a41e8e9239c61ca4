#include "server/net/ports.h"

#include <algorithm>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "engine/system/status.h"
#include "server/base/process.h"

namespace rxhash::server {
namespace {

// Kept from the ports, for files and for the libraries' own use.
constexpr size_t kReservedDescriptors = 32;

struct Holder {
  Port* port;
  std::shared_ptr<Connection> connection;
  size_t bytes;
  size_t client_bytes;  // Those among them that wait for the client, and not for the engine.
  Time last_progress;
};

// Spares those with no more than `small_bytes`, such as a pool that sends shares. Of the others, those go first that
// keep the server waiting, and then those that have gone longest without progress.
void CutLargeHolders(std::vector<Holder> holders, size_t excess_bytes, size_t small_bytes) {
  std::erase_if(holders, [&](const Holder& holder) { return holder.bytes <= small_bytes; });
  std::ranges::sort(holders, {},
                    [&](const Holder& it) { return std::tuple(it.client_bytes <= small_bytes, it.last_progress); });
  for (const Holder& holder : holders) {
    holder.port->Cut(holder.connection, CutReason::kMemoryLimit);
    if (holder.bytes >= excess_bytes) return;
    excess_bytes -= holder.bytes;
  }
}

}  // namespace

absl::Status Ports::Open(std::string name, const Endpoint& endpoint) {
  RXHASH_ASSIGN_OR_RETURN(std::unique_ptr<Port> port, Port::Bind(std::move(name), endpoint));
  ports_.push_back(std::move(port));

  const size_t limit = DescriptorLimit();
  const size_t kept = OpenDescriptorCount() + kReservedDescriptors + ports_.size() * Port::kSpareDescriptors;
  if (limit < kept + ports_.size()) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the limit of ", limit, " open files (ulimit -n) leaves none for connections"));
  }
  for (const auto& each : ports_) each->set_limit(std::min(connection_limit_, (limit - kept) / ports_.size()));
  return absl::OkStatus();
}

Port* Ports::Named(std::string_view name) const {
  const auto found = std::ranges::find(ports_, name, &Port::name);
  return found != ports_.end() ? found->get() : nullptr;
}

Duration Ports::Enforce() {
  std::vector<Holder> holders;
  BytesByStage sums{};
  size_t total = 0;
  for (const auto& port : ports_) {
    for (std::shared_ptr<Connection>& connection : port->Measure()) {
      BytesByStage bytes;
      for (size_t i = 0; i < kStages.size(); ++i) sums[i] += bytes[i] = connection->bytes(kStages[i]);
      const auto [receiving, working, sending] = bytes;
      const Time progress = connection->last_progress();
      holders.push_back(
          {port.get(), std::move(connection), receiving + working + sending, receiving + sending, progress});
      total += holders.back().bytes;
    }
  }
  std::ranges::copy(sums, bytes_.begin());
  crowded_ = total > byte_limit_ / 2;
  const size_t count = holders.size();
  if (total > byte_limit_) {
    CutLargeHolders(std::move(holders), total - byte_limit_, byte_limit_ / std::max(count, connection_limit_));
  }
  // A connection takes about a microsecond to measure, so this keeps the cost near a hundredth of a core.
  return std::chrono::milliseconds(20) + count * std::chrono::microseconds(100);
}

PortsSnapshot Ports::GetSnapshot() const {
  PortsSnapshot snapshot{.byte_limit = byte_limit_};
  for (const auto& port : ports_) snapshot.ports.push_back(port->GetSnapshot());
  std::ranges::copy(bytes_, snapshot.bytes.begin());
  return snapshot;
}

}  // namespace rxhash::server
