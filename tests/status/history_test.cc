#include "server/status/history.h"

#include <gtest/gtest.h>

#include <cmath>

namespace rxhash::server {
namespace {

using nlohmann::json;

// As the page receives it.
json Received(const History& history) { return json::parse(history.ToJson().dump()); }

TEST(History, HasNoPointUntilItsSecondTotals) {
  History history;
  history.Add({.uptime = 0, .hashes = {{"cpu", 0}}, .busy_seconds = {{"cpu", 0}}});
  EXPECT_EQ(Received(history)["uptime"], json::array());
  EXPECT_EQ(Received(history)["busy_workers"], json::object());
}

TEST(History, KeepsTenMinutesAndEvensOutBatches) {
  History history;
  for (int step = 0; step <= 1800; ++step) {
    const double time = 2.0 * step;
    const double batches = std::floor(time / 5);
    history.Add({.uptime = time, .hashes = {{"gpu0", 50'000 * batches}}, .busy_seconds = {{"gpu0", 4 * batches}}});
  }
  json all = Received(history);
  EXPECT_EQ(all["uptime"].front(), 3000);
  EXPECT_EQ(all["uptime"].back(), 3600);
  EXPECT_EQ(all["hashes"]["gpu0"], json(std::vector(301, 10'000)));
  EXPECT_EQ(all["busy_workers"]["gpu0"], 0.8);
  EXPECT_EQ(all["recent_seconds"], 60);
}

TEST(History, RatesHoldAcrossAFreeze) {
  History history;
  history.Add({.uptime = 0, .verdicts = {{"valid", 0}}});
  history.Add({.uptime = 2, .verdicts = {{"valid", 200}}});
  history.Add({.uptime = 1002, .verdicts = {{"valid", 700}}});
  EXPECT_EQ(Received(history)["verdicts"]["valid"], json({0.5}));
}

TEST(History, LatencyIsThatOfTheLatestCallsAndNullWithoutAny) {
  History history;
  history.Add({.uptime = 0, .calls_within = {{0.002, 500}, {0.004, 500}, {1, 500}, {INFINITY, 500}}});
  history.Add({.uptime = 10, .calls_within = {{0.002, 510}, {0.004, 590}, {1, 600}, {INFINITY, 600}}});
  history.Add({.uptime = 20, .calls_within = {{0.002, 510}, {0.004, 590}, {1, 600}, {INFINITY, 600}}});
  history.Add({.uptime = 30, .calls_within = {{0.002, 510}, {0.004, 590}, {1, 600}, {INFINITY, 601}}});
  json latency = Received(history)["latency"];
  EXPECT_EQ(latency["median"], json({0.003, nullptr, 1}));
  EXPECT_EQ(latency["p99"], json({0.9004, nullptr, 1}));
}

TEST(History, CountsAClientsLastMinuteEvenIfItsNameIsNew) {
  History history;
  history.Add({.uptime = 0, .clients = {{"old", {{"items", 0}}}}});
  history.Add({.uptime = 30, .clients = {{"old", {{"items", 100}}}}});
  history.Add({.uptime = 90, .clients = {{"new", {{"items", 7}}}, {"old", {{"items", 130}}}}});
  EXPECT_EQ(Received(history)["clients"], json::parse(R"([
      {"name": "new", "total": {"items": 7}, "recent": {"items": 7}},
      {"name": "old", "total": {"items": 130}, "recent": {"items": 30}}])"));
}

}  // namespace
}  // namespace rxhash::server
