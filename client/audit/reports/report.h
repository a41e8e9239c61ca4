// What an audit tells its user. A Report is a view of the ledger, and an Ending says how the run ended. Each form of
// output is a function of those two alone, so the forms cannot disagree.
#pragma once

#include "client/audit/checks/ledger.h"

namespace rxhash::audit {

// A range of good blocks. It is made of the ledger at some moment, and must not outlive it.
struct Report {
  std::string source;
  const Ledger* ledger = nullptr;  // Null if the audit never began.
  Tally before;                    // The totals below the range.
  double seconds = 0;
  bool is_confirmed = true;  // If not, the ledger's blocks do not count yet, and none is called good.
};

// How an audit ended.
struct Ending {
  enum class Result {
    kChecked,      // All that was asked for is good.
    kMisreported,  // So it is, but the source's records of it are wrong.
    kBad,
    kInterrupted,
    kFailed,
  };
  Result result = Result::kChecked;
  std::string cause;  // Empty for kChecked and kBad.
  std::optional<BadBlock> bad;
};

// One line, with the fields of both.
std::string FormatJson(const Report& report, const Ending& ending);

// The text has these three parts. They may hold a source's own words, control characters included.
std::vector<std::string> DetailLines(const Report& report);
std::string SummaryLine(const Report& report);  // Only if there is a good block.
std::string EndingLine(const Report& report, const Ending& ending);

}  // namespace rxhash::audit
