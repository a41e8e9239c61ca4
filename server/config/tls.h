// The server's TLS identity. No error message here quotes a secret.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/config/options.h"

struct ssl_ctx_st;

namespace rxhash::server {

// Each file is read once. gRPC gets those bytes, and HTTP a context made from them, so both serve what was checked
// even if a file is being rewritten.
struct Tls {
  // Nothing if `options` names no certificate. Fails for files with which no client could connect: a certificate that
  // is cut short or out of date, or a key that is not the certificate's.
  static absl::StatusOr<std::optional<Tls>> Load(const AccessOptions& options);

  // Fails if the chain seems to have lost its last certificates. A file that is cut between two certificates is sound
  // in itself, so only the chain that it would replace can show that.
  absl::Status CheckCanReplace(const Tls& earlier) const;

  std::string certificate_pem;
  std::string key_pem;
  std::string client_ca_pem;  // Empty unless clients must present a certificate.
  std::shared_ptr<ssl_ctx_st> context;
  absl::Time expiry = absl::InfiniteFuture();  // Of the chain's first certificate to expire.
};

}  // namespace rxhash::server
