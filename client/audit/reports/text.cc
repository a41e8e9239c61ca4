// A report as text.
#include "engine/text/text.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/audit/reports/figures.h"

namespace rxhash::audit {
namespace {

std::string DifficultiesText(const monero::Rules& rules) {
  if (rules.network == nullptr) return "reported by the source, and held to no rule";
  return rules.fixed_difficulty ? "fixed at " + monero::FormatDifficulty(*rules.fixed_difficulty) : "recomputed";
}

std::string DigestText(const Report& report, const Figures& figures) {
  std::string text = monero::FormatId(report.ledger->digest.value());
  if (figures.digest_starts_late()) {
    absl::StrAppend(&text, ", from height ", figures.digest_from, "; the state file had no digest of earlier blocks");
  } else if (report.ledger->from > 1) {
    absl::StrAppend(&text, ", from height ", figures.digest_from);
  }
  return text;
}

void AddGoodBlocks(const Report& report, std::vector<Detail>& details) {
  const Figures figures(report);
  details.push_back({"total work", monero::FormatDifficulty(figures.last.cumulative_difficulty)});
  details.push_back({"proven work", absl::StrFormat("%s (%s)", monero::FormatDifficulty(figures.proven_work),
                                                    figures.Percent(figures.proven_work))});
  details.push_back(report.sample == nullptr ? Detail{"proof digest", DigestText(report, figures)}
                                             : Detail{"sample", SampleMeaning(report.sample->options.size)});
  if (!figures.checkpoints.empty()) {
    details.push_back({"checkpoints", absl::StrCat(figures.checkpoints.size(), " agree")});
  }
  details.push_back({"last block", TimeOf(figures.last)});
  if (figures.unreached_checkpoint) {
    details.push_back({"ends early", absl::StrCat("below ", NetworkName(*report.ledger),
                                                  "'s last checkpoint, at height ", *figures.unreached_checkpoint)});
  }
}

std::string BadBlockListLine(const Report& report) {
  const BadBlockList& list = *report.bad_blocks;
  std::string line = absl::StrFormat("bad: %d bad block%s, from height %d", list.heights.size(),
                                     list.heights.size() == 1 ? "" : "s", list.heights.front());
  if (list.searched_to) absl::StrAppend(&line, "; searched up to height ", *list.searched_to);
  if (report.sample != nullptr) line += list.searched_to ? ", without the proofs" : "; only a sample was hashed";
  if (!list.stopped_by.empty())
    absl::StrAppend(&line, "; there may be more, since the search ended: ", list.stopped_by);
  return line;
}

}  // namespace

std::vector<Detail> Details(const Report& report) {
  if (report.ledger == nullptr) return {};
  const Ledger& ledger = *report.ledger;
  const std::vector<EarlierRun> earlier = EarlierRuns(report);
  std::vector<Detail> details = {
      {"network", NetworkName(ledger)},
      {"source", earlier.empty() ? report.source : absl::StrCat(report.source, ", above height ", earlier.back().to)}};
  for (const EarlierRun& run : earlier) {
    details.push_back(
        {"resumed", absl::StrCat("earlier runs read heights ", run.from, " to ", run.to, " from ", run.source)});
  }
  details.push_back({"difficulties", DifficultiesText(ledger.rules)});
  if (report.has_good_block()) AddGoodBlocks(report, details);
  if (report.sample != nullptr) details.push_back({"sample seed", ToHex(report.sample->options.seed)});
  const std::vector<std::string> trusted = Trusted(report);
  details.push_back({"trusted", trusted.empty() ? "nothing that the source says" : absl::StrJoin(trusted, "; ")});
  if (ledger.misreport_count > 0) {
    details.push_back(
        {"misreported", absl::StrCat(ledger.misreport_count, " of the blocks; first, ", ledger.first_misreport)});
  }
  if (!ledger.devices.empty()) details.push_back({"devices", absl::StrJoin(ledger.devices, "; ")});
  details.push_back({"reported by", absl::StrCat("rxhash ", RXHASH_VERSION, " at ", TimeNow())});
  return details;
}

std::string SummaryLine(const Report& report, const Ending& ending) {
  // Only a pass gets the result's word. Otherwise the line is one more of the details.
  const std::string word = ending.result == Ending::Result::kGood ? ResultName(report, ending) : "good blocks  ";
  const Figures figures(report);
  std::string line = absl::StrFormat("%s heights %d to %d in %.1f s: %d valid", word, figures.from, figures.last.height,
                                     report.seconds, figures.valid_proofs);
  if (report.sample != nullptr) {
    absl::StrAppend(&line, ", ", figures.randomx_count - figures.valid_proofs, " not hashed");
  }
  if (figures.before_randomx > 0) {
    absl::StrAppend(&line, ", ", figures.before_randomx, " from before RandomX (all but the proof)");
  }
  return line + "; last id " + monero::FormatId(figures.last.id);
}

std::string BadBlockLine(const BadBlock& bad) {
  std::string line = absl::StrFormat("bad block %d (%s): %s: %s", bad.height, bad.id ? monero::FormatId(*bad.id) : "-",
                                     bad.fault.reason, bad.fault.cause);
  if (bad.difficulty) absl::StrAppend(&line, "; difficulty ", monero::FormatDifficulty(*bad.difficulty));
  if (bad.key) absl::StrAppend(&line, "; key ", monero::FormatId(*bad.key), " from seed height ", bad.seed_height);
  if (bad.file_offset) absl::StrAppend(&line, "; at offset ", *bad.file_offset);
  return line;
}

std::string EndingLine(const Report& report, const Ending& ending) {
  if (ending.bad) return report.bad_blocks == nullptr ? BadBlockLine(*ending.bad) : BadBlockListLine(report);
  std::string reached = "no block was checked";
  if (report.has_block()) {
    const uint64_t last = report.ledger->tail.headers.back().height;
    reached = report.is_confirmed ? absl::StrCat("the last good height is ", last)
                                  : absl::StrCat("nothing has confirmed the blocks up to height ", last);
  }
  return absl::StrCat(ResultName(report, ending), ": ", reached);
}

}  // namespace rxhash::audit
