// The few counters that the status page shows, taken from the metrics at one moment.
#pragma once

#include <prometheus/metric_family.h>

#include <map>
#include <string>
#include <vector>

namespace rxhash::server {

// Since the server started.
struct Totals {
  using ByName = std::map<std::string, double>;

  static Totals Read(const std::vector<prometheus::MetricFamily>& families, double uptime);

  double uptime = 0;    // In seconds.
  ByName hashes;        // By device.
  ByName busy_seconds;  // By device, summed over its workers.
  ByName verdicts;      // By verdict, and "error" for the items that got none.
  // For each bound in seconds, the calls that took no longer. Only calls that hash or verify items count: a range of
  // nonces or a key's build is meant to be long, and a question about the server takes no time.
  std::map<double, double> calls_within;
  std::map<std::string, ByName> clients;  // Each has "requests", "refusals", "items" and its verdicts.
};

}  // namespace rxhash::server
