// A report as one HTML file, for a person who was not there. It has no script, and loads nothing.
#pragma once

#include "client/audit/reports/report.h"

namespace rxhash::audit {

// What only the command line knows of a run.
struct Invocation {
  std::string command;  // That repeats it, quoted for a shell.
  std::vector<Detail> settings;
};

// `report` covers the whole audit. The page stays under 1 MB, however long the chain is.
std::string FormatPage(const Report& report, const Ending& ending, const Invocation& invocation);

}  // namespace rxhash::audit
