// A report as JSON.
#include <nlohmann/json.hpp>

#include "client/audit/reports/figures.h"
#include "engine/text/text.h"

namespace rxhash::audit {
namespace {

using OrderedJson = nlohmann::ordered_json;

std::string AsciiLine(const OrderedJson& json) {
  return json.dump(-1, ' ', true, OrderedJson::error_handler_t::replace);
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

void AddGoodBlocks(const Report& report, OrderedJson& json) {
  const Figures figures(report);
  json.update({{"from", figures.from},
               {"to", figures.last.height},
               {"valid_proofs", figures.valid_proofs},
               {"before_randomx", figures.before_randomx},
               {"last_block_id", monero::FormatId(figures.last.id)},
               {"last_block_time", TimeOf(figures.last)},
               {"cumulative_difficulty", monero::FormatDifficulty(figures.last.cumulative_difficulty)},
               {"proven_work", monero::FormatDifficulty(figures.proven_work)},
               {"checkpoints", figures.checkpoints.size()}});
  if (figures.unreached_checkpoint) json["ends_below_checkpoint"] = *figures.unreached_checkpoint;
  if (report.sample == nullptr) {
    json["proof_digest"] = monero::FormatId(report.ledger->digest.value());
    json["proof_digest_from"] = figures.digest_from;
  } else {
    json["unhashed_proofs"] = figures.randomx_count - figures.valid_proofs;
    json["randomx_work"] = monero::FormatDifficulty(figures.randomx_work);
    json["sample_meaning"] = SampleMeaning(report.sample->options.size);
  }
}

void AddBadBlockList(const BadBlockList& list, OrderedJson& json) {
  if (list.searched_to) json["searched_to"] = *list.searched_to;
  if (!list.stopped_by.empty()) json["search_stopped_by"] = list.stopped_by;
  json["bad_heights"] = list.heights;
}

void AddLedger(const Report& report, OrderedJson& json) {
  const Ledger& ledger = *report.ledger;
  for (const EarlierRun& run : EarlierRuns(report)) {
    json["resumed_from"] = run.to + 1;
    json["earlier_runs"].push_back({{"source", run.source}, {"from", run.from}, {"to", run.to}});
  }
  json["network"] = NetworkName(ledger);
  json["difficulties"] = ledger.rules.network == nullptr ? "reported" : "recomputed";
  if (ledger.rules.fixed_difficulty) {
    json["fixed_difficulty"] = monero::FormatDifficulty(*ledger.rules.fixed_difficulty);
  }
  if (ledger.rules.schedule != monero::SeedSchedule()) {
    json.update({{"epoch_blocks", ledger.rules.schedule.epoch_blocks}, {"epoch_lag", ledger.rules.schedule.lag}});
  }
  json["trusted"] = Trusted(report);
  json["misreported_blocks"] = ledger.misreport_count;
  json["devices"] = ledger.devices;
}

OrderedJson KeyDigestsOf(const Report& report) {
  const monero::SeedSchedule& schedule = report.ledger->rules.schedule;
  OrderedJson keys = OrderedJson::array();
  for (const KeyDigest& key : report.ledger->digest.ByKey(schedule)) {
    if (key.to < report.before.next_height) continue;
    keys.push_back({{"from", key.from}, {"to", key.to}, {"digest", monero::FormatId(key.digest)}});
  }
  return keys;
}

}  // namespace

std::string FormatJson(const Report& report, const Ending& ending) {
  const bool is_good = ending.result == Ending::Result::kGood;
  OrderedJson json = {{"result", ResultName(report, ending)}};
  if (ending.bad) AddBadBlock(*ending.bad, json);
  if (!ending.cause.empty()) json["cause"] = ending.cause;
  if (report.has_good_block()) {
    if (!is_good) json["last_good_height"] = report.ledger->tail.headers.back().height;
    AddGoodBlocks(report, json);
  } else if (report.has_block()) {
    json["unconfirmed_height"] = report.ledger->tail.headers.back().height;
  }
  if (report.sample != nullptr) {
    json.update({{"sample_size", report.sample->options.size}, {"sample_seed", ToHex(report.sample->options.seed)}});
  }
  if (report.ledger != nullptr) AddLedger(report, json);
  if (!report.source.empty()) json["source"] = report.source;
  json.update(
      {{"seconds", std::round(report.seconds * 1000) / 1000}, {"version", RXHASH_VERSION}, {"time", TimeNow()}});

  // The long lists come last.
  if (report.bad_blocks != nullptr) AddBadBlockList(*report.bad_blocks, json);
  if (report.has_good_block() && report.sample == nullptr) json["key_digests"] = KeyDigestsOf(report);
  return AsciiLine(json);
}

std::string BadBlockJson(const BadBlock& bad) {
  OrderedJson json = {{"verdict", "bad"}};
  AddBadBlock(bad, json);
  return AsciiLine(json);
}

}  // namespace rxhash::audit
