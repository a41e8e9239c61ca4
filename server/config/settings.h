// The table of settings.
#pragma once

#include <functional>

#include "server/config/options.h"

namespace rxhash::server {

// One setting. It is the flag --NAME, the variable RXHASH_NAME, and `NAME = value` in a config file.
struct Setting {
  std::string group;
  std::string name;
  std::string value_name;  // Empty for a switch, which needs no value on the command line.
  std::string help;
  std::function<absl::Status(std::string_view)> set;
  bool repeats = false;  // Whether several values add up.
};

// Every setting, writing into `options`, which must outlive them.
std::vector<Setting> SettingsOf(Options& options);

}  // namespace rxhash::server
