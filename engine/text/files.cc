#include "engine/text/files.h"

#include <cerrno>
#include <cstring>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "engine/system/status.h"
#include "engine/text/text.h"

namespace rxhash {

absl::StatusOr<std::string> ReadSmallFile(const std::string& path, std::string_view setting) {
  constexpr size_t kMaxBytes = 1 << 20;
  std::string content(kMaxBytes + 1, '\0');
  std::ifstream file(path, std::ios::binary);
  file.read(content.data(), static_cast<std::streamsize>(content.size()));
  if (!file.is_open() || file.bad()) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot read the file that ", ToAbsl(setting), " names: ", std::strerror(errno)));
  }
  if (!file.eof()) return absl::InvalidArgumentError(absl::StrCat(path, " is larger than 1 MiB"));
  return content.substr(0, file.gcount());
}

absl::StatusOr<std::vector<NumberedLine>> ReadLines(const std::string& path, std::string_view setting) {
  RXHASH_ASSIGN_OR_RETURN(const std::string content, ReadSmallFile(path, setting));
  if (content.find('\0') != std::string::npos) {
    return absl::InvalidArgumentError(absl::StrCat(path, " is UTF-16 or not text; save it as UTF-8"));
  }
  const std::string text =
      absl::StrReplaceAll(absl::StripPrefix(content, "\xEF\xBB\xBF"), {{"\r\n", "\n"}, {"\r", "\n"}});
  std::vector<NumberedLine> lines;
  size_t number = 0;
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (!line.empty() && line.front() != '#') lines.push_back({number, std::string(line)});
  }
  return lines;
}

}  // namespace rxhash
