#include "client/audit/reports/figures.h"

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"

namespace rxhash::audit {
namespace {

std::string UtcText(absl::Time time) { return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", time, absl::UTCTimeZone()); }

}  // namespace

Figures::Figures(const Report& report)
    : last(report.ledger->tail.headers.back()),
      from(report.before.next_height),
      randomx_count(report.ledger->randomx_count - report.before.randomx_count),
      before_randomx(last.height + 1 - from - randomx_count),
      valid_proofs(report.sample == nullptr ? randomx_count : report.sample->valid_heights.size()),
      randomx_work(crypto::Subtract(report.ledger->randomx_work, report.before.randomx_work).value),
      proven_work(report.sample == nullptr ? randomx_work : report.sample->proven_work),
      digest_from(report.ledger->digest.values.empty() ? last.height + 1 : report.ledger->digest.from) {
  const monero::Network* network = report.ledger->rules.network;
  if (network == nullptr) return;
  for (const monero::Checkpoint& checkpoint : network->checkpoints) {
    if (checkpoint.height >= from && checkpoint.height <= last.height) checkpoints.push_back(checkpoint);
    if (checkpoint.height > last.height) unreached_checkpoint = checkpoint.height;
  }
}

std::string Figures::Percent(const monero::Difficulty& work) const {
  return absl::StrFormat("%.2f%%", 100 * Roughly(work) / Roughly(last.cumulative_difficulty));
}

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

std::string ResultName(const Report& report, const Ending& ending) {
  constexpr const char* kNames[] = {"checked", "misreported", "bad", "interrupted", "failed"};
  if (ending.result == Ending::Result::kGood && report.sample != nullptr) return "sampled";
  return kNames[static_cast<int>(ending.result)];
}

std::string NetworkName(const Ledger& ledger) {
  return ledger.rules.network == nullptr ? "other" : std::string(ledger.rules.network->name);
}

std::vector<std::string> Trusted(const Report& report) {
  const Ledger& ledger = *report.ledger;
  std::vector<std::string> trusted;
  if (ledger.from > 1) {
    trusted.push_back(absl::StrCat("the ids, timestamps and cumulative difficulties below height ", ledger.from));
  }
  if (ledger.rules.network == nullptr) {
    trusted.push_back(
        absl::StrCat("the node's difficulties from height ", ledger.reported_from.value_or(ledger.from), " on"));
  }
  if (report.sample != nullptr && report.sample->options.seed_was_given) {
    trusted.emplace_back("that whoever made the chain did not know the --sample-seed");
  }
  return trusted;
}

// If a part f of the work is false, each draw misses it with probability 1 - f.
std::string SampleMeaning(uint64_t size) {
  const double percent = 100 * (1 - std::pow(1e-4, 1 / static_cast<double>(size)));
  return absl::StrFormat(
      "with %s %s, a chain that lacks %.*g%% of its RandomX work would slip through about once in 10,000 tries",
      WithCommas(size), size == 1 ? "sample" : "samples", size == 1 ? 4 : 2, percent);
}

std::string TimeOf(const monero::Header& header) {
  return UtcText(absl::FromUnixSeconds(static_cast<int64_t>(std::min<uint64_t>(header.timestamp, INT64_MAX))));
}

std::string TimeNow() { return UtcText(absl::Now()); }

std::string WithCommas(std::string digits) {
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

}  // namespace rxhash::audit
