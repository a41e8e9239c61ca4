// The numbers and phrases that the forms of a report share.
#pragma once

#include "client/audit/reports/report.h"

namespace rxhash::audit {

// Of a report that has a block.
struct Figures {
  explicit Figures(const Report& report);

  // As a part of the chain's total work, such as "93.60%".
  std::string Percent(const monero::Difficulty& work) const;

  // Whether the audit began with a state file of version 1, which has no digest.
  bool digest_starts_late() const { return digest_from > from + before_randomx; }

  monero::Header last;
  uint64_t from;
  uint64_t randomx_count;
  uint64_t before_randomx;
  uint64_t valid_proofs;  // Those that were hashed.
  monero::Difficulty randomx_work;
  monero::Difficulty proven_work;
  uint64_t digest_from;                          // The first height that the proof digest covers.
  std::vector<monero::Checkpoint> checkpoints;   // Those in the range.
  std::optional<uint64_t> unreached_checkpoint;  // The network's last, if the range ends below it.
};

// What the state file contributed to a report's range.
struct EarlierRun {
  std::string source;
  uint64_t from;
  uint64_t to;
};
std::vector<EarlierRun> EarlierRuns(const Report& report);

// Such as "checked".
std::string ResultName(const Report& report, const Ending& ending);

std::string NetworkName(const Ledger& ledger);

// What a report with a ledger takes on the word of the source or the user.
std::vector<std::string> Trusted(const Report& report);

// The sentence that says what follows from so many draws that were all good.
std::string SampleMeaning(uint64_t size);

// In UTC.
std::string TimeOf(const monero::Header& header);
std::string TimeNow();

// Such as "1,978,433".
std::string WithCommas(std::string digits);
inline std::string WithCommas(uint64_t number) { return WithCommas(std::to_string(number)); }

}  // namespace rxhash::audit
