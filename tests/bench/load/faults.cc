#include "tests/bench/load/faults.h"

#include <fstream>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"

namespace rxhash::bench {
namespace {

// The server's default limits.
constexpr size_t kLargestRequestBytes = 16 << 20;
constexpr size_t kMostItems = 65'536;

constexpr size_t kStreamRequestCount = 8;
constexpr auto kSendPatience = std::chrono::seconds(3);

std::string RudeMessage(Rudeness rudeness) {
  if (rudeness == Rudeness::kUnreadStream) return test::KeylessItems(kMostItems, /*for_stream=*/true);
  if (rudeness != Rudeness::kStreamOfHugeRequests) return std::string(kLargestRequestBytes, 'x');
  v1::VerifyStreamRequest request;
  *request.mutable_batch() = Proofs(NthKey(0), 0, kMostItems);
  return request.SerializeAsString();
}

}  // namespace

TokenFolder::TokenFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "rxhash-load-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot make a folder like " + pattern);
  path_ = pattern;
  std::ofstream(Path("tokens")) << kToken;
}

std::list<test::RawCall> Misbehave(const std::string& address, Rudeness rudeness, size_t count) {
  const bool stream = rudeness == Rudeness::kUnreadStream || rudeness == Rudeness::kStreamOfHugeRequests;
  const std::string path = std::string("/rxhash.v1.RxHashService/") + (stream ? "VerifyStream" : "Verify");
  const std::string message = RudeMessage(rudeness);
  std::list<test::RawCall> calls;
  std::vector<std::jthread> senders;
  while (calls.size() < count) {
    auto& call =
        calls.emplace_back(address, path, rudeness == Rudeness::kUploadWithoutToken ? "" : TokenFolder::kToken);
    senders.emplace_back([&] {
      if (!stream) call.SendMessage(message, /*withheld=*/1, kSendPatience);
      for (size_t i = 0; stream && i < kStreamRequestCount; ++i) {
        if (call.SendMessage(message, 0, kSendPatience) < message.size()) break;
      }
    });
  }
  senders.clear();
  return calls;
}

bool InFlight(const Settings& settings) {
  const TokenFolder folder;
  const std::string warm_key = "--warm-key=" + absl::BytesToHexString(NthKey(0));
  for (const auto& [rudeness, name] : {std::pair(Rudeness::kUploadWithoutToken, "uploads without a token"),
                                       std::pair(Rudeness::kUnfinishedUpload, "unfinished uploads"),
                                       std::pair(Rudeness::kUnreadStream, "streams that are never read"),
                                       std::pair(Rudeness::kStreamOfHugeRequests, "streams of huge requests")}) {
    for (const size_t count : {10, 100}) {
      const Server server(settings, {folder.flag(), "--host-memory=256MiB", "--self-test=false", warm_key});
      const double before = server.ResidentMiB();
      std::list<test::RawCall> calls = Misbehave(server.address(), rudeness, count);
      std::this_thread::sleep_for(kSendPatience);
      const auto client = Must(client::Client::Connect({.servers = {server.address()}, .token = TokenFolder::kToken}));
      if (Must(client.Verify(Proofs(NthKey(0), 0, 1))).results(0).verdict() != v1::VERDICT_VALID) return false;
      const auto cut =
          std::ranges::count_if(calls, [](const auto& call) { return call.connection().WasClosedByServer(); });
      calls.clear();
      std::this_thread::sleep_for(std::chrono::seconds(5));
      absl::PrintF("  %3d %-28s %3d cut; %.0f MiB resident before, %+.0f at the peak, %+.0f after\n", count, name, cut,
                   before, server.Status("VmHWM") / 1024 - before, server.ResidentMiB() - before);
    }
  }
  return true;
}

}  // namespace rxhash::bench
