#include "server/net/connection.h"

#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "engine/text/text.h"

namespace rxhash::server {
namespace {

// A generous guess at what a request's headers, or the pings and probes between two measurements, take on the wire.
constexpr size_t kFramingBytes = 1024;

// Zero if the descriptor is closed.
uint64_t InodeOf(int descriptor) {
  struct stat file{};
  return fstat(descriptor, &file) == 0 && S_ISSOCK(file.st_mode) ? file.st_ino : 0;
}

}  // namespace

Connection::Connection(int socket, std::string peer)
    : socket_(socket), inode_(InodeOf(socket)), peer_(std::move(peer)) {}

void Connection::NoteTaken(size_t bytes) {
  // HTTP/2's frames and TLS's records add well under a sixteenth.
  taken_bytes_ += bytes + bytes / 16 + kFramingBytes;
}

void Connection::NoteProgress() {
  has_progressed_ = true;
  last_progress_ = Clock::Steady().Now();
}

Connection::Hold Connection::HoldWork(size_t bytes) {
  ++work_count_;
  bytes_at(Stage::kWorking) += bytes;
  return {this, [self = shared_from_this(), bytes](const void*) {
            self->bytes_at(Stage::kWorking) -= bytes;
            --self->work_count_;
          }};
}

Connection::Hold Connection::HoldAnswer(size_t bytes) {
  bytes_at(Stage::kSending) += bytes;
  return {this, [self = shared_from_this(), bytes](const void*) {
            self->bytes_at(Stage::kSending) -= bytes;
            self->NoteProgress();
          }};
}

// Neither gRPC nor libevent tells how much of a request it holds, or can limit that for one connection. So this takes
// what the kernel has received, less what the handlers have taken. Each guess favours the client, and so no error adds
// up over a connection's life.
// The kernel has no such count for a Unix socket.
bool Connection::Measure() {
  const size_t taken = taken_bytes_.exchange(0);  // First, since these bytes must be among those that have arrived.
  tcp_info info{};
  socklen_t size = sizeof info;
  getsockopt(socket_, IPPROTO_TCP, TCP_INFO, &info, &size);
  if (!IsOpen()) return false;
  const size_t arrived = info.tcpi_bytes_received - std::exchange(arrived_bytes_, info.tcpi_bytes_received);
  const size_t held = bytes(Stage::kReceiving) + (arrived > kFramingBytes ? arrived : 0);
  bytes_at(Stage::kReceiving) = held - std::min(held, taken);
  return true;
}

bool Connection::IsSameSocket(int descriptor) const { return inode_ != 0 && InodeOf(descriptor) == inode_; }

void Connection::Cut() const {
  // The copy cannot turn into another socket between the test and the reset.
  const int copy = fcntl(socket_, F_DUPFD_CLOEXEC, 0);
  if (copy < 0) return;
  if (IsSameSocket(copy)) ResetSocket(copy);
  close(copy);
}

std::string PeerName(std::string_view text) {
  std::string bare =
      absl::StrReplaceAll(ToAbsl(text), {{"ipv4:", ""}, {"ipv6:", ""}, {"%5B", ""}, {"%5D", ""}, {"[", ""}, {"]", ""}});
  const size_t colon = bare.rfind(':');
  if (colon == std::string::npos) return bare;
  const std::string zoneless = bare.substr(0, std::min(colon, bare.find('%')));
  const absl::string_view host = absl::StrContains(zoneless, '.') ? absl::StripPrefix(zoneless, "::ffff:") : zoneless;
  const bool ipv6 = absl::StrContains(host, ':');
  return absl::StrCat(ipv6 ? "[" : "", host, ipv6 ? "]" : "", bare.substr(colon));
}

void ResetSocket(int socket) {
  constexpr linger kReset = {.l_onoff = 1, .l_linger = 0};
  setsockopt(socket, SOL_SOCKET, SO_LINGER, &kReset, sizeof kReset);
  shutdown(socket, SHUT_RDWR);
}

}  // namespace rxhash::server
