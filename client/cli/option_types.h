// The kinds of option that the commands share, and how each is added to the command line.
#pragma once

#include <CLI/CLI.hpp>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "client/tables/cells.h"
#include "engine/text/text.h"

namespace rxhash::cli {

inline constexpr int64_t kLargestCount = int64_t{1} << 40;

// CLI11 would read "010" as octal and wrap "-1".
inline CLI::Validator Whole(int64_t least, int64_t most) {
  return {[=](std::string& text) {
            const std::optional<uint64_t> value = tables::ReadWholeNumber(text);
            if (!value || std::cmp_less(*value, least) || std::cmp_greater(*value, most)) {
              return "\"" + text + "\" is not a whole number from " + std::to_string(least) + " to " +
                     std::to_string(most);
            }
            text = std::to_string(*value);
            return std::string();
          },
          ""};
}

template <typename T>
CLI::Option* AddWhole(CLI::App& app, const std::string& name, T& value, int64_t least, int64_t most,
                      const std::string& help) {
  return app.add_option(name, value, help)->transform(Whole(least, most))->type_name("N");
}

template <typename T>
CLI::Option* AddSeconds(CLI::App& app, const std::string& name, T& value, const std::string& help) {
  const auto check = [](const std::string& text) {
    double seconds = 0;
    const bool sound = absl::SimpleAtod(text, &seconds) && seconds >= 0 && seconds <= 1e9;
    return sound ? std::string() : "\"" + text + "\" is not a number of seconds";
  };
  return app.add_option(name, value, help)->check(check)->type_name("SECONDS");
}

// Keeps an empty argument, which CLI11 would take for an absent one: the empty key is a key.
inline CLI::Option* AddText(CLI::App& app, const std::string& name, std::optional<std::string>& value, const char* type,
                            const std::string& help) {
  return app.add_option_function<std::string>(
                name, [&value](const std::string& text) { value = text; }, help)
      ->type_name(type);
}

// --NAME takes hex, and --NAME-text the same bytes as text. Gives the two options.
inline std::array<CLI::Option*, 2> AddBytes(CLI::App& app, const std::string& name, std::optional<std::string>& hex,
                                            const std::string& help) {
  CLI::Option* as_hex = AddText(app, name, hex, "HEX", help);
  const auto set = [&hex](const std::string& text) { hex = ToHex(text); };
  return {as_hex, app.add_option_function<std::string>(as_hex->get_name() + "-text", set, "The same as plain text")
                      ->type_name("TEXT")
                      ->excludes(as_hex)};
}

// Takes values with commas between them, and may be given more than once.
inline CLI::Option* AddList(CLI::App& app, const std::string& name, std::vector<std::string>& values, const char* type,
                            const std::string& help) {
  return app.add_option(name, values, help)->type_name(type)->delimiter(',')->allow_extra_args(false);
}

inline constexpr char kRareOptions[] = "More options";

// The options that the command gets from here on appear only under --help-all.
inline void BeginRareOptions(CLI::App& command) { command.option_defaults()->group(kRareOptions); }

inline CLI::App& AddCommand(CLI::App& app, const std::string& name, const std::string& help, const std::string& notes) {
  return *app.add_subcommand(name, help)->footer(notes + "\n\n" + app.get_footer());
}

}  // namespace rxhash::cli
