#include "client/drop_in/settings.h"

#include <unistd.h>

#include <cstdlib>
#include <string_view>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "client/drop_in/notice.h"
#include "engine/randomx/rounding.h"

namespace rxhash::compat {
namespace {

// Time for a busy server to build a new key's cache.
constexpr std::chrono::seconds kDefaultTimeout{5};

std::string Variable(const char* name) {
  const char* const value = secure_getenv(name);
  return value != nullptr ? value : "";
}

std::chrono::milliseconds TimeoutFromEnvironment() {
  const std::string text = Variable("RXHASH_CLIENT_TIMEOUT");
  if (text.empty()) return kDefaultTimeout;
  const randomx::ScopedRounding callers_rounding(0);
  if (double seconds = 0; absl::SimpleAtod(text, &seconds) && seconds > 0 && seconds <= 3600) {
    return std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(seconds));
  }
  Notice(absl::StrCat("RXHASH_CLIENT_TIMEOUT is not a number of seconds above 0 and up to 3600; using ",
                      kDefaultTimeout.count()));
  return kDefaultTimeout;
}

// The LD_ variables tell the loader of the program's own libraries. Of ours, only the client's concern a relay.
bool ConcernsRelay(std::string_view variable) {
  return variable.starts_with("RXHASH_CLIENT_") || !(variable.starts_with("RXHASH_") || variable.starts_with("LD_"));
}

std::vector<std::string> RelayVariables(const std::string& servers) {
  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (ConcernsRelay(*variable)) variables.emplace_back(*variable);
  }
  // A token that was set for the command line's server must not reach another.
  const std::string command_lines = Variable("RXHASH_SERVER");
  const auto is_token = [](const std::string& variable) { return variable.starts_with("RXHASH_CLIENT_TOKEN"); };
  if (!command_lines.empty() && command_lines != servers && std::erase_if(variables, is_token) > 0) {
    Notice("sending no token, since RXHASH_SERVER names another server; unset it if the token is for this one");
  }
  return variables;
}

}  // namespace

std::optional<ServerSettings> ReadServerSettings() {
  const std::string servers = Variable("RXHASH_DROP_IN_SERVER");
  if (servers.empty()) return std::nullopt;
  return ServerSettings{servers, TimeoutFromEnvironment(), RelayVariables(servers)};
}

}  // namespace rxhash::compat
