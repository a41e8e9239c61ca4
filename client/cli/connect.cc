#include "client/cli/connect.h"

#include <cstring>
#include <fstream>
#include <sstream>

#include "absl/strings/str_split.h"
#include "client/cli/output.h"
#include "client/cli/progress.h"
#include "client/sdk/connection.h"
#include "client/tables/cells.h"
#include "client/tables/csv.h"
#include "engine/system/status.h"

namespace rxhash::cli {
namespace {

// The path of no file is left unquoted, since the flag may hold a secret by mistake.
absl::StatusOr<std::string> ReadSmallFile(const std::string& path, const std::string& flag) {
  if (path.empty()) return "";
  std::ifstream file(path, std::ios::binary);
  if (!file) return absl::NotFoundError("cannot read the file that " + flag + " names: " + std::strerror(errno));
  std::string text(size_t{4} << 20, '\0');
  text.resize(file.read(text.data(), static_cast<std::streamsize>(text.size())).gcount());
  if (text.empty() || !file.eof())
    return absl::InvalidArgumentError(path + " is empty, unreadable or longer than 4 MiB");
  return text;
}

// The first line that is not blank or a comment, so that a server's own file will do.
absl::StatusOr<std::string> ReadToken(const std::string& path) {
  if (path.empty()) {
    const char* token = std::getenv("RXHASH_CLIENT_TOKEN");
    return std::string(tables::Trimmed(token == nullptr ? "" : token));
  }
  auto text = ReadSmallFile(path, "--token-file or RXHASH_CLIENT_TOKEN_FILE");
  if (!text.ok()) return text;
  std::istringstream stream(*text);
  tables::LineReader lines(stream);
  for (auto line = lines.Next(); line.ok() && *line; line = lines.Next()) {
    const std::string_view token = tables::Trimmed(**line);
    if (!token.empty() && !token.starts_with('#')) return std::string(token);
  }
  return absl::InvalidArgumentError(path + " holds no token in UTF-8 text");
}

absl::StatusOr<client::Client> ConnectToLocal(const ServerFlags& flags, std::unique_ptr<LocalServer>& local) {
  auto server = LocalServer::Start({});
  if (!server.ok()) return server.status();
  local = *std::move(server);
  auto client = client::Client::Connect({.servers = {local->address()},
                                         .timeout = Milliseconds(flags.timeout),
                                         .retry_for = Milliseconds(flags.retry_for)});
  const auto info = client.ok() ? client->GetServerInfo() : client.status();
  if (!info.ok()) return info.status();
  Warn("started a server for this command: " + info->backend_reason());
  PassOnLog(*local);
  return client;
}

}  // namespace

void PassOnLog(LocalServer& server) {
  for (const std::string& line : server.TakeLogLines()) Warn("the server logged: " + line);
}

absl::StatusOr<client::Options> ReadClientOptions(const ServerFlags& flags) {
  const auto roots = ReadSmallFile(flags.ca_file, "--tls-ca or RXHASH_CLIENT_TLS_CA");
  const auto certificate = ReadSmallFile(flags.certificate_file, "--tls-cert or RXHASH_CLIENT_TLS_CERT");
  const auto key = ReadSmallFile(flags.key_file, "--tls-key or RXHASH_CLIENT_TLS_KEY");
  const auto token = ReadToken(flags.token_file);
  for (const auto* text : {&roots, &certificate, &key, &token}) {
    if (!text->ok()) return text->status();
  }
  client::Options options{.servers = absl::StrSplit(flags.servers, ',', absl::SkipWhitespace()),
                          .token = *token,
                          .allow_insecure = flags.allow_insecure,
                          .timeout = Milliseconds(flags.timeout),
                          .retry_for = Milliseconds(flags.retry_for)};
  if (flags.tls || !(*roots + *certificate + *key + flags.server_name).empty()) {
    options.tls = client::TlsOptions{*roots, *certificate, *key, flags.server_name};
  }
  return options;
}

absl::StatusOr<client::Client> ConnectTo(const ServerFlags& flags, std::unique_ptr<LocalServer>& local) {
  if (flags.servers == kLocalServer) return ConnectToLocal(flags, local);
  RXHASH_ASSIGN_OR_RETURN(const client::Options options, ReadClientOptions(flags));
  if (flags.needs_safe_path) RXHASH_RETURN_IF_ERROR(client::CheckSafePath(options, "hashes"));
  auto client = client::Client::Connect(options);
  if (!client.ok() || flags.wait == 0) return client;
  if (absl::Status status = client->WaitUntilReady(Milliseconds(flags.wait)); !status.ok()) return status;
  return client;
}

}  // namespace rxhash::cli
