#include "client/audit/reports/report.h"

#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"

namespace rxhash::audit {
namespace {

using OrderedJson = nlohmann::ordered_json;

constexpr const char* kResultNames[] = {"checked", "misreported", "bad", "interrupted", "failed"};

// The figures of a report whose ledger has a good block.
struct Figures {
  explicit Figures(const Report& report)
      : last(report.ledger->tail.headers.back()),
        from(report.before.next_height),
        valid_proofs(report.ledger->proof_count - report.before.proof_count),
        before_randomx(last.height + 1 - from - valid_proofs),
        proven_work(crypto::Subtract(report.ledger->proven_work, report.before.proven_work).value) {
    if (const monero::Network* network = report.ledger->rules.network) {
      checkpoints = std::ranges::count_if(network->checkpoints, [this](const monero::Checkpoint& checkpoint) {
        return checkpoint.height >= from && checkpoint.height <= last.height;
      });
      if (network->CheckpointFrom(last.height + 1) != nullptr)
        unreached_checkpoint = network->checkpoints.back().height;
    }
  }

  monero::Header last;
  uint64_t from;
  uint64_t valid_proofs;
  uint64_t before_randomx;
  monero::Difficulty proven_work;
  uint64_t checkpoints = 0;
  std::optional<uint64_t> unreached_checkpoint;  // The network's last, if the range ends below it.
};

bool HasBlock(const Report& report) { return report.ledger != nullptr && report.ledger->has_good_block(); }
bool HasGoodBlock(const Report& report) { return HasBlock(report) && report.is_confirmed; }

std::string NetworkName(const Ledger& ledger) {
  return ledger.rules.network == nullptr ? "other" : std::string(ledger.rules.network->name);
}

// What the state file contributed to a report's range.
struct EarlierRun {
  std::string source;
  uint64_t from;
  uint64_t to;
};

std::vector<EarlierRun> EarlierRuns(const Report& report) {
  std::vector<EarlierRun> runs;
  const std::vector<Stretch>& stretches = report.ledger->stretches;
  for (size_t i = 0; i + 1 < stretches.size(); ++i) {
    if (stretches[i + 1].from <= report.before.next_height) continue;
    runs.push_back({stretches[i].source.empty() ? "a source that was not recorded" : stretches[i].source,
                    stretches[i].from, stretches[i + 1].from - 1});
  }
  return runs;
}

std::vector<std::string> Trusted(const Ledger& ledger) {
  std::vector<std::string> trusted;
  if (ledger.from > 1) {
    trusted.push_back(absl::StrCat("the ids, timestamps and cumulative difficulties below height ", ledger.from));
  }
  if (ledger.reported_from) {
    trusted.push_back(absl::StrCat("the node's difficulties from height ", *ledger.reported_from, " on"));
  }
  return trusted;
}

std::string UtcText(absl::Time time) { return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", time, absl::UTCTimeZone()); }
std::string TimeNow() { return UtcText(absl::Now()); }

std::string TimeOf(const monero::Header& header) {
  return UtcText(absl::FromUnixSeconds(static_cast<int64_t>(std::min<uint64_t>(header.timestamp, INT64_MAX))));
}

void AddBadBlock(const BadBlock& bad, OrderedJson& json) {
  json["height"] = bad.height;
  if (bad.id) json["block_id"] = monero::FormatId(*bad.id);
  json["reason"] = bad.fault.reason;
  json["cause"] = bad.fault.cause;
  if (bad.difficulty) json["difficulty"] = monero::FormatDifficulty(*bad.difficulty);
  if (bad.key) json.update({{"key", monero::FormatId(*bad.key)}, {"seed_height", bad.seed_height}});
  if (bad.file_offset) json["offset"] = *bad.file_offset;
}

void AddLedger(const Report& report, OrderedJson& json) {
  const Ledger& ledger = *report.ledger;
  for (const EarlierRun& run : EarlierRuns(report)) {
    json["resumed_from"] = run.to + 1;
    json["earlier_runs"].push_back({{"source", run.source}, {"from", run.from}, {"to", run.to}});
  }
  json["network"] = NetworkName(ledger);
  json["difficulties"] = ledger.rules.network == nullptr ? "reported" : "recomputed";
  if (ledger.rules.fixed_difficulty)
    json["fixed_difficulty"] = monero::FormatDifficulty(*ledger.rules.fixed_difficulty);
  json["trusted"] = Trusted(ledger);
  json["misreported_blocks"] = ledger.misreport_count;
  json["devices"] = ledger.devices;
}

std::string BadBlockLine(const BadBlock& bad) {
  std::string line = absl::StrFormat("bad block %d (%s): %s: %s", bad.height, bad.id ? monero::FormatId(*bad.id) : "-",
                                     bad.fault.reason, bad.fault.cause);
  if (bad.difficulty) absl::StrAppend(&line, "; difficulty ", monero::FormatDifficulty(*bad.difficulty));
  if (bad.key) absl::StrAppend(&line, "; key ", monero::FormatId(*bad.key), " from seed height ", bad.seed_height);
  if (bad.file_offset) absl::StrAppend(&line, "; at offset ", *bad.file_offset);
  return line;
}

}  // namespace

std::string FormatJson(const Report& report, const Ending& ending) {
  OrderedJson json = {{"result", kResultNames[static_cast<int>(ending.result)]}};
  if (ending.bad) AddBadBlock(*ending.bad, json);
  if (!ending.cause.empty()) json["cause"] = ending.cause;
  const double seconds = std::round(report.seconds * 1000) / 1000;
  if (HasGoodBlock(report)) {
    const Figures figures(report);
    if (ending.result != Ending::Result::kChecked) json["last_good_height"] = figures.last.height;
    json.update({{"from", figures.from},
                 {"to", figures.last.height},
                 {"valid_proofs", figures.valid_proofs},
                 {"before_randomx", figures.before_randomx},
                 {"last_block_id", monero::FormatId(figures.last.id)},
                 {"last_block_time", TimeOf(figures.last)},
                 {"seconds", seconds},
                 {"cumulative_difficulty", monero::FormatDifficulty(figures.last.cumulative_difficulty)},
                 {"proven_work", monero::FormatDifficulty(figures.proven_work)},
                 {"checkpoints", figures.checkpoints}});
    if (figures.unreached_checkpoint) json["ends_below_checkpoint"] = *figures.unreached_checkpoint;
  } else if (HasBlock(report)) {
    json["unconfirmed_height"] = report.ledger->tail.headers.back().height;
  }
  if (report.ledger != nullptr) AddLedger(report, json);
  if (!report.source.empty()) json["source"] = report.source;
  json.update({{"seconds", seconds}, {"version", RXHASH_VERSION}, {"time", TimeNow()}});
  // In ASCII, so that no control character of a source's reaches a terminal.
  return json.dump(-1, ' ', true, OrderedJson::error_handler_t::replace);
}

std::vector<std::string> DetailLines(const Report& report) {
  std::vector<std::string> lines;
  if (report.ledger == nullptr) return lines;
  const Ledger& ledger = *report.ledger;
  const auto add = [&lines](const char* name, const std::string& value) {
    lines.push_back(absl::StrFormat("%-13s %s", name, value));
  };
  add("network", NetworkName(ledger));
  const std::vector<EarlierRun> earlier = EarlierRuns(report);
  add("source", earlier.empty() ? report.source : absl::StrCat(report.source, ", above height ", earlier.back().to));
  for (const EarlierRun& run : earlier) {
    add("resumed", absl::StrCat("earlier runs read heights ", run.from, " to ", run.to, " from ", run.source));
  }
  add("difficulties", ledger.rules.network == nullptr ? "reported by the source, and held to no rule"
                      : ledger.rules.fixed_difficulty
                          ? "fixed at " + monero::FormatDifficulty(*ledger.rules.fixed_difficulty)
                          : "recomputed");
  if (HasGoodBlock(report)) {
    const Figures figures(report);
    const auto as_double = [](const monero::Difficulty& work) {
      return std::ldexp(static_cast<double>(work.words[1]), 64) + static_cast<double>(work.words[0]);
    };
    add("total work", monero::FormatDifficulty(figures.last.cumulative_difficulty));
    add("proven work",
        absl::StrFormat("%s (%.2f%%)", monero::FormatDifficulty(figures.proven_work),
                        100 * as_double(figures.proven_work) / as_double(figures.last.cumulative_difficulty)));
    if (figures.checkpoints > 0) add("checkpoints", absl::StrCat(figures.checkpoints, " agree"));
    add("last block", TimeOf(figures.last));
    if (figures.unreached_checkpoint) {
      add("ends early",
          absl::StrCat("below ", NetworkName(ledger), "'s last checkpoint, at height ", *figures.unreached_checkpoint));
    }
  }
  const std::vector<std::string> trusted = Trusted(ledger);
  add("trusted", trusted.empty() ? "nothing that the source says" : absl::StrJoin(trusted, "; "));
  if (ledger.misreport_count > 0) {
    add("misreported", absl::StrCat(ledger.misreport_count, " of the blocks; first, ", ledger.first_misreport));
  }
  if (!ledger.devices.empty()) add("devices", absl::StrJoin(ledger.devices, "; "));
  add("reported by", absl::StrCat("rxhash ", RXHASH_VERSION, " at ", TimeNow()));
  return lines;
}

std::string SummaryLine(const Report& report) {
  const Figures figures(report);
  std::string line = absl::StrFormat("checked heights %d to %d in %.1f s: %d valid", figures.from, figures.last.height,
                                     report.seconds, figures.valid_proofs);
  if (figures.before_randomx > 0) {
    absl::StrAppendFormat(&line, ", %d from before RandomX (all but the proof)", figures.before_randomx);
  }
  return line + "; last id " + monero::FormatId(figures.last.id);
}

std::string EndingLine(const Report& report, const Ending& ending) {
  if (ending.bad) return BadBlockLine(*ending.bad);
  std::string reached = "no block was checked";
  if (HasBlock(report)) {
    const uint64_t last = report.ledger->tail.headers.back().height;
    reached = report.is_confirmed ? absl::StrCat("the last good height is ", last)
                                  : absl::StrCat("nothing has confirmed the blocks up to height ", last);
  }
  return absl::StrCat(kResultNames[static_cast<int>(ending.result)], ": ", reached);
}

}  // namespace rxhash::audit
