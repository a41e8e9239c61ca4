// Clients that misbehave, for tests and benchmarks of a server on 127.0.0.1. Link rxhash_rude_clients.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace rxhash::test {

// A connection to the port of `address`, or to unix:PATH, that says nothing unless told to.
class RawConnection {
 public:
  explicit RawConnection(const std::string& address);
  RawConnection(const RawConnection&) = delete;
  RawConnection& operator=(const RawConnection&) = delete;
  ~RawConnection();

  bool connected() const { return connected_; }
  bool Send(std::string_view bytes) const;

  // With what arrives next. False if the connection ends first, or nothing comes for `patience`.
  bool Fill(std::string& bytes, std::chrono::milliseconds patience) const;

  bool WasClosedByServer() const;

 private:
  int socket_;
  bool connected_;
};

// One gRPC call on a connection of its own, in bare HTTP/2. It never finishes its request unless told to, and never
// makes room for more than the first 64 KiB of responses.
class RawCall {
 public:
  // `path` is like "/rxhash.v1.RxHashService/Verify".
  RawCall(const std::string& address, const std::string& path, const std::string& token = "");

  // Sends a message but for its last `withheld` bytes, as far as the server makes room within `patience` each time.
  // Gives how many bytes of the message went out.
  size_t SendMessage(std::string_view message, size_t withheld = 0,
                     std::chrono::milliseconds patience = std::chrono::seconds(30));

  const RawConnection& connection() const { return connection_; }

 private:
  bool ReadFrame(std::chrono::milliseconds patience);

  RawConnection connection_;
  int64_t initial_window_ = 65'535;
  int64_t call_window_ = initial_window_;
  int64_t connection_window_ = initial_window_;
};

// A VerifyStreamRequest or VerifyRequest whose items all lack a key, so that it gets a long answer for no hashing.
std::string KeylessItems(size_t count, bool for_stream);

}  // namespace rxhash::test
