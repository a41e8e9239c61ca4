#include "server/status/totals.h"

#include <algorithm>
#include <array>

#include "server/telemetry/metrics.h"

namespace rxhash::server {
namespace {

constexpr std::array kItemMethods = {Method::kHash,       Method::kVerify,    Method::kVerifyStream,
                                     Method::kHttpHash,   Method::kHttpBatch, Method::kJsonHash,
                                     Method::kJsonVerify, Method::kCalcPow,   Method::kPoolHash};

void AddSeries(const std::string& name, const prometheus::ClientMetric& series, Totals& totals) {
  std::map<std::string, std::string> labels;
  for (const auto& label : series.label) labels[label.name] = label.value;
  const double count = series.counter.value;

  if (name == "rxhash_hashes_total") totals.hashes[labels["device"]] += count;
  if (name == "rxhash_batch_duration_seconds") totals.busy_seconds[labels["device"]] += series.histogram.sample_sum;
  if (name == "rxhash_verdicts_total") totals.verdicts[labels["verdict"]] += count;
  if (name == "rxhash_item_errors_total") totals.verdicts["error"] += count;
  if (name == "rxhash_client_requests_total") totals.clients[labels["client"]]["requests"] += count;
  if (name == "rxhash_client_refusals_total") totals.clients[labels["client"]]["refusals"] += count;
  if (name == "rxhash_client_items_total") totals.clients[labels["client"]]["items"] += count;
  if (name == "rxhash_client_verdicts_total") totals.clients[labels["client"]][labels["verdict"]] += count;
  if (name == "rxhash_request_duration_seconds" && std::ranges::count(kItemMethods, labels["method"], MethodName) > 0) {
    for (const auto& bucket : series.histogram.bucket) {
      totals.calls_within[bucket.upper_bound] += static_cast<double>(bucket.cumulative_count);
    }
  }
}

}  // namespace

Totals Totals::Read(const std::vector<prometheus::MetricFamily>& families, double uptime) {
  Totals totals{.uptime = uptime};
  for (const prometheus::MetricFamily& family : families) {
    for (const prometheus::ClientMetric& series : family.metric) AddSeries(family.name, series, totals);
  }
  return totals;
}

}  // namespace rxhash::server
