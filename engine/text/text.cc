#include "engine/text/text.h"

#include <algorithm>
#include <locale>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace rxhash {
namespace {

// Gives the length of the text's first character, or zero if that is not UTF-8.
size_t DecodeUtf8(std::string_view text, char32_t& code) {
  static const auto& decoder = std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
  const auto* const start = reinterpret_cast<const char8_t*>(text.data());
  const char8_t* end = start;
  char32_t* decoded = &code;
  std::mbstate_t state{};
  decoder.in(state, start, start + text.size(), end, &code, &code + 1, decoded);
  return decoded == &code ? 0 : end - start;
}

}  // namespace

std::string ToHex(std::string_view bytes) { return absl::BytesToHexString(ToAbsl(bytes)); }

std::optional<std::string> FromHex(std::string_view hex) {
  if (hex.size() % 2 != 0 || !std::ranges::all_of(hex, absl::ascii_isxdigit)) return std::nullopt;
  return absl::HexStringToBytes(ToAbsl(hex));
}

std::string Excerpt(std::string_view text) {
  constexpr size_t kShown = 64;
  return absl::StrCat("\"", absl::CHexEscape(ToAbsl(text.substr(0, kShown))), text.size() > kShown ? "...\"" : "\"");
}

std::string Printable(std::string_view text) {
  std::string printable;
  while (!text.empty()) {
    // A byte that is not UTF-8 is escaped too, since a terminal may take it for a control character of the C1 range.
    char32_t code = 0;
    const size_t size = DecodeUtf8(text, code);
    const std::string_view character = text.substr(0, std::max<size_t>(size, 1));
    text.remove_prefix(character.size());
    if (size == 0 || code < 0x20 || (code >= 0x7f && code <= 0x9f)) {
      printable += absl::CHexEscape(ToAbsl(character));
    } else {
      printable += character;
    }
  }
  return printable;
}

std::string JsonString(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace);
}

}  // namespace rxhash
