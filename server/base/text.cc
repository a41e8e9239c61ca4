#include "server/base/text.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace rxhash::server {

std::string ToHex(std::string_view bytes) { return absl::BytesToHexString(ToAbsl(bytes)); }

std::optional<std::string> FromHex(std::string_view hex) {
  if (hex.size() % 2 != 0 || !std::all_of(hex.begin(), hex.end(), absl::ascii_isxdigit)) return std::nullopt;
  return absl::HexStringToBytes(ToAbsl(hex));
}

std::string Excerpt(std::string_view text) {
  constexpr size_t kShown = 64;
  return absl::StrCat("\"", absl::CHexEscape(ToAbsl(text.substr(0, kShown))), text.size() > kShown ? "...\"" : "\"");
}

std::string WithoutControls(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    // U+0080 to U+009F.
    const bool is_c1 = text.size() >= 2 && text[0] == '\xC2' && (static_cast<uint8_t>(text[1]) & 0xE0) == 0x80;
    const std::string_view next = text.substr(0, is_c1 ? 2 : 1);
    shown += is_c1 || absl::ascii_iscntrl(text[0]) ? absl::CHexEscape(ToAbsl(next)) : std::string(next);
    text.remove_prefix(next.size());
  }
  return shown;
}

std::string JsonString(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace);
}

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

absl::StatusOr<std::vector<Line>> ReadLines(const std::string& path, std::string_view setting) {
  const absl::StatusOr<std::string> content = ReadSmallFile(path, setting);
  if (!content.ok()) return content.status();
  if (content->find('\0') != std::string::npos) {
    return absl::InvalidArgumentError(absl::StrCat(path, " is UTF-16 or not text; save it as UTF-8"));
  }
  const std::string text =
      absl::StrReplaceAll(absl::StripPrefix(*content, "\xEF\xBB\xBF"), {{"\r\n", "\n"}, {"\r", "\n"}});
  std::vector<Line> lines;
  size_t number = 0;
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (!line.empty() && line.front() != '#') lines.push_back({number, std::string(line)});
  }
  return lines;
}

}  // namespace rxhash::server
