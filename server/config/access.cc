#include "server/config/access.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "server/base/text.h"

namespace rxhash::server {

Tokens::Digest Tokens::DigestOf(std::string_view token) {
  Digest digest;
  SHA256(reinterpret_cast<const uint8_t*>(token.data()), token.size(), digest.data());
  return digest;
}

absl::Status Tokens::Load() {
  if (path_.empty()) return absl::OkStatus();
  const absl::StatusOr<std::vector<Line>> lines = ReadLines(path_, "--token-file");
  if (!lines.ok()) return lines.status();
  if (lines->empty()) return absl::InvalidArgumentError(absl::StrCat(path_, " holds no token"));
  std::vector<Digest> digests;
  for (const Line& line : *lines) {
    if (!std::all_of(line.text.begin(), line.text.end(), absl::ascii_isgraph)) {
      return absl::InvalidArgumentError(
          absl::StrCat(path_, ":", line.number, ": a token is printable ASCII without spaces, alone on its line"));
    }
    digests.push_back(DigestOf(line.text));
  }
  const std::lock_guard lock(mutex_);
  digests_ = std::move(digests);
  return absl::OkStatus();
}

absl::StatusOr<std::string> Tokens::Admit(std::string_view authorization, std::string_view peer) const {
  if (path_.empty()) return std::string(peer);
  constexpr absl::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(ToAbsl(authorization), kScheme)) {
    return absl::UnauthenticatedError("this server requires the header \"authorization: Bearer TOKEN\"");
  }
  const Digest given = DigestOf(ToStd(absl::StripAsciiWhitespace(ToAbsl(authorization).substr(kScheme.size()))));

  const std::lock_guard lock(mutex_);
  size_t match = 0;
  for (size_t i = 0; i < digests_.size(); ++i) {
    if (CRYPTO_memcmp(given.data(), digests_[i].data(), given.size()) == 0) match = i + 1;
  }
  if (match == 0) return absl::UnauthenticatedError("the bearer token is not one of this server's");
  return digests_.size() > 1 ? absl::StrCat("token ", match) : std::string(peer);
}

}  // namespace rxhash::server
