// Who may call, and what for: the bearer tokens of --token-file. A line of it is a token and, if wanted, a name and
// rights: "TOKEN name=pool-a may=verify,hash". No error message here quotes the file, since any word may be a secret.
#pragma once

#include <array>
#include <bitset>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/shared_value.h"

namespace rxhash::server {

enum class Right { kVerify, kHash, kNonces, kKeys, kInfo };
inline constexpr std::array<std::string_view, 5> kRightNames = {"verify", "hash", "nonces", "keys", "info"};

// What the log and the metrics call everybody whom the file does not name.
inline constexpr char kUnnamed[] = "unnamed";

// What a token says of whoever holds it.
struct Identity {
  std::string name = kUnnamed;
  std::bitset<kRightNames.size()> rights = ~0U;
  // The client that it counts as when work is divided fairly. Empty unless a name or one of several tokens tells it
  // from other callers.
  std::string client;

  absl::Status Check(Right right) const;
};

struct TokenLine {
  std::string token;
  Identity identity;
};
absl::StatusOr<TokenLine> ParseTokenLine(std::string_view line);

// Thread-safe.
class Tokens {
 public:
  // With an empty path everyone is admitted. Otherwise nobody is, until Load succeeds.
  explicit Tokens(std::string path) : path_(std::move(path)) { entries_.Set(std::make_shared<std::vector<Entry>>()); }

  // Reads the file, or reads it again. On failure the earlier tokens stay.
  absl::Status Load();

  // Checks the value of an `authorization` header, in time that does not depend on how much of a token is right.
  absl::StatusOr<Identity> Identify(std::string_view authorization) const;

  // One for each token.
  std::vector<std::string> Names() const;

 private:
  using Digest = std::array<uint8_t, 32>;
  struct Entry {
    Digest digest;
    Identity identity;
  };
  static Digest DigestOf(std::string_view token);

  const std::string path_;
  SharedValue<std::shared_ptr<const std::vector<Entry>>> entries_;
};

}  // namespace rxhash::server
