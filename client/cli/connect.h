// From the options that name servers to a client of them.
#pragma once

#include "client/cli/local_server.h"
#include "rxhash/client.h"

namespace rxhash::cli {

// What --server says to have a private server started.
inline constexpr char kLocalServer[] = "local";

struct ServerFlags {
  std::string servers = client::kDefaultServer;
  bool tls = false;
  bool allow_insecure = false;
  bool needs_safe_path = false;  // Refuse plain text beyond loopback even without a token.
  std::string ca_file, certificate_file, key_file, server_name, token_file;
  double timeout = 0;
  double retry_for = 60;
  double wait = 0;
};

// Tells the user what a local server has warned of since the last call, since nobody else reads its log.
void PassOnLog(LocalServer& server);

// Reads the token and the TLS files as they are now. Not for kLocalServer.
absl::StatusOr<client::Options> ReadClientOptions(const ServerFlags& flags);

// For kLocalServer it puts the server into `local`, which must outlive the client's use.
absl::StatusOr<client::Client> ConnectTo(const ServerFlags& flags, std::unique_ptr<LocalServer>& local);

}  // namespace rxhash::cli
