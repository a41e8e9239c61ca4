// Crowds of clients that misbehave, for the in-flight and soak scenarios.
#pragma once

#include <list>

#include "tests/bench/load/harness.h"
#include "tests/server/rude_clients.h"

namespace rxhash::bench {

// A private folder with a token file. It is removed with this.
class TokenFolder {
 public:
  TokenFolder();
  TokenFolder(const TokenFolder&) = delete;
  TokenFolder& operator=(const TokenFolder&) = delete;
  ~TokenFolder() { std::filesystem::remove_all(path_); }

  static constexpr char kToken[] = "a-token-for-the-load-benchmark";
  std::string flag() const { return "--token-file=" + Path("tokens"); }
  std::string Path(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

enum class Rudeness { kUploadWithoutToken, kUnfinishedUpload, kUnreadStream, kStreamOfHugeRequests };

// Has `count` clients misbehave at once, each on a connection of its own, until the server takes no more from them.
// They stay connected while the result lives.
std::list<test::RawCall> Misbehave(const std::string& address, Rudeness rudeness, size_t count);

}  // namespace rxhash::bench
