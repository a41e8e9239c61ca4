#include "client/audit/report.h"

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
    }
  }

  monero::Header last;
  uint64_t from;
  uint64_t valid_proofs;
  uint64_t before_randomx;
  monero::Difficulty proven_work;
  uint64_t checkpoints = 0;
};

bool HasGoodBlock(const Report& report) { return report.ledger != nullptr && report.ledger->has_good_block(); }

std::string NetworkName(const Ledger& ledger) {
  return ledger.rules.network == nullptr ? "unknown" : std::string(ledger.rules.network->name);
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

std::string TimeNow() { return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::Now(), absl::UTCTimeZone()); }

void AddBadBlock(const BadBlock& bad, OrderedJson& json) {
  json["height"] = bad.height;
  if (bad.id) json["block_id"] = monero::FormatId(*bad.id);
  json["reason"] = bad.fault.reason;
  json["cause"] = bad.fault.cause;
  if (bad.difficulty) json["difficulty"] = monero::FormatDifficulty(*bad.difficulty);
  if (bad.key) json.update({{"key", monero::FormatId(*bad.key)}, {"seed_height", bad.seed_height}});
  if (bad.file_offset) json["offset"] = *bad.file_offset;
}

void AddLedger(const Ledger& ledger, OrderedJson& json) {
  json["network"] = NetworkName(ledger);
  json["difficulties"] = ledger.reported_from ? "reported" : "recomputed";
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
                 {"seconds", seconds},
                 {"cumulative_difficulty", monero::FormatDifficulty(figures.last.cumulative_difficulty)},
                 {"proven_work", monero::FormatDifficulty(figures.proven_work)},
                 {"checkpoints", figures.checkpoints}});
  }
  if (report.ledger != nullptr) AddLedger(*report.ledger, json);
  if (!report.source.empty()) json["source"] = report.source;
  json.update({{"seconds", seconds}, {"version", RXHASH_VERSION}, {"time", TimeNow()}});
  return json.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

std::vector<std::string> DetailLines(const Report& report) {
  std::vector<std::string> lines;
  if (report.ledger == nullptr) return lines;
  const Ledger& ledger = *report.ledger;
  const auto add = [&lines](const char* name, const std::string& value) {
    lines.push_back(absl::StrFormat("%-13s %s", name, value));
  };
  add("network", NetworkName(ledger));
  add("source", report.source);
  add("difficulties", ledger.reported_from ? "reported by the node: this private chain does not follow Monero's rule"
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
  const std::string reached = HasGoodBlock(report)
                                  ? absl::StrCat("the last good height is ", Figures(report).last.height)
                                  : "no block was checked";
  return absl::StrCat(kResultNames[static_cast<int>(ending.result)], ": ", reached);
}

}  // namespace rxhash::audit
