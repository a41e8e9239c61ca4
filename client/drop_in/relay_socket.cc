#include "client/drop_in/relay_socket.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>

#include "engine/crypto/bytes.h"
#include "engine/system/status.h"

namespace rxhash::compat {
namespace {

constexpr int kSendFlags = MSG_DONTWAIT | MSG_NOSIGNAL;

// A message of one byte, with room for a descriptor.
struct DescriptorMessage {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr header{.msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
};

}  // namespace

absl::StatusOr<std::pair<RelaySocket, RelaySocket>> RelaySocket::Pair() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
    return absl::ErrnoToStatus(errno, "cannot make a socket");
  }
  // Both are adopted before either is checked, so that neither stays open after a failure.
  absl::StatusOr<RelaySocket> first = Adopt(ends[0]);
  absl::StatusOr<RelaySocket> second = Adopt(ends[1]);
  RXHASH_RETURN_IF_ERROR(first.status());
  RXHASH_RETURN_IF_ERROR(second.status());
  return std::pair(*std::move(first), *std::move(second));
}

absl::StatusOr<RelaySocket> RelaySocket::Adopt(int descriptor) {
  RXHASH_ASSIGN_OR_RETURN(auto guarded, cpu::GuardedDescriptor::Adopt(descriptor, "cannot keep a socket"));
  return RelaySocket(std::move(guarded));
}

bool RelaySocket::IsConnected() const {
  pollfd watched{descriptor(), 0, 0};
  return watched.fd >= 0 && TEMP_FAILURE_RETRY(poll(&watched, 1, 0)) == 0;
}

absl::Status RelaySocket::Send(RelayMessage::Kind kind, std::string_view content) const {
  iovec parts[] = {{&kind, sizeof kind}, {const_cast<char*>(content.data()), content.size()}};
  const msghdr header{.msg_iov = parts, .msg_iovlen = std::size(parts)};
  if (sendmsg(descriptor(), &header, kSendFlags) >= 0) return absl::OkStatus();
  if (errno != EMSGSIZE && errno != EAGAIN) return absl::ErrnoToStatus(errno, "cannot send a message");
  return absl::InvalidArgumentError(std::to_string(content.size()) + " bytes do not fit in a socket's buffer");
}

absl::Status RelaySocket::SendSocket(const RelaySocket& socket) const {
  DescriptorMessage message;
  cmsghdr* const control = CMSG_FIRSTHDR(&message.header);
  control->cmsg_level = SOL_SOCKET;
  control->cmsg_type = SCM_RIGHTS;
  control->cmsg_len = CMSG_LEN(sizeof(int));
  StoreBytes(CMSG_DATA(control), socket.descriptor());
  if (sendmsg(descriptor(), &message.header, kSendFlags) < 0)
    return absl::ErrnoToStatus(errno, "cannot reach the relay");
  return absl::OkStatus();
}

absl::StatusOr<RelayMessage> RelaySocket::Receive(std::chrono::steady_clock::time_point deadline) const {
  for (pollfd watched{descriptor(), POLLIN, 0}; watched.revents == 0;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
    const int ready = poll(&watched, 1, static_cast<int>(std::clamp<int64_t>(left.count(), 0, INT_MAX)));
    if (ready == 0) return absl::DeadlineExceededError("no answer came in time");
    if (ready < 0 && errno != EINTR) return absl::ErrnoToStatus(errno, "cannot wait for a message");
  }
  const int number = descriptor();
  const ssize_t size = recv(number, nullptr, 0, MSG_DONTWAIT | MSG_PEEK | MSG_TRUNC);
  if (size == 0) return absl::CancelledError("the other end has closed");
  std::string bytes(std::max<ssize_t>(size, 0), '\0');
  if (size < 0 || recv(number, bytes.data(), bytes.size(), MSG_DONTWAIT) != size) {
    return absl::ErrnoToStatus(errno, "cannot read a message");
  }
  return RelayMessage{static_cast<RelayMessage::Kind>(bytes[0]), bytes.substr(1)};
}

absl::StatusOr<RelaySocket> RelaySocket::ReceiveSocket() const {
  DescriptorMessage message;
  const ssize_t size = TEMP_FAILURE_RETRY(recvmsg(descriptor(), &message.header, MSG_CMSG_CLOEXEC));
  if (size < 0) return absl::ErrnoToStatus(errno, "cannot read a request");
  if (size == 0) return absl::CancelledError("the other end has closed");
  const cmsghdr* const control = CMSG_FIRSTHDR(&message.header);
  if (control == nullptr) return absl::ResourceExhaustedError("a request came without its socket");
  return Adopt(LoadBytes<int>(CMSG_DATA(control)));
}

}  // namespace rxhash::compat
