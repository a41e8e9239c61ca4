#include <cstdlib>

#include "server/config/tokens.h"

// A line of the token file is refused with a cause, or gives a token that is a word of it and a name fit for a label.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view line(reinterpret_cast<const char*>(data), size);
  const auto parsed = rxhash::server::ParseTokenLine(line);
  if (!parsed.ok() && parsed.status().message().empty()) std::abort();
  if (!parsed.ok()) return 0;
  if (parsed->token.empty() || line.find(parsed->token) == std::string_view::npos) std::abort();
  if (parsed->identity.rights.none() || parsed->identity.name.find_first_of("\"\\<\n ") != std::string::npos)
    std::abort();
  return 0;
}
