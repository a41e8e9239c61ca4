// Starting and ending `rxhash relay`, so that the program notices neither.
#pragma once

#include <sys/types.h>

#include <memory>
#include <string>
#include <vector>

#include "client/drop_in/relay_socket.h"

namespace rxhash::compat {

// A running relay. It is no child of the program, which therefore gets no SIGCHLD for it and never waits for it. It
// ends by itself once the program and the program's forked children have all closed its socket.
class RelayProcess {
 public:
  // The `rxhash` that stands beside this library.
  static const std::string& Program();

  // Gives `flags` to the relay, and `variables` ("NAME=VALUE") as its whole environment.
  static absl::StatusOr<std::unique_ptr<RelayProcess>> Start(std::vector<std::string> flags,
                                                             std::vector<std::string> variables);

  RelayProcess(const RelayProcess&) = delete;
  RelayProcess& operator=(const RelayProcess&) = delete;

  // Kills the relay, which may be hung. A forked child leaves it to the process that started it.
  ~RelayProcess();

  const RelaySocket& socket() const { return socket_; }

 private:
  RelayProcess(RelaySocket socket, pid_t relay);

  const RelaySocket socket_;
  const pid_t relay_;
  const pid_t starter_;
  const bool is_adopted_;  // Linux gives orphans to process 1 or to a subreaper, and the program may be one.
};

}  // namespace rxhash::compat
