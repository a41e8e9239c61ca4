#include "client/tables/log_line.h"

#include <arpa/inet.h>

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace rxhash::tables {
namespace {

// Each follows the connection's name in brackets.
struct Verb {
  std::string_view text;
  int direction;
  LogLine::Kind kind = LogLine::Kind::kMessages;
};

constexpr Verb kVerbs[] = {
    {"] send (", 1},
    {"] received (", -1},
    {"] Sending: ", 1},
    {"] [NET] Received data: ", -1, LogLine::Kind::kRead},
    {"] [PIPE] Received data: ", -1, LogLine::Kind::kReread},
};

// A colour code runs from ESC to the next letter.
std::string WithoutColours(std::string_view line) {
  std::string plain;
  bool in_code = false;
  for (const char c : line) {
    if (!in_code && c != '\x1b') plain += c;
    in_code = c == '\x1b' || (in_code && !absl::ascii_isalpha(c));
  }
  return plain;
}

bool IsIpAddress(const std::string& host) {
  in6_addr ignored{};
  return inet_pton(AF_INET, host.c_str(), &ignored) == 1 || inet_pton(AF_INET6, host.c_str(), &ignored) == 1;
}

// With their ports, and sorted, so that "A -> B" and "B -> A" are one connection.
std::string AddressesIn(std::string prefix) {
  std::erase_if(prefix, [](char c) { return c == ']'; });
  std::ranges::replace_if(prefix, [](char c) { return !absl::ascii_isalnum(c) && c != '.' && c != ':'; }, ' ');
  std::set<std::string> addresses;
  for (const absl::string_view piece : absl::StrSplit(prefix, ' ', absl::SkipEmpty())) {
    const std::string word(piece.substr(0, piece.find_last_not_of(".:") + 1));
    if (IsIpAddress(word) || IsIpAddress(word.substr(0, word.rfind(':')))) addresses.insert(word);
  }
  return absl::StrJoin(addresses, " ");
}

}  // namespace

size_t FindObject(std::string_view text) {
  size_t start = text.find('{');
  while (start != std::string_view::npos) {
    const size_t next = text.find_first_not_of(' ', start + 1);
    if (next == std::string_view::npos || text[next] == '"') return start;
    start = text.find('{', next);
  }
  return text.size();
}

LogLine SplitLogLine(std::string_view line) {
  const std::string plain = WithoutColours(line);
  const std::string prefix = plain.substr(0, FindObject(plain));
  // The first verb is the log's own. What follows it may be a miner's text.
  const Verb& verb = *std::ranges::min_element(kVerbs, {}, [&prefix](const Verb& v) { return prefix.find(v.text); });
  const size_t end = prefix.find(verb.text);
  if (end == std::string::npos) return {.channel = {AddressesIn(prefix)}, .content = plain.substr(prefix.size())};
  const size_t start = std::min(prefix.find_first_not_of('[', prefix.rfind(' ', end) + 1), end);
  const size_t content_start = verb.kind == LogLine::Kind::kMessages ? prefix.size() : end + verb.text.size();
  return {verb.kind, {prefix.substr(start, end - start), verb.direction}, plain.substr(content_start)};
}

}  // namespace rxhash::tables
