// Who may call: the settings for that, and bearer tokens. No error message here quotes a secret.
#pragma once

#include <array>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace rxhash::server {

struct AccessOptions {
  std::string tls_certificate_file;
  std::string tls_key_file;
  std::string tls_client_ca_file;
  std::string token_file;
  bool allow_insecure = false;
};

// The tokens of a file, one to a line. Thread-safe.
class Tokens {
 public:
  // With an empty path everyone is admitted. Otherwise nobody is, until Load succeeds.
  explicit Tokens(std::string path) : path_(std::move(path)) {}

  // Reads the file, or reads it again. On failure the earlier tokens stay.
  absl::Status Load();

  // Checks the value of an `authorization` header, in time that does not depend on how much of a token is right.
  // Returns the name that the caller has as a client of the scheduler: its token's if there are several, or else
  // `peer`.
  absl::StatusOr<std::string> Admit(std::string_view authorization, std::string_view peer) const;

 private:
  using Digest = std::array<uint8_t, 32>;
  static Digest DigestOf(std::string_view token);

  const std::string path_;
  mutable std::mutex mutex_;
  std::vector<Digest> digests_;  // Guarded by mutex_.
};

}  // namespace rxhash::server
