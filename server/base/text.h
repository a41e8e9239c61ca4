// Small conversions of text and files that the server's parts share.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace rxhash::server {

// Some builds of Abseil have a string_view of their own.
inline absl::string_view ToAbsl(std::string_view text) { return {text.data(), text.size()}; }
inline std::string_view ToStd(absl::string_view text) { return {text.data(), text.size()}; }

std::string ToHex(std::string_view bytes);

// Reads an even number of hex digits in either case, and nothing else.
std::optional<std::string> FromHex(std::string_view hex);

// The start of a user's text, quoted and in plain ASCII, for an error message.
std::string Excerpt(std::string_view text);

// `text` with each control character, which a terminal would obey, spelled as an escape. Other UTF-8 stays as it is.
std::string WithoutControls(std::string_view text);

// `text` as a JSON string in plain ASCII. Bytes that are not UTF-8 become U+FFFD.
std::string JsonString(std::string_view text);

// A file of at most 1 MiB. An error names the cause, and the path only if there is such a file: the `setting` that
// gave it may hold a secret by mistake.
absl::StatusOr<std::string> ReadSmallFile(const std::string& path, std::string_view setting);

struct Line {
  size_t number;  // From 1.
  std::string text;
};

// The trimmed lines of a small text file, less blank and `#` lines. Takes any line ending and a byte-order mark.
absl::StatusOr<std::vector<Line>> ReadLines(const std::string& path, std::string_view setting);

}  // namespace rxhash::server
