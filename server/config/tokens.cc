#include "server/config/tokens.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "engine/errors/errors.h"
#include "engine/system/status.h"
#include "engine/text/files.h"
#include "engine/text/text.h"

namespace rxhash::server {

Tokens::Digest Tokens::DigestOf(std::string_view token) {
  Digest digest;
  SHA256(reinterpret_cast<const uint8_t*>(token.data()), token.size(), digest.data());
  return digest;
}

absl::Status Tokens::Load() {
  if (path_.empty()) return absl::OkStatus();
  RXHASH_ASSIGN_OR_RETURN(const std::vector<NumberedLine> lines, ReadLines(path_, "--token-file"));
  if (lines.empty()) return absl::InvalidArgumentError(absl::StrCat(path_, " holds no token"));
  std::vector<Digest> digests;
  for (const NumberedLine& line : lines) {
    if (!std::all_of(line.text.begin(), line.text.end(), absl::ascii_isgraph)) {
      return absl::InvalidArgumentError(
          absl::StrCat(path_, ":", line.number, ": a token is printable ASCII without spaces, alone on its line"));
    }
    digests.push_back(DigestOf(line.text));
  }
  digests_.Set(std::make_shared<std::vector<Digest>>(std::move(digests)));
  return absl::OkStatus();
}

absl::StatusOr<std::string> Tokens::Admit(std::string_view authorization, std::string_view peer) const {
  if (path_.empty()) return std::string(peer);
  constexpr absl::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(ToAbsl(authorization), kScheme)) {
    return Error(Reason::kUnauthenticated, "this server requires the header \"authorization: Bearer TOKEN\"");
  }
  const Digest given = DigestOf(ToStd(absl::StripAsciiWhitespace(ToAbsl(authorization).substr(kScheme.size()))));

  const auto digests = digests_.Get();
  size_t match = 0;
  for (size_t i = 0; i < digests->size(); ++i) {
    if (CRYPTO_memcmp(given.data(), (*digests)[i].data(), given.size()) == 0) match = i + 1;
  }
  if (match == 0) return Error(Reason::kUnauthenticated, "the bearer token is not one of this server's");
  return digests->size() > 1 ? absl::StrCat("token ", match) : std::string(peer);
}

}  // namespace rxhash::server
