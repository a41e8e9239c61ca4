#include "server/config/invocation.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "engine/system/status.h"
#include "engine/text/files.h"
#include "engine/text/text.h"
#include "server/config/settings.h"

namespace rxhash::server {
namespace {

constexpr std::string_view kVariablePrefix = "RXHASH_";

// What --help shows.
constexpr std::array<std::string_view, 12> kFirstSettings = {"listen",  "metrics-listen", "http-listen", "tls-cert",
                                                             "tls-key", "token-file",     "backend",     "cpu-threads",
                                                             "gpus",    "mode",           "host-memory", "pin-key"};

struct GivenValue {
  std::string text;
  std::string origin;  // Such as "--mode" or "rxhashd.conf:3: mode".
};
using GivenValues = std::map<std::string, std::vector<GivenValue>>;  // By the setting's name.

std::string SettingName(absl::string_view spelling) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(absl::StripAsciiWhitespace(spelling)), {{"_", "-"}});
}

// The client, the drop-in and the tests use the same prefix.
bool IsOtherProgramsVariable(const std::string& name) {
  return name == "server" || name.starts_with("node-") || name.starts_with("client-") || name.starts_with("drop-in-") ||
         name.starts_with("test-");
}

const Setting* FindSetting(const std::vector<Setting>& settings, const std::string& name) {
  const auto found = std::ranges::find(settings, name, &Setting::name);
  return found != settings.end() ? &*found : nullptr;
}

absl::StatusOr<GivenValues> ReadFlags(const std::vector<std::string>& arguments, const std::vector<Setting>& settings,
                                      Invocation& invocation) {
  CLI::App app("Computes and verifies RandomX proofs of work on this machine's GPUs and CPU, over gRPC.", "rxhashd");
  app.get_formatter()->column_width(36);
  app.footer(
      "Defaults are in parentheses. Turn a switch off with --NAME=false. Each setting is also a variable, such as\n"
      "RXHASH_HOST_MEMORY, and a line of the config file, such as \"host-memory = 4GiB\". A flag overrides a\n"
      "variable, and a variable the file.");
  app.set_version_flag("--version", "rxhashd " RXHASH_VERSION);
  app.set_help_flag("-h,--help", "Show the settings that are needed first");
  app.set_help_all_flag("--help-all", "Show every setting");
  app.option_defaults()->take_all();
  app.add_option("--config", invocation.config_path, "Read settings from this file")->type_name("FILE")->take_last();
  app.add_flag("--check-config", invocation.check_only, "Check the settings and the files they name, then exit");
  for (const Setting& setting : settings) {
    const std::string flag = "--" + setting.name;
    CLI::Option* option = setting.value_name.empty() ? app.add_flag(flag) : app.add_option(flag);
    option->description(setting.help)->type_name(setting.value_name)->group(setting.group)->take_all();
  }

  GivenValues values;
  try {
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::CallForVersion&) {
    invocation.text = app.version() + "\n";
  } catch (const CLI::CallForAllHelp&) {
    invocation.text = app.help();
  } catch (const CLI::CallForHelp&) {
    for (const Setting& setting : settings) {
      if (std::ranges::count(kFirstSettings, setting.name) == 0) app.get_option("--" + setting.name)->group("");
    }
    invocation.text = app.help();
  } catch (const CLI::ExtrasError&) {
    // What follows an unknown flag may be a secret.
    const std::string first = app.remaining().front();
    return absl::InvalidArgumentError(
        absl::StrCat("unknown argument ", Excerpt(first.substr(0, first.find('='))), " (see rxhashd --help-all)"));
  } catch (const CLI::ParseError& error) {
    return absl::InvalidArgumentError(absl::StrCat(error.what(), " (see rxhashd --help-all)"));
  }
  for (const Setting& setting : settings) {
    const std::string flag = "--" + setting.name;
    for (const std::string& text : app.get_option(flag)->results()) values[setting.name].push_back({text, flag});
  }
  return values;
}

GivenValues ReadVariables(const std::map<std::string, std::string>& environment, const std::vector<Setting>& settings,
                          Invocation& invocation) {
  GivenValues values;
  for (const auto& [variable, padded] : environment) {
    const std::string text(absl::StripAsciiWhitespace(padded));
    if (!variable.starts_with(kVariablePrefix) || text.empty()) continue;
    const std::string name = SettingName(variable.substr(kVariablePrefix.size()));
    if (FindSetting(settings, name) != nullptr) {
      values[name].push_back({text, variable});
    } else if (name != "config") {
      if (!IsOtherProgramsVariable(name)) invocation.unknown_variables.push_back(variable);
    } else if (invocation.config_path.empty()) {
      invocation.config_path = text;
    }
  }
  return values;
}

// Takes off quotes and a trailing comment. Nothing if a quote is left open or followed by more.
std::optional<std::string> BareValue(absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if (text.empty() || (text.front() != '"' && text.front() != '\'')) {
    return std::string(absl::StripAsciiWhitespace(text.substr(0, std::min(text.find(" #"), text.find("\t#")))));
  }
  const size_t end = text.find(text.front(), 1);
  if (end == absl::string_view::npos) return std::nullopt;
  const absl::string_view rest = absl::StripAsciiWhitespace(text.substr(end + 1));
  if (!rest.empty() && rest.front() != '#') return std::nullopt;
  return std::string(text.substr(1, end - 1));
}

// CLI11's reader gives no line numbers, and its errors quote any line. These quote none that is not a setting's, in
// case the path names a file of secrets by mistake.
absl::StatusOr<GivenValues> ReadConfigFile(const std::string& path, const std::vector<Setting>& settings) {
  GivenValues values;
  if (path.empty()) return values;
  RXHASH_ASSIGN_OR_RETURN(const std::vector<NumberedLine> lines, ReadLines(path, "--config " + path));
  for (const NumberedLine& line : lines) {
    const auto refuse = [&](absl::string_view cause) {
      return absl::InvalidArgumentError(absl::StrCat(path, ":", line.number, ": ", cause));
    };
    const size_t equals = line.text.find('=');
    const std::optional<std::string> text = BareValue(line.text.substr(equals + 1));
    if (equals == std::string::npos || !text || text->empty() || text->front() == '=') {
      return refuse("expected NAME = VALUE");
    }
    const std::string name = SettingName(line.text.substr(0, equals));
    const Setting* setting = FindSetting(settings, name);
    if (setting == nullptr) return refuse(absl::StrCat("there is no setting ", Excerpt(name)));
    if (values.contains(name) && !setting->repeats) return refuse(absl::StrCat(name, " is set twice"));
    values[name].push_back({*text, absl::StrCat(path, ":", line.number, ": ", name)});
  }
  return values;
}

// In order of name, so "algorithm-file" comes before the settings that may name its algorithm.
absl::Status Apply(const GivenValues& values, Options& options) {
  const std::vector<Setting> settings = SettingsOf(options);
  for (const auto& [name, given] : values) {
    for (const auto& [text, origin] : given) {
      if (const absl::Status status = FindSetting(settings, name)->set(text); !status.ok()) {
        return absl::InvalidArgumentError(absl::StrCat(origin, " ", Excerpt(text), ": ", status.message()));
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Invocation> ReadInvocation(const std::vector<std::string>& arguments,
                                          const std::map<std::string, std::string>& environment) {
  Invocation invocation;
  Options scratch;
  const std::vector<Setting> settings = SettingsOf(scratch);
  RXHASH_ASSIGN_OR_RETURN(GivenValues values, ReadFlags(arguments, settings, invocation));
  if (!invocation.text.empty()) return invocation;
  GivenValues variables = ReadVariables(environment, settings, invocation);
  RXHASH_ASSIGN_OR_RETURN(GivenValues file, ReadConfigFile(invocation.config_path, settings));

  // What is overridden stays behind, and is still checked so that it cannot surprise at a later start.
  values.merge(variables);
  values.merge(file);
  RXHASH_RETURN_IF_ERROR(Apply(values, invocation.options));
  RXHASH_RETURN_IF_ERROR(Apply(variables, scratch));
  RXHASH_RETURN_IF_ERROR(Apply(file, scratch));
  RXHASH_RETURN_IF_ERROR(CheckOptions(invocation.options));
  // Reading an algorithm's file registers it, so even an overridden one is served and must be tested.
  std::ranges::copy(scratch.defined_algorithms, std::back_inserter(invocation.options.defined_algorithms));
  return invocation;
}

}  // namespace rxhash::server
