#include "server/access.h"

#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/sha.h>
#include <openssl/ssl.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "server/text.h"

namespace rxhash::server {
namespace {

absl::Status OpenSslError(const std::string& path, absl::string_view problem) {
  const char* cause = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return absl::InvalidArgumentError(absl::StrCat(path, " ", problem, " (", cause != nullptr ? cause : "no cause", ")"));
}

absl::Status ConfigureContext(SSL_CTX* context, const AccessOptions& options) {
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  // Otherwise OpenSSL would ask the terminal for an encrypted key's passphrase.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(context, options.tls_certificate_file.c_str()) != 1) {
    return OpenSslError(options.tls_certificate_file, "is not a usable PEM certificate");
  }
  if (SSL_CTX_use_PrivateKey_file(context, options.tls_key_file.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    return OpenSslError(options.tls_key_file, "is not the certificate's private key in unencrypted PEM");
  }
  if (options.tls_client_ca_file.empty()) return absl::OkStatus();

  if (SSL_CTX_load_verify_locations(context, options.tls_client_ca_file.c_str(), nullptr) != 1) {
    return OpenSslError(options.tls_client_ca_file, "holds no PEM certificate");
  }
  SSL_CTX_set_client_CA_list(context, SSL_load_client_CA_file(options.tls_client_ca_file.c_str()));
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  // OpenSSL refuses to resume a verified client's session without one.
  constexpr std::array<uint8_t, 2> kSessionContext = {'r', 'x'};
  SSL_CTX_set_session_id_context(context, kSessionContext.data(), kSessionContext.size());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::optional<Tls>> Tls::Load(const AccessOptions& options) {
  if (options.tls_certificate_file.empty()) return std::optional<Tls>();
  Tls tls;
  for (const auto& [setting, path, pem] :
       {std::tuple("--tls-cert", &options.tls_certificate_file, &tls.certificate_pem),
        std::tuple("--tls-key", &options.tls_key_file, &tls.key_pem),
        std::tuple("--tls-client-ca", &options.tls_client_ca_file, &tls.client_ca_pem)}) {
    if (path->empty()) continue;
    absl::StatusOr<std::string> content = ReadSmallFile(*path, setting);
    if (!content.ok()) return content.status();
    *pem = *std::move(content);
  }
  tls.context.reset(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  if (tls.context == nullptr) return OpenSslError("TLS", "cannot start");
  if (absl::Status status = ConfigureContext(tls.context.get(), options); !status.ok()) return status;
  return std::optional(std::move(tls));
}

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
