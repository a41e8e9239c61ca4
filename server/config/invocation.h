// Gathers settings from the command line, the environment and a config file.
#pragma once

#include <map>

#include "server/config/options.h"

namespace rxhash::server {

struct Invocation {
  Options options;
  std::string text;         // If not empty, the answer to --help or --version; nothing else is set.
  bool check_only = false;  // --check-config
  std::string config_path;
  std::vector<std::string> unknown_variables;
};

// Reads the flags, the RXHASH_ variables of `environment` and the config file, which take precedence in that order.
// An error names the flag, the variable or the line, and the cause.
absl::StatusOr<Invocation> ReadInvocation(const std::vector<std::string>& arguments,
                                          const std::map<std::string, std::string>& environment);

}  // namespace rxhash::server
