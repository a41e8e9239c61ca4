// What an audit tells its user. A Report is a view of the ledger, and an Ending says how the run ended. figures.h works
// out the numbers and phrases from those two, and the text, the JSON and the page (page.h) only arrange them, so that
// they cannot disagree.
#pragma once

#include "client/audit/checks/ledger.h"
#include "client/audit/checks/sample.h"

namespace rxhash::audit {

// A range of good blocks. It is made of the audit at some moment, and must not outlive it.
struct Report {
  std::string source;
  const Ledger* ledger = nullptr;  // Null if the audit never began.
  Tally before;                    // The totals below the range.
  double seconds = 0;
  bool is_confirmed = true;  // If not, the ledger's blocks do not count yet, and none is called good.
  uint64_t goal = 0;         // The last height that was to be checked.
  bool has_expected_id = false;
  const SampleOutcome* sample = nullptr;     // With --sample.
  const BadBlockList* bad_blocks = nullptr;  // With --keep-going.

  bool has_block() const { return ledger != nullptr && ledger->has_good_block(); }
  bool has_good_block() const { return has_block() && is_confirmed; }
};

// How an audit ended.
struct Ending {
  enum class Result {
    kGood,         // All that was asked for is good. It is called `checked`, or `sampled` with --sample.
    kMisreported,  // So it is, but the source's records of it are wrong.
    kBad,
    kInterrupted,
    kFailed,
  };
  Result result = Result::kGood;
  std::string cause;  // Empty for kGood and kBad.
  std::optional<BadBlock> bad;
};

// Each is one line in ASCII, so that no control character of a source's reaches a terminal.
std::string FormatJson(const Report& report, const Ending& ending);
std::string BadBlockJson(const BadBlock& bad);

// The parts of the text. They may hold a source's own words, control characters included.
struct Detail {
  std::string name;
  std::string value;
};
std::vector<Detail> Details(const Report& report);
std::string SummaryLine(const Report& report, const Ending& ending);  // Only if there is a good block.
std::string BadBlockLine(const BadBlock& bad);
std::string EndingLine(const Report& report, const Ending& ending);

}  // namespace rxhash::audit
