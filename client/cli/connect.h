// From the options that name servers to a client of them.
#pragma once

#include "client/cli/local_server.h"
#include "rxhash/client.h"

namespace rxhash::cli {

struct Servers {
  std::string names = client::kDefaultServer;
  bool tls = false;
  bool allow_insecure = false;
  std::string ca_file, certificate_file, key_file, server_name, token_file;
  double timeout = 0;
  double retry_for = 60;
  double wait = 0;
  std::unique_ptr<LocalServer> local;  // What Connect starts for `--server local`.

  // Reads the token and the TLS files as they are now.
  absl::StatusOr<client::Options> ReadOptions() const;

  absl::StatusOr<client::Client> Connect();

  // Tells the user what the local server has warned of since the last call, since nobody else reads its log.
  void PassOnLog() const;
};

}  // namespace rxhash::cli
