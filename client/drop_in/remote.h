// Hashes from the server that RXHASH_DROP_IN_SERVER names.
#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "client/drop_in/lock.h"
#include "client/drop_in/relay_process.h"
#include "client/drop_in/settings.h"
#include "engine/randomx/algorithm.h"

namespace rxhash::compat {

// Thread-safe. It starts no thread, and its relay ends when the program does.
class Remote {
 public:
  // Null unless the environment names a server.
  static Remote* Get();

  // Gives nothing if the server is slow, absent or refuses, and for a pause after that. Gives notice when that begins
  // and when it ends. Also gives nothing, with no pause, for a request that cannot be sent or that the server rejects.
  std::optional<Hash256> Hash(const randomx::Algorithm& algorithm, ByteSpan key, ByteSpan input);

 private:
  using Clock = std::chrono::steady_clock;

  // While the server fails, one hash tries it after each pause, and the pauses double. Each try has a new relay, which
  // reads the token and certificates and resolves the names afresh.
  static constexpr std::chrono::seconds kFirstPause{1};
  static constexpr std::chrono::seconds kLongestPause{60};

  struct Outage {
    Clock::duration pause;
    Clock::time_point next_try;
  };

  explicit Remote(ServerSettings settings) : settings_(std::move(settings)) {}

  bool MayTry();
  void NoteOutcome(const absl::Status& status);
  void NoteRejection(const absl::Status& status);
  absl::StatusOr<Hash256> Ask(std::pair<RelaySocket, RelaySocket> sockets);
  absl::Status HandToRelay(const RelaySocket& request);

  const ServerSettings settings_;
  Mutex mutex_;
  std::unique_ptr<RelayProcess> relay_ ABSL_GUARDED_BY(mutex_);
  std::optional<Outage> outage_ ABSL_GUARDED_BY(mutex_);
  uint64_t rejection_count_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t next_noticed_rejection_ ABSL_GUARDED_BY(mutex_) = 1;
};

}  // namespace rxhash::compat
