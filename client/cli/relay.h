// `rxhash relay`, which calls the server for our librandomx. client/drop_in/relay_socket.h has what they say.
#pragma once

#include "client/cli/commands.h"

namespace rxhash::cli {

// Serves until standard input closes. Without a client it gives each request the reason.
Outcome RunRelay(const absl::StatusOr<client::Client>& client);

}  // namespace rxhash::cli
