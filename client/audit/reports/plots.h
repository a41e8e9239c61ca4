// The page's plots over height, as SVG. They share one axis, and none needs colour to be read.
#pragma once

#include "client/audit/reports/report.h"

namespace rxhash::audit {

// Each takes a report that has a block, and gives an <svg> element, or nothing if there is nothing to show.
std::string CoveragePlot(const Report& report, const Ending& ending);
std::string DifficultyPlot(const Report& report);
std::string MarginPlot(const Report& report);

}  // namespace rxhash::audit
