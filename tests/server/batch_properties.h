// What must hold of the HTTP batch parsers for any body. The fuzzer and the property test both check it.
#pragma once

#include "absl/strings/ascii.h"
#include "engine/text/text.h"
#include "server/http/batch.h"

namespace rxhash::test {

// Either the body is refused with a cause, or its items spell it out again.
inline bool BatchParsersHold(std::string_view body) {
  const auto sound = [](const auto& inputs, std::string_view expected, auto spell) {
    if (!inputs.ok()) {
      const absl::Status& status = inputs.status();
      return absl::IsInvalidArgument(status) && !status.message().empty();
    }
    std::string spelled;
    for (const std::string& input : *inputs) spelled += spell(input);
    return !inputs->empty() && inputs->size() <= server::kMaxHttpBatchItems && spelled == expected;
  };
  std::string words;  // In lower case, with one space after each.
  for (const char c : std::string(body) + ' ') {
    if (std::string_view(" \t\r\n").find(c) == std::string_view::npos) {
      words += absl::ascii_tolower(c);
    } else if (!words.empty() && words.back() != ' ') {
      words += ' ';
    }
  }
  return sound(server::ParseHexBatch(body), words,
               [](const std::string& input) { return rxhash::ToHex(input) + ' '; }) &&
         sound(server::ParseBinaryBatch(body), body,
               [](const std::string& input) { return static_cast<char>(input.size()) + input; });
}

}  // namespace rxhash::test
