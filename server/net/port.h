// A listening socket, and the limit on its connections. Each protocol's listener has one.
#pragma once

#include <map>
#include <vector>

#include "engine/system/mutex.h"
#include "server/net/connection.h"
#include "server/net/listening_socket.h"

namespace rxhash::server {

// Why the server closed a connection.
enum class CutReason { kConnectionLimit, kMemoryLimit };
inline constexpr std::array kCutReasons = {CutReason::kConnectionLimit, CutReason::kMemoryLimit};
const char* Name(CutReason reason);

struct PortSnapshot {
  std::string name;
  size_t connection_count = 0;
  size_t connection_limit = 0;
  std::array<uint64_t, kCutReasons.size()> cut_counts{};
};

// The listener accepts from `socket()` whenever MayAccept allows, and passes each new socket to Add. Thread-safe.
class Port {
 public:
  // Descriptors that a port takes beyond its limit, for connections that are cut and not yet closed.
  static constexpr size_t kSpareDescriptors = 4;

  static absl::StatusOr<std::unique_ptr<Port>> Bind(std::string name, const Endpoint& endpoint);

  const std::string& name() const { return name_; }
  const Endpoint& endpoint() const { return socket_.endpoint(); }  // With the port that was bound.
  int socket() const { return socket_.descriptor(); }
  void set_limit(size_t count) { limit_ = count; }

  // False for the moment that a library needs to close what has been cut. Ask again after kClosePause.
  static constexpr auto kClosePause = std::chrono::milliseconds(1);
  bool MayAccept();

  // At the limit this cuts an idle connection to make room, or the new one if all the others are busy.
  std::shared_ptr<Connection> Add(int socket);

  // Neither is ever null. `peer` is in any spelling that PeerName reads.
  std::shared_ptr<Connection> Find(int socket) const;
  std::shared_ptr<Connection> Find(std::string_view peer) const;

  void Cut(const std::shared_ptr<Connection>& connection, CutReason reason);

  // Measures the connections, forgets the closed ones and gives the others. For one thread only, as is the next.
  std::vector<std::shared_ptr<Connection>> Measure();

  // Whether a client waits to be accepted, and none has been since the last call.
  bool IsStuck();

  PortSnapshot GetSnapshot() const;

 private:
  explicit Port(std::string name) : name_(std::move(name)) {}
  std::shared_ptr<Connection> LeastNeeded() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool Forget(const std::shared_ptr<Connection>& connection) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::string name_;
  ListeningSocket socket_;
  // gRPC cannot say which connection of a Unix socket a call came by, so this one stands for them all. While it is
  // busy none of them is idle, and cutting it cuts them all.
  const std::shared_ptr<Connection> all_unix_ = std::make_shared<Connection>();
  std::atomic<size_t> limit_ = 1;
  std::atomic<bool> has_accepted_ = false;

  mutable Mutex mutex_;
  std::map<int, std::shared_ptr<Connection>> by_socket_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, std::shared_ptr<Connection>> by_peer_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::shared_ptr<Connection>> closing_ ABSL_GUARDED_BY(mutex_);
  std::array<uint64_t, kCutReasons.size()> cut_counts_ ABSL_GUARDED_BY(mutex_){};
};

}  // namespace rxhash::server
