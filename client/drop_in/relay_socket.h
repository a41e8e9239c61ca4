// How our librandomx talks to `rxhash relay`, the process that calls the server for it. gRPC, Protobuf and OpenSSL stay
// in that process, so they never meet the program's own.
//
// The relay's standard input is a socket, over which it is handed a new socket for each hash. That one already holds
// the three messages of the request, and takes the one of the answer. So no answer can reach the wrong thread or
// process, however late it comes.
#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "engine/cpu/guarded_descriptor.h"

namespace rxhash::compat {

struct RelayMessage {
  // Its first byte, so that no message is empty.
  enum class Kind : char {
    // A request, in this order.
    kAlgorithm,
    kKey,
    kInput,
    // An answer is one of these.
    kHash,
    kRejection,  // Why the server will never take this request, though it may take others.
    kFailure,    // Why there is no answer from a server.
  };

  Kind kind;
  std::string content;
};

// Sole owner of one end of a pair of Unix sockets that carry whole messages. Thread-safe.
class RelaySocket {
 public:
  static absl::StatusOr<std::pair<RelaySocket, RelaySocket>> Pair();

  // As GuardedDescriptor::Adopt.
  static absl::StatusOr<RelaySocket> Adopt(int descriptor);

  // -1 if the program has closed it, and then every call fails.
  int descriptor() const { return descriptor_.number(); }

  // False once either end has closed.
  bool IsConnected() const;

  // These never block or raise a signal. Send fails with InvalidArgument if the socket's buffer has no room.
  absl::Status Send(RelayMessage::Kind kind, std::string_view content) const;
  absl::Status SendSocket(const RelaySocket& socket) const;

  // These block, and fail with Cancelled once the other end has closed. Receive also fails with DeadlineExceeded.
  absl::StatusOr<RelayMessage> Receive(std::chrono::steady_clock::time_point deadline) const;
  absl::StatusOr<RelaySocket> ReceiveSocket() const;

 private:
  explicit RelaySocket(cpu::GuardedDescriptor descriptor) : descriptor_(std::move(descriptor)) {}

  cpu::GuardedDescriptor descriptor_;
};

}  // namespace rxhash::compat
