// Who may call: the bearer tokens of --token-file. No error message here quotes a secret.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/shared_value.h"

namespace rxhash::server {

// The tokens of a file, one to a line. Thread-safe.
class Tokens {
 public:
  // With an empty path everyone is admitted. Otherwise nobody is, until Load succeeds.
  explicit Tokens(std::string path) : path_(std::move(path)) { digests_.Set(std::make_shared<std::vector<Digest>>()); }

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
  SharedValue<std::shared_ptr<const std::vector<Digest>>> digests_;
};

}  // namespace rxhash::server
