// A server's last ten minutes, as the status page plots them.
#pragma once

#include <deque>
#include <nlohmann/json.hpp>
#include <optional>

#include "server/status/totals.h"

namespace rxhash::server {

// It has no clock of its own.
class History {
 public:
  // Adds a point to the plots, unless these totals are the first. Each must be later than the one before.
  void Add(Totals totals);

  // As `History` in page/state.d.ts. Add must have been called.
  nlohmann::json ToJson() const;

 private:
  struct Point {
    double uptime = 0;
    Totals::ByName hashes;    // A second.
    Totals::ByName verdicts;  // A second.
    Totals::ByName latency;   // "median" and "p99", in seconds. NaN if no call ended.
  };

  // The newest totals that are at least this old, or else the oldest.
  const Totals& Before(double seconds) const;

  std::deque<Totals> last_minute_;
  std::deque<Point> points_;
};

}  // namespace rxhash::server
