// Text that comes from outside or goes there, for the server, the C library and the clients alike. This header turns
// bytes into text that is safe to show. Beside it, sizes.h reads and writes sizes such as "2.5GiB", files.h reads small
// files, and json_reader.h and json_tree.h are the only ways in which JSON is read.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/string_view.h"

namespace rxhash {

// Some builds of Abseil have a string_view of their own.
inline absl::string_view ToAbsl(std::string_view text) { return {text.data(), text.size()}; }
inline std::string_view ToStd(absl::string_view text) { return {text.data(), text.size()}; }

std::string ToHex(std::string_view bytes);

// Reads an even number of hex digits in either case, and nothing else.
std::optional<std::string> FromHex(std::string_view hex);

// The first 64 bytes of a user's text, quoted and in plain ASCII, for an error message.
std::string Excerpt(std::string_view text);

// With control characters and bytes that are not UTF-8 escaped, so that others' text can neither split a line nor drive
// a terminal.
std::string Printable(std::string_view text);

// `text` as a JSON string in plain ASCII. Bytes that are not UTF-8 become U+FFFD.
std::string JsonString(std::string_view text);

}  // namespace rxhash
