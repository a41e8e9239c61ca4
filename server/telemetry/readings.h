// The metrics that are read off the server's state at the time of a scrape, and not counted as things happen.
#pragma once

#include "server/telemetry/metrics.h"

namespace rxhash::server {

std::vector<prometheus::MetricFamily> TakeReadings(const LiveState& state);

}  // namespace rxhash::server
