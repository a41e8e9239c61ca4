#include "tests/server/rude_clients.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "rxhash/v1/rxhash.pb.h"

namespace rxhash::test {
namespace {

// From RFC 9113.
enum FrameType : char { kData = 0, kHeaders = 1, kReset = 3, kSettings = 4, kPing = 6, kGoAway = 7, kWindowUpdate = 8 };
constexpr char kAcknowledge = 1, kEndHeaders = 4;
constexpr uint32_t kInitialWindowSetting = 4;
constexpr int64_t kMostFrameBytes = 16'384;

std::string BigEndian(size_t value, int size) {
  std::string bytes;
  while (size-- > 0) bytes += static_cast<char>(value >> (8 * size));
  return bytes;
}

uint32_t FromBigEndian(std::string_view bytes) {
  uint32_t value = 0;
  for (const char byte : bytes) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

std::string Frame(FrameType type, char flags, uint32_t stream, std::string_view payload) {
  return BigEndian(payload.size(), 3) + static_cast<char>(type) + flags + BigEndian(stream, 4) + std::string(payload);
}

// A literal of RFC 7541, whose parts are under 127 bytes.
std::string HeaderField(const std::string& name, const std::string& value) {
  return BigEndian(name.size(), 2) + name + BigEndian(value.size(), 1) + value;
}

}  // namespace

RawConnection::RawConnection(const std::string& address)
    : socket_(socket(address.starts_with("unix:") ? AF_UNIX : AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  if (address.starts_with("unix:")) {
    sockaddr_un file{.sun_family = AF_UNIX};
    address.copy(file.sun_path, sizeof file.sun_path - 1, address.find(':') + 1);
    connected_ = connect(socket_, reinterpret_cast<const sockaddr*>(&file), sizeof file) == 0;
    return;
  }
  const auto port = static_cast<uint16_t>(std::stoi(address.substr(address.rfind(':') + 1)));
  const sockaddr_in peer{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  connected_ = connect(socket_, reinterpret_cast<const sockaddr*>(&peer), sizeof peer) == 0;
}

RawConnection::~RawConnection() { close(socket_); }

bool RawConnection::Send(std::string_view bytes) const {
  return send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
}

bool RawConnection::Fill(std::string& bytes, std::chrono::milliseconds patience) const {
  pollfd watch{.fd = socket_, .events = POLLIN};
  return bytes.empty() || (poll(&watch, 1, static_cast<int>(patience.count())) > 0 &&
                           recv(socket_, bytes.data(), bytes.size(), MSG_WAITALL) == std::ssize(bytes));
}

bool RawConnection::WasClosedByServer() const {
  pollfd watch{.fd = socket_, .events = POLLRDHUP};
  return poll(&watch, 1, 0) > 0;
}

RawCall::RawCall(const std::string& address, const std::string& path, const std::string& token) : connection_(address) {
  std::string headers = HeaderField(":method", "POST") + HeaderField(":scheme", "http") + HeaderField(":path", path) +
                        HeaderField(":authority", "test") + HeaderField("te", "trailers") +
                        HeaderField("content-type", "application/grpc");
  if (!token.empty()) headers += HeaderField("authorization", "Bearer " + token);
  connection_.Send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + Frame(kSettings, 0, 0, "") +
                   Frame(kHeaders, kEndHeaders, 1, headers));
}

size_t RawCall::SendMessage(std::string_view message, size_t withheld, std::chrono::milliseconds patience) {
  std::string prefix = BigEndian(message.size(), 5);
  message.remove_suffix(withheld);
  size_t sent = 0;
  while (sent < message.size() || !prefix.empty()) {
    const int64_t room = std::min({call_window_, connection_window_, kMostFrameBytes}) - std::ssize(prefix);
    if (room <= 0) {
      if (ReadFrame(patience)) continue;
      break;
    }
    const std::string_view part = message.substr(sent, room);
    const std::string payload = std::exchange(prefix, "").append(part);
    if (!connection_.Send(Frame(kData, 0, 1, payload))) break;
    sent += part.size();
    call_window_ -= std::ssize(payload);
    connection_window_ -= std::ssize(payload);
  }
  return sent;
}

// False if the call has ended, or nothing comes.
bool RawCall::ReadFrame(std::chrono::milliseconds patience) {
  std::string head(9, '\0');
  if (!connection_.Fill(head, patience)) return false;
  std::string payload(FromBigEndian(head.substr(0, 3)), '\0');
  if (!connection_.Fill(payload, patience)) return false;
  const char type = head[3];
  const bool is_request = (head[4] & kAcknowledge) == 0;
  if (type == kWindowUpdate)
    (FromBigEndian(head.substr(5)) == 0 ? connection_window_ : call_window_) += FromBigEndian(payload);
  if (type == kPing && is_request) connection_.Send(Frame(kPing, kAcknowledge, 0, payload));
  if (type == kSettings && is_request) {
    for (size_t i = 0; i < payload.size(); i += 6) {
      if (FromBigEndian(payload.substr(i, 2)) != kInitialWindowSetting) continue;
      const int64_t window = FromBigEndian(payload.substr(i + 2, 4));
      call_window_ += window - std::exchange(initial_window_, window);
    }
    connection_.Send(Frame(kSettings, kAcknowledge, 0, ""));
  }
  return type != kReset && type != kGoAway;
}

std::string KeylessItems(size_t count, bool for_stream) {
  v1::VerifyStreamRequest request;
  for (size_t i = 0; i < count; ++i) request.mutable_batch()->add_items();
  return for_stream ? request.SerializeAsString() : request.batch().SerializeAsString();
}

}  // namespace rxhash::test
