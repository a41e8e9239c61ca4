#include "client/cli/connect.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "client/cli/output.h"
#include "client/cli/progress.h"
#include "engine/system/status.h"
#include "engine/text/files.h"

namespace rxhash::cli {
namespace {

// The first word of the first line that is not blank or a comment, so that a line of a server's own file will do.
absl::StatusOr<std::string> ReadToken(const std::string& path) {
  if (path.empty())
    return std::string(absl::StripAsciiWhitespace(absl::NullSafeStringView(std::getenv("RXHASH_CLIENT_TOKEN"))));
  RXHASH_ASSIGN_OR_RETURN(const auto lines, ReadLines(path, "--token-file or RXHASH_CLIENT_TOKEN_FILE"));
  if (lines.empty()) return absl::InvalidArgumentError(path + " holds no token");
  return lines.front().text.substr(0, lines.front().text.find_first_of(" \t"));
}

absl::StatusOr<std::string> ReadPem(const std::string& path, std::string_view setting) {
  if (path.empty()) return "";
  RXHASH_ASSIGN_OR_RETURN(std::string text, ReadSmallFile(path, setting));
  if (text.empty()) return absl::InvalidArgumentError(path + " is empty");
  return text;
}

}  // namespace

absl::StatusOr<client::Options> Servers::ReadOptions() const {
  client::Options options{.servers = absl::StrSplit(local ? local->address() : names, ',', absl::SkipWhitespace()),
                          .allow_insecure = allow_insecure,
                          .timeout = Milliseconds(timeout),
                          .retry_for = Milliseconds(retry_for)};
  if (local) return options;
  RXHASH_ASSIGN_OR_RETURN(options.token, ReadToken(token_file));
  if (!tls && (ca_file + certificate_file + key_file + server_name).empty()) return options;
  client::TlsOptions& files = options.tls.emplace(client::TlsOptions{.server_name = server_name});
  RXHASH_ASSIGN_OR_RETURN(files.root_certificates, ReadPem(ca_file, "--tls-ca or RXHASH_CLIENT_TLS_CA"));
  RXHASH_ASSIGN_OR_RETURN(files.certificate_chain, ReadPem(certificate_file, "--tls-cert or RXHASH_CLIENT_TLS_CERT"));
  RXHASH_ASSIGN_OR_RETURN(files.private_key, ReadPem(key_file, "--tls-key or RXHASH_CLIENT_TLS_KEY"));
  return options;
}

absl::StatusOr<client::Client> Servers::Connect() {
  if (names == "local") {
    RXHASH_ASSIGN_OR_RETURN(local, LocalServer::Start({}));
  }
  RXHASH_ASSIGN_OR_RETURN(const client::Options options, ReadOptions());
  RXHASH_ASSIGN_OR_RETURN(client::Client client, client::Client::Connect(options));
  if (wait > 0) RXHASH_RETURN_IF_ERROR(client.WaitUntilReady(Milliseconds(wait)));
  if (!local) return client;
  RXHASH_ASSIGN_OR_RETURN(const v1::GetServerInfoResponse info, client.GetServerInfo());
  Warn("started a server for this command: " + info.backend_reason());
  PassOnLog();
  return client;
}

void Servers::PassOnLog() const {
  if (!local) return;
  for (const std::string& line : local->TakeLogLines()) Warn("the server logged: " + line);
}

}  // namespace rxhash::cli
