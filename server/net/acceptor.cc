#include "server/net/acceptor.h"

#include <poll.h>
#include <sys/socket.h>

#include <cstring>

#include "server/base/log.h"

namespace rxhash::server {

void LogAcceptFailure(const Port& port) {
  LogSometimes(LogLevel::kWarning, "cannot accept a connection",
               {{"port", port.name()}, {"cause", std::strerror(errno)}});
}

Acceptor::Acceptor(Port& port, std::function<void(const std::shared_ptr<Connection>&)> serve)
    : port_(port), serve_(std::move(serve)), thread_([this](const std::stop_token& stop) { Run(stop); }) {}

Acceptor::~Acceptor() {
  thread_.request_stop();
  shutdown(port_.socket(), SHUT_RDWR);  // Ends the thread's poll.
}

void Acceptor::Run(const std::stop_token& stop) {
  for (pollfd waiting{.fd = port_.socket(), .events = POLLIN}; poll(&waiting, 1, -1), !stop.stop_requested();) {
    if (!port_.MayAccept()) {
      std::this_thread::sleep_for(Port::kClosePause);
    } else if (const int socket = accept4(port_.socket(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
               socket >= 0) {
      serve_(port_.Add(socket));
    } else if (errno != EAGAIN && errno != ECONNABORTED && !stop.stop_requested()) {
      LogAcceptFailure(port_);
      std::this_thread::sleep_for(kAcceptPause);
    }
  }
}

}  // namespace rxhash::server
