#include "server/config/tokens.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "engine/errors/errors.h"
#include "engine/system/status.h"
#include "engine/text/files.h"
#include "engine/text/text.h"

namespace rxhash::server {
namespace {

// A name goes into labels, logs and pages as it is.
absl::Status SetName(absl::string_view name, Identity& identity) {
  constexpr size_t kLongest = 64;
  const auto is_plain = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.'; };
  if (name.empty() || name.size() > kLongest || !std::ranges::all_of(name, is_plain) || name == kUnnamed) {
    return absl::InvalidArgumentError("a name is 1 to 64 letters, digits and -_. and is not \"unnamed\"");
  }
  identity.name = std::string(name);
  identity.client = absl::StrCat("name ", name);
  return absl::OkStatus();
}

absl::Status SetRights(absl::string_view list, Identity& identity) {
  identity.rights.reset();
  for (const absl::string_view word : absl::StrSplit(list, ',')) {
    const size_t right = std::ranges::find(kRightNames, ToStd(word)) - kRightNames.begin();
    if (right == kRightNames.size()) {
      return absl::InvalidArgumentError("may= takes verify, hash, nonces, keys and info, with commas and no spaces");
    }
    identity.rights.set(right);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Identity::Check(Right right) const {
  const auto index = static_cast<size_t>(right);
  if (rights.test(index)) return absl::OkStatus();
  return Error(Reason::kPermissionDenied, absl::StrCat("this call needs the right \"", ToAbsl(kRightNames[index]),
                                                       "\", which the server's token file does not give this token"));
}

absl::StatusOr<TokenLine> ParseTokenLine(std::string_view line) {
  const std::vector<absl::string_view> words = absl::StrSplit(ToAbsl(line), absl::ByAnyChar(" \t"), absl::SkipEmpty());
  // Otherwise a line that has lost its token would make a token of a word that anyone can guess.
  if (words.empty() || absl::StartsWith(words[0], "name=") || absl::StartsWith(words[0], "may=")) {
    return absl::InvalidArgumentError("a line must begin with its token");
  }
  if (!std::ranges::all_of(words[0], absl::ascii_isgraph)) {
    return absl::InvalidArgumentError("a token is printable ASCII without spaces");
  }
  TokenLine parsed{.token = std::string(words[0])};
  bool has_name = false, has_rights = false;
  for (size_t i = 1; i < words.size() && words[i].front() != '#'; ++i) {
    if (absl::string_view value = words[i]; absl::ConsumePrefix(&value, "name=") && !std::exchange(has_name, true)) {
      RXHASH_RETURN_IF_ERROR(SetName(value, parsed.identity));
    } else if (value = words[i]; absl::ConsumePrefix(&value, "may=") && !std::exchange(has_rights, true)) {
      RXHASH_RETURN_IF_ERROR(SetRights(value, parsed.identity));
    } else {
      return absl::InvalidArgumentError("only name=NAME and may=RIGHTS, once each, may follow a token");
    }
  }
  return parsed;
}

Tokens::Digest Tokens::DigestOf(std::string_view token) {
  Digest digest;
  SHA256(reinterpret_cast<const uint8_t*>(token.data()), token.size(), digest.data());
  return digest;
}

absl::Status Tokens::Load() {
  if (path_.empty()) return absl::OkStatus();
  RXHASH_ASSIGN_OR_RETURN(const std::vector<NumberedLine> lines, ReadLines(path_, "--token-file"));
  if (lines.empty()) return absl::InvalidArgumentError(absl::StrCat(path_, " holds no token"));
  const auto entries = std::make_shared<std::vector<Entry>>();
  std::map<std::string, Identity> seen;
  for (const NumberedLine& line : lines) {
    const auto refuse = [&](absl::string_view cause) {
      return absl::InvalidArgumentError(absl::StrCat(path_, ":", line.number, ": ", cause));
    };
    absl::StatusOr<TokenLine> parsed = ParseTokenLine(line.text);
    if (!parsed.ok()) return refuse(parsed.status().message());
    Identity& identity = parsed->identity;
    const Identity& first = seen.emplace(parsed->token, identity).first->second;
    if (first.name != identity.name || first.rights != identity.rights) {
      return refuse("an earlier line has the same token, with another name or other rights");
    }
    if (identity.client.empty() && lines.size() > 1) identity.client = absl::StrCat("token ", entries->size() + 1);
    entries->push_back({DigestOf(parsed->token), std::move(identity)});
  }
  entries_.Set(entries);
  return absl::OkStatus();
}

absl::StatusOr<Identity> Tokens::Identify(std::string_view authorization) const {
  if (path_.empty()) return Identity();
  constexpr absl::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(ToAbsl(authorization), kScheme)) {
    return Error(Reason::kUnauthenticated, "this server requires the header \"authorization: Bearer TOKEN\"");
  }
  const Digest given = DigestOf(ToStd(absl::StripAsciiWhitespace(ToAbsl(authorization).substr(kScheme.size()))));

  const auto entries = entries_.Get();
  const Entry* match = nullptr;
  for (const Entry& entry : *entries) {
    if (CRYPTO_memcmp(given.data(), entry.digest.data(), given.size()) == 0) match = &entry;
  }
  if (match == nullptr) return Error(Reason::kUnauthenticated, "the bearer token is not one of this server's");
  return match->identity;
}

std::vector<std::string> Tokens::Names() const {
  const auto entries = entries_.Get();
  std::vector<std::string> names(entries->size());
  std::ranges::transform(*entries, names.begin(), [](const Entry& entry) { return entry.identity.name; });
  return names;
}

}  // namespace rxhash::server
