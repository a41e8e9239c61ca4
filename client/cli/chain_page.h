// The file that verify-chain's --report names.
#pragma once

#include "client/audit/reports/report.h"
#include "client/cli/chain.h"

namespace rxhash::cli {

// Replaces the file. Does nothing without the option.
absl::Status WritePage(const Common& common, const ChainOptions& options, const audit::Report& report,
                       const audit::Ending& ending);

}  // namespace rxhash::cli
