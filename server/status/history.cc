#include "server/status/history.h"

#include <cmath>
#include <ranges>

namespace rxhash::server {
namespace {

constexpr double kPlottedSeconds = 600;
constexpr double kClientSeconds = 60;

// A point is the mean of this long. A GPU's hashes come in batches that take seconds, so less would plot a comb.
constexpr double kPointSeconds = 10;

// What each count has gained, divided by `divisor`. A count may be new, as after a reload of the tokens.
template <typename Key>
std::map<Key, double> Gains(const std::map<Key, double>& before, std::map<Key, double> now, double divisor = 1) {
  for (auto& [key, count] : now) count = (count - (before.contains(key) ? before.at(key) : 0)) / divisor;
  return now;
}

// As Prometheus estimates it: calls are taken to be spread evenly between two bounds. Past the last, it gives that one.
double Quantile(const std::map<double, double>& calls_within, double part) {
  const double rank = calls_within.empty() ? 0 : part * calls_within.rbegin()->second;
  if (rank == 0) return NAN;
  double lower = 0, faster_count = 0;
  for (const auto& [upper, count] : calls_within) {
    if (std::isinf(upper)) break;
    if (count >= rank) return std::lerp(lower, upper, (rank - faster_count) / (count - faster_count));
    lower = upper;
    faster_count = count;
  }
  return lower;
}

// Keeps the JSON short. NaN is written as null.
double ToSixPlaces(double value) { return std::round(value * 1e6) / 1e6; }

void AppendToColumns(const Totals::ByName& values, nlohmann::json& columns) {
  for (const auto& [name, value] : values) columns[name].push_back(ToSixPlaces(value));
}

}  // namespace

const Totals& History::Before(double seconds) const {
  for (const Totals& totals : std::views::reverse(last_minute_)) {
    if (totals.uptime <= last_minute_.back().uptime - seconds) return totals;
  }
  return last_minute_.front();
}

void History::Add(Totals totals) {
  const Totals& now = last_minute_.emplace_back(std::move(totals));
  if (last_minute_.size() == 1) return;
  const Totals& before = Before(kPointSeconds);
  const double seconds = now.uptime - before.uptime;
  const std::map<double, double> calls = Gains(before.calls_within, now.calls_within);
  points_.push_back({now.uptime,
                     Gains(before.hashes, now.hashes, seconds),
                     Gains(before.verdicts, now.verdicts, seconds),
                     {{"median", Quantile(calls, 0.5)}, {"p99", Quantile(calls, 0.99)}}});

  while (points_.front().uptime < now.uptime - kPlottedSeconds) points_.pop_front();
  while (&last_minute_.front() != &Before(kClientSeconds)) last_minute_.pop_front();
}

nlohmann::json History::ToJson() const {
  using nlohmann::json;
  json all = {{"uptime", json::array()},   {"hashes", json::object()},       {"verdicts", json::object()},
              {"latency", json::object()}, {"busy_workers", json::object()}, {"clients", json::array()}};
  for (const Point& point : points_) {
    all["uptime"].push_back(ToSixPlaces(point.uptime));
    AppendToColumns(point.hashes, all["hashes"]);
    AppendToColumns(point.verdicts, all["verdicts"]);
    AppendToColumns(point.latency, all["latency"]);
  }

  const Totals& now = last_minute_.back();
  if (const Totals& before = Before(kPointSeconds); &before != &now) {
    all["busy_workers"] = Gains(before.busy_seconds, now.busy_seconds, now.uptime - before.uptime);
  }
  const Totals& oldest = last_minute_.front();
  all["recent_seconds"] = now.uptime - oldest.uptime;
  for (const auto& [name, counts] : now.clients) {
    const Totals::ByName recent = oldest.clients.contains(name) ? Gains(oldest.clients.at(name), counts) : counts;
    all["clients"].push_back({{"name", name}, {"total", counts}, {"recent", recent}});
  }
  return all;
}

}  // namespace rxhash::server
