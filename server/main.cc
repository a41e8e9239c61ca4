// rxhashd. Exit status: 0 after a signal to stop, 1 if it cannot serve, 2 for bad settings.
#include <unistd.h>

#include <filesystem>
#include <iostream>

#include "engine/text/text.h"
#include "server/base/line_writer.h"
#include "server/base/process.h"
#include "server/config/tls.h"
#include "server/config/tokens.h"
#include "server/supervisor.h"

namespace rxhash::server {
namespace {

constexpr int kBadSettings = 2;

// As deploy/systemd has them.
constexpr char kServiceUser[] = "rxhash";
constexpr char kServiceFolder[] = "/etc/rxhash/";

// Before the shared libraries' constructors, since gRPC's opens descriptors.
[[gnu::used, gnu::section(".preinit_array")]] void (*const kFirstOfAll)() = FillStandardDescriptors;

std::map<std::string, std::string> Environment() {
  std::map<std::string, std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (const size_t equals = text.find('='); equals != std::string_view::npos) {
      variables.emplace(text.substr(0, equals), text.substr(equals + 1));
    }
  }
  return variables;
}

absl::Status CheckFiles(const AccessOptions& access) {
  absl::Status status = Tls::Load(access).status();
  status.Update(Tokens(access.token_file).Load());
  return status;
}

int BadSettings(const absl::Status& status, std::string_view preface = "") {
  std::cerr << "rxhashd: " << preface << Printable(ToStd(status.message())) << '\n';
  return kBadSettings;
}

// Root can read files that the service cannot, so the service's settings are checked with the service's rights.
int CheckConfig(const std::vector<std::string>& arguments, const Invocation& invocation) {
  if (const auto room = CachesBesidePins(invocation.options.engine); !room.ok()) return BadSettings(room.status());
  std::error_code ignored;
  const std::string path = std::filesystem::absolute(invocation.config_path, ignored).lexically_normal();
  if (path.starts_with(kServiceFolder) && BecomeUser(kServiceUser)) {
    absl::Status status = ReadInvocation(arguments, Environment()).status();
    status.Update(CheckFiles(invocation.options.access));
    if (!status.ok()) return BadSettings(status, std::string("as the service's user, ") + kServiceUser + ": ");
  }
  LogSettingsWarnings(invocation);
  LineWriter::StandardError().Flush();
  return 0;
}

int Main(const std::vector<std::string>& arguments) {
  const absl::StatusOr<Invocation> invocation = ReadInvocation(arguments, Environment());
  if (!invocation.ok()) return BadSettings(invocation.status());
  if (!invocation->text.empty()) {
    std::cout << invocation->text;
    return 0;
  }
  if (const absl::Status status = CheckFiles(invocation->options.access); !status.ok()) return BadSettings(status);
  ConfigureLog(invocation->options.log_format, invocation->options.log_level);
  return invocation->check_only ? CheckConfig(arguments, *invocation) : Supervise(*invocation);
}

}  // namespace
}  // namespace rxhash::server

int main(int argc, char** argv) { return rxhash::server::Main({argv + 1, argv + argc}); }
