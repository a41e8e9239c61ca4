#include "server/status/status.h"

#include <algorithm>
#include <filesystem>
#include <functional>
#include <map>
#include <new>

#include "absl/strings/str_cat.h"
#include "server/api/info.h"
#include "server/json/message.h"

namespace rxhash::server {
namespace {

constexpr auto kSampleInterval = std::chrono::seconds(2);

// Thousands of keys may be waiting. The page lists the most used, and counts the rest.
constexpr size_t kMaxListedKeys = 20;

std::optional<StatusFile> FindBuiltInFile(std::string_view name) {
  const std::map<std::string_view, std::string_view> files = {
#include "status_files.inc"
  };
  const std::map<std::string, std::string> types = {{".html", "text/html; charset=utf-8"},
                                                    {".css", "text/css; charset=utf-8"},
                                                    {".mjs", "text/javascript; charset=utf-8"},
                                                    {".svg", "image/svg+xml"}};
  const auto file = files.find(name);
  if (file == files.end()) return std::nullopt;
  return StatusFile{std::string(file->second), types.at(std::filesystem::path(name).extension())};
}

// All but the key's bytes, which are a caller's text.
nlohmann::json KeyWithoutBytes(const keys::KeyInfo& key) {
  nlohmann::json json = {{"algorithms", nlohmann::json::array()},
                         {"state", keys::Name(key.state)},
                         {"failure", std::string(key.error.message())},
                         {"pinned", key.pinned},
                         {"hash_count", key.hash_count},
                         {"idle_seconds", key.idle_seconds},
                         {"copies", nlohmann::json::array()}};
  for (const randomx::Algorithm& algorithm : randomx::Algorithms()) {
    if (algorithm.cache == key.id.params) json["algorithms"].push_back(algorithm.name);
  }
  for (const keys::CopyInfo& copy : key.copies) {
    json["copies"].push_back({{"device", copy.device->name},
                              {"mode", keys::Name(copy.mode)},
                              {"state", keys::Name(copy.state)},
                              {"progress", copy.progress}});
  }
  return json;
}

nlohmann::json MostUsedKeys(std::vector<keys::KeyInfo> all) {
  std::ranges::stable_sort(all, std::greater(), &keys::KeyInfo::hash_count);
  nlohmann::json listed = nlohmann::json::array();
  for (size_t i = 0; i < std::min(all.size(), kMaxListedKeys); ++i) listed.push_back(KeyWithoutBytes(all[i]));
  return {{"count", all.size()}, {"listed", listed}};
}

}  // namespace

StatusPage::StatusPage(const Context& context) : context_(context) {
  Sample();
  thread_ = std::jthread([this](const std::stop_token& stop) { KeepSampling(stop); });
}

std::optional<StatusFile> StatusPage::Find(std::string_view path) const {
  if (path == "/status/state.json") return StatusFile{State(), "application/json"};
  if (path == "/status") return FindBuiltInFile("index.html");
  // The page's addresses are relative to /status, so it has no second address.
  constexpr std::string_view kFolder = "/status/";
  if (!path.starts_with(kFolder) || path.ends_with(".html")) return std::nullopt;
  return FindBuiltInFile(path.substr(kFolder.size()));
}

void StatusPage::Sample() {
  Totals totals = Totals::Read(context_.metrics->Collect(), ToSeconds(Clock::Steady().Now() - context_.start));
  const MutexLock lock(mutex_);
  history_.Add(std::move(totals));
}

void StatusPage::KeepSampling(const std::stop_token& stop) {
  std::condition_variable stopped;
  const std::stop_callback on_stop(stop, [&] {
    const MutexLock lock(mutex_);
    stopped.notify_one();
  });
  while (!stop.stop_requested()) {
    const Time next = Clock::Steady().Now() + kSampleInterval;
    {
      MutexLock lock(mutex_);
      while (!stop.stop_requested() && Clock::Steady().Now() < next) lock.Wait(stopped, next);
    }
    try {
      Sample();
    } catch (const std::bad_alloc&) {
      continue;  // The server outlasts a lack of memory, and the next point covers this one's time.
    }
  }
}

std::string StatusPage::State() const {
  const auto text = [](const nlohmann::json& json) {
    return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  };
  const std::string info = MessageToJson(ServerInfo(context_));
  const std::string keys = text(MostUsedKeys(context_.service->engine().ListKeys()));
  const MutexLock lock(mutex_);
  return absl::StrCat(R"({"info":)", info, R"(,"keys":)", keys, R"(,"history":)", text(history_.ToJson()), "}");
}

}  // namespace rxhash::server
