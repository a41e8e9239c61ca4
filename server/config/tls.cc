#include "server/config/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "engine/system/status.h"
#include "engine/text/files.h"

namespace rxhash::server {
namespace {

using Certificate = std::shared_ptr<X509>;
using Certificates = std::vector<Certificate>;

absl::Status OpenSslError(const std::string& path, absl::string_view problem) {
  const char* cause = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return absl::InvalidArgumentError(absl::StrCat(path, " ", problem, " (", cause != nullptr ? cause : "no cause", ")"));
}

std::shared_ptr<BIO> ReaderOf(const std::string& pem) {
  return {BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free};
}

// Otherwise OpenSSL would ask the terminal for an encrypted key's passphrase.
int NoPassphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return 0; }

// At least one. `path` is for messages.
absl::StatusOr<Certificates> ParseCertificates(const std::string& pem, const std::string& path) {
  ERR_clear_error();
  const std::shared_ptr<BIO> reader = ReaderOf(pem);
  Certificates certificates;
  while (X509* next = PEM_read_bio_X509_AUX(reader.get(), nullptr, NoPassphrase, nullptr)) {
    certificates.emplace_back(next, X509_free);
  }
  if (certificates.empty() || ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
    return OpenSslError(path, "is not a usable PEM certificate");
  }
  ERR_clear_error();
  // OpenSSL takes a first line that is cut short for a comment.
  const size_t last_end = pem.rfind("-----END");
  if (pem.find("\n-", last_end) != std::string::npos) {
    return absl::InvalidArgumentError(absl::StrCat(path, " is cut short after certificate ", certificates.size()));
  }
  return certificates;
}

absl::Time TimeOf(const ASN1_TIME* date) {
  std::tm fields{};
  ASN1_TIME_to_tm(date, &fields);
  return absl::FromTM(fields, absl::UTCTimeZone());
}

std::string FormatDate(const ASN1_TIME* date) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", TimeOf(date), absl::UTCTimeZone());
}

// Empty while the certificate is valid.
std::string WhyOutOfDate(const Certificate& certificate) {
  const ASN1_TIME* start = X509_get0_notBefore(certificate.get());
  const ASN1_TIME* end = X509_get0_notAfter(certificate.get());
  if (X509_cmp_current_time(end) <= 0) return "expired at " + FormatDate(end);
  return X509_cmp_current_time(start) >= 0 ? "is not valid until " + FormatDate(start) : "";
}

absl::Status UseChain(Tls& tls, const std::string& path) {
  RXHASH_ASSIGN_OR_RETURN(const Certificates chain, ParseCertificates(tls.certificate_pem, path));
  SSL_CTX* context = tls.context.get();
  for (size_t i = 0; i < chain.size(); ++i) {
    if (const std::string fault = WhyOutOfDate(chain[i]); !fault.empty()) {
      return absl::InvalidArgumentError(absl::StrCat("certificate ", i + 1, " of ", path, " ", fault));
    }
    tls.expiry = std::min(tls.expiry, TimeOf(X509_get0_notAfter(chain[i].get())));
    const bool taken = i == 0 ? SSL_CTX_use_certificate(context, chain[i].get()) == 1
                              : SSL_CTX_add1_chain_cert(context, chain[i].get()) == 1;
    if (!taken) return OpenSslError(path, "is not a usable PEM certificate");
  }
  return absl::OkStatus();
}

absl::Status UseKey(SSL_CTX* context, const std::string& pem, const std::string& path) {
  const std::shared_ptr<EVP_PKEY> key(PEM_read_bio_PrivateKey(ReaderOf(pem).get(), nullptr, NoPassphrase, nullptr),
                                      EVP_PKEY_free);
  if (key == nullptr || SSL_CTX_use_PrivateKey(context, key.get()) != 1 || SSL_CTX_check_private_key(context) != 1) {
    return OpenSslError(path, "is not the certificate's private key in unencrypted PEM");
  }
  return absl::OkStatus();
}

absl::Status RequireClientsOf(SSL_CTX* context, const std::string& pem, const std::string& path) {
  RXHASH_ASSIGN_OR_RETURN(const Certificates authorities, ParseCertificates(pem, path));
  // A bundle may keep an old authority beside its successor.
  if (std::ranges::none_of(authorities, &std::string::empty, WhyOutOfDate)) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, " has no valid authority: the first ", WhyOutOfDate(authorities.front())));
  }
  for (const Certificate& authority : authorities) {
    if (X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority.get()) != 1 ||
        SSL_CTX_add_client_CA(context, authority.get()) != 1) {
      return OpenSslError(path, "is not a usable PEM certificate");
    }
  }
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  // OpenSSL refuses to resume a verified client's session without one.
  constexpr std::array<uint8_t, 2> kSessionContext = {'r', 'x'};
  SSL_CTX_set_session_id_context(context, kSessionContext.data(), kSessionContext.size());
  return absl::OkStatus();
}

bool IsRoot(const Certificate& certificate) { return (X509_get_extension_flags(certificate.get()) & EXFLAG_SS) != 0; }

// Whether one of the authorities that this machine trusts has signed it.
bool HasPublicIssuer(const Certificate& certificate) {
  const std::shared_ptr<X509_STORE> roots(X509_STORE_new(), X509_STORE_free);
  const std::shared_ptr<X509_STORE_CTX> check(X509_STORE_CTX_new(), X509_STORE_CTX_free);
  const bool verified = X509_STORE_set_default_paths(roots.get()) == 1 &&
                        X509_STORE_CTX_init(check.get(), roots.get(), certificate.get(), nullptr) == 1 &&
                        X509_verify_cert(check.get()) == 1;
  ERR_clear_error();
  return verified;
}

}  // namespace

absl::StatusOr<std::optional<Tls>> Tls::Load(const AccessOptions& options) {
  if (options.tls_certificate_file.empty()) return std::optional<Tls>();
  Tls tls;
  RXHASH_ASSIGN_OR_RETURN(tls.certificate_pem, ReadSmallFile(options.tls_certificate_file, "--tls-cert"));
  RXHASH_ASSIGN_OR_RETURN(tls.key_pem, ReadSmallFile(options.tls_key_file, "--tls-key"));
  tls.context.reset(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  if (tls.context == nullptr) return OpenSslError("TLS", "cannot start");
  SSL_CTX_set_min_proto_version(tls.context.get(), TLS1_2_VERSION);
  RXHASH_RETURN_IF_ERROR(UseChain(tls, options.tls_certificate_file));
  RXHASH_RETURN_IF_ERROR(UseKey(tls.context.get(), tls.key_pem, options.tls_key_file));
  if (!options.tls_client_ca_file.empty()) {
    RXHASH_ASSIGN_OR_RETURN(tls.client_ca_pem, ReadSmallFile(options.tls_client_ca_file, "--tls-client-ca"));
    RXHASH_RETURN_IF_ERROR(RequireClientsOf(tls.context.get(), tls.client_ca_pem, options.tls_client_ca_file));
  }
  return std::optional(std::move(tls));
}

absl::Status Tls::CheckCanReplace(const Tls& earlier) const {
  RXHASH_ASSIGN_OR_RETURN(const Certificates chain, ParseCertificates(certificate_pem, "--tls-cert"));
  RXHASH_ASSIGN_OR_RETURN(Certificates old_chain, ParseCertificates(earlier.certificate_pem, "--tls-cert"));
  const Certificate old_last = old_chain.back();
  std::erase_if(old_chain, IsRoot);  // Clients have their own copy of it.
  if (chain.size() >= old_chain.size()) return absl::OkStatus();

  // A shorter chain is whole if it still leads to an authority that clients can know.
  const Certificate& last = chain.back();
  const bool has_same_issuer =
      X509_NAME_cmp(X509_get_issuer_name(last.get()), X509_get_issuer_name(old_last.get())) == 0;
  if (has_same_issuer || IsRoot(last) || HasPublicIssuer(last)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("the chain of --tls-cert seems to be cut short: it has ", chain.size(),
                                                 " of the earlier ", old_chain.size(),
                                                 " certificates, and does not reach their authority. ",
                                                 "Append the missing ones or, if it is whole, its root certificate"));
}

}  // namespace rxhash::server
