#include "client/audit/audit.h"

#include <future>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "client/audit/checks/chain_reader.h"
#include "client/audit/checks/confirmation.h"
#include "client/audit/checks/prover.h"
#include "client/audit/checks/reorganization.h"
#include "client/audit/node/node_source.h"
#include "client/audit/sources/data_folder.h"
#include "client/audit/sources/export_file.h"
#include "client/audit/state_file.h"
#include "engine/system/clock.h"
#include "engine/system/status.h"

namespace rxhash::audit {
namespace {

constexpr std::chrono::seconds kSaveInterval{1};  // The most work that a killed audit loses.
constexpr int kMostRestarts = 20;                 // In a row, because the source's chain changed while it was read.
constexpr uint64_t kNoLastHeight = uint64_t{1} << 62;

Time Now() { return Clock::Steady().Now(); }
double SecondsSince(Time start) { return ToSeconds(Now() - start); }

// Why a state file's audit is not the one that the options ask for. Empty if it is.
std::string Conflict(const Ledger& saved, const Options& options) {
  const monero::Rules& rules = options.rules;
  if (saved.rules.network != rules.network) {
    if (saved.rules.network != nullptr) return "is of another network, " + std::string(saved.rules.network->name);
    return "was not held to this network's rules, so only --network other resumes it; delete it to audit anew";
  }
  if (saved.rules.schedule != rules.schedule) return "was made with another --epoch-blocks or --epoch-lag";
  if (saved.rules.fixed_difficulty != rules.fixed_difficulty) return "was made with another --fixed-difficulty";
  // Or a run that asks for the whole chain would pass on a part of it.
  if (saved.from != options.from.value_or(std::min<uint64_t>(saved.from, 1))) {
    return absl::StrCat("was made with --from ", saved.from);
  }
  if (options.to && saved.tail.next_height() > *options.to + 1) {
    return absl::StrCat("has reached height ", saved.tail.next_height() - 1, ", which is above --to");
  }
  return "";
}

class Audit {
 public:
  Audit(const Options& options, const Servers& servers, client::CallGroup& calls, AuditEvents& events)
      : options_(options), calls_(calls), events_(events), prover_{servers, calls, notify_, options.rules} {
    if (options.sample) sampled_.options = *options.sample;
  }

  void Run() {
    Finding finding = CheckAll();
    absl::Status status = Save();
    if (IsBad(finding) && options_.keep_going && ledger_) finding = SearchOn(**finding);
    if (IsClear(finding)) finding = CheckTheEnd();
    if (IsClear(finding) && sample_) finding = CheckSample();
    if (IsBad(finding) && options_.keep_going && bad_blocks_.heights.empty()) status.Update(ListBad(**finding));
    if (status.ok() && EndingOf(finding).result == Ending::Result::kGood) {
      status = events_.OnPass(WholeReport());
      if (status.ok() && HasNewGoodBlocks()) status = ReportNewBlocks();
    }
    if (IsClear(finding) && !status.ok()) finding = status;
    if (!status.ok() && status != finding.status()) events_.OnNotice(std::string(status.message()));
    events_.OnEnd(WholeReport(), EndingOf(finding));
  }

 private:
  Finding CheckAll() {
    RXHASH_ASSIGN_OR_RETURN(source_, OpenSource());
    RXHASH_RETURN_UNLESS_CLEAR(Begin());
    while (true) {
      RXHASH_RETURN_UNLESS_CLEAR(CatchUp());
      if (!options_.follow || (options_.to && ledger_->tail.next_height() > *options_.to)) return std::nullopt;
      if (AwaitedCheckpoint(*ledger_) == kNoCheckpoint && !options_.expected_last_id) {
        return ConfirmByCheckpoint(*source_, *ledger_);  // It says why waiting would not help.
      }
      if (HasNewGoodBlocks()) {
        RXHASH_RETURN_IF_ERROR(Save());
        RXHASH_RETURN_IF_ERROR(ReportNewBlocks());
      }
      RXHASH_RETURN_IF_ERROR(WaitForBlocks());
    }
  }

  absl::StatusOr<std::unique_ptr<Source>> OpenSource() const {
    if (!options_.data_folder.empty()) return OpenDataFolder(options_.data_folder, options_.rules.network);
    if (!options_.export_file.empty()) return OpenExport(options_.export_file);
    return OpenNode(options_.node, calls_, notify_);
  }

  // Makes the ledger, from the state file or from the blocks below the start.
  Finding Begin() {
    std::optional<Ledger> saved;
    if (!options_.state_file.empty()) {
      RXHASH_ASSIGN_OR_RETURN(state_file_, StateFile::Open(options_.state_file));
      RXHASH_ASSIGN_OR_RETURN(saved, state_file_->Load());
    }
    RXHASH_RETURN_IF_ERROR(FindGoal());
    RXHASH_RETURN_UNLESS_CLEAR(RequireNetwork(*source_, options_.rules.network));
    RXHASH_RETURN_IF_ERROR(saved ? Resume(*std::move(saved))
                                 : StartAt(options_.from.value_or(std::min<uint64_t>(options_.to.value_or(1), 1))));
    RXHASH_RETURN_IF_ERROR(Save());  // A state file that cannot be written is found out before the work.
    return std::nullopt;
  }

  absl::Status Resume(Ledger saved) {
    if (const std::string conflict = Conflict(saved, options_); !conflict.empty()) {
      return absl::FailedPreconditionError(absl::StrCat("state file ", options_.state_file, " ", conflict));
    }
    // A source that is merely behind must not cost the state its blocks.
    const absl::Status status =
        options_.follow ? absl::OkStatus() : RequireHeight(std::max<uint64_t>(saved.tail.next_height(), 1) - 1);
    if (absl::IsOutOfRange(status)) {
      return absl::OutOfRangeError(absl::StrCat(status.message(), ", which is behind the state file"));
    }
    RXHASH_RETURN_IF_ERROR(status);
    ledger_ = std::move(saved);
    ledger_->ReadOnFrom(source_->name());
    earlier_seconds_ = ledger_->seconds;
    reported_ = {ledger_->from};
    notify_(absl::StrCat("resuming from height ", ledger_->tail.next_height()));
    return absl::OkStatus();
  }

  absl::Status FindGoal() {
    auto tip = source_->TipHeight();
    // Until there is a block after genesis, RequireNetwork cannot tell regtest from mainnet.
    while (tip.ok() && *tip == 0 && options_.follow && options_.from <= 1 && Pause()) tip = source_->TipHeight();
    RXHASH_RETURN_IF_ERROR(calls_.status());
    RXHASH_RETURN_IF_ERROR(tip.status());
    goal_ = options_.to.value_or(*tip);
    const uint64_t needed = options_.follow ? std::max<uint64_t>(options_.from.value_or(0), 1) - 1
                                            : options_.to.value_or(options_.from.value_or(0));
    if (needed <= *tip && (*tip > 0 || options_.from == 0 || options_.to == 0)) return absl::OkStatus();
    return RequireHeight(std::max<uint64_t>(needed, 1));
  }

  absl::Status RequireHeight(uint64_t needed) {
    absl::Status status = source_->ReadOne(needed).status();
    if (!absl::IsOutOfRange(status)) return status;
    return absl::OutOfRangeError(
        absl::StrCat(source_->name(), " has no block ", needed, "; its last is ", source_->TipHeight().value_or(0)));
  }

  absl::Status StartAt(uint64_t from) {
    RXHASH_ASSIGN_OR_RETURN(monero::ChainTail tail, ReadTrustedTail(*source_, from, options_.rules.schedule));
    ledger_ = Ledger{.rules = options_.rules, .from = from, .tail = std::move(tail)};
    ledger_->ReadOnFrom(source_->name());
    reported_ = ledger_->tally();
    if (options_.sample) sample_.emplace(*options_.sample);
    return absl::OkStatus();
  }

  // Checks up to --to or the source's end, and starts again where its chain has changed meanwhile.
  Finding CatchUp() {
    for (int restarts = 0; restarts < kMostRestarts; ++restarts) {
      const absl::Status rewound = Rewind();
      Finding finding = rewound.ok() ? CheckNewBlocks() : rewound;
      if (IsClear(finding)) return finding;
      if (absl::IsOutOfRange(finding.status())) {
        if (options_.follow || (rewound.ok() && ledger_->tail.next_height() > goal_)) return std::nullopt;
        RXHASH_ASSIGN_OR_RETURN(const uint64_t tip, source_->TipHeight());
        if (tip >= goal_) continue;
        return absl::AbortedError(absl::StrCat(source_->name(), ": its tip has fallen to ", tip, ", below ", goal_));
      }
      RXHASH_RETURN_IF_ERROR(finding.status());
      RXHASH_ASSIGN_OR_RETURN(const bool was_reorganized, WasReorganized(*source_, ledger_->tail, **finding));
      if (!was_reorganized) return finding;
    }
    return absl::AbortedError(source_->name() +
                              ": it lacks blocks that it says it has, or its chain changes too often");
  }

  // Takes back the blocks that the source's chain no longer has. Fails with OutOfRange if it now ends below the start.
  absl::Status Rewind() {
    RXHASH_ASSIGN_OR_RETURN(const std::optional<uint64_t> fork, FindFork(*source_, ledger_->tail));
    const uint64_t before = ledger_->tail.next_height();
    if (fork == before) return absl::OkStatus();
    if (fork >= ledger_->from && ledger_->tail.Supports(*fork, ledger_->rules.schedule)) {
      ledger_->DropFrom(*fork);
      if (sample_) sample_->DropFrom(*fork);
      if (reported_.next_height > *fork) reported_ = ledger_->tally();
    } else if (before - ledger_->from > kDeepestReorganization) {
      return absl::AbortedError(absl::StrCat(source_->name(), " does not have block ", before - 1,
                                             " as it was checked: it is behind, or its chain forks too far back"));
    } else {
      RXHASH_RETURN_IF_ERROR(StartAt(ledger_->from));
    }
    notify_(absl::StrCat("the chain was reorganized; checking again from height ", ledger_->tail.next_height()));
    return absl::OkStatus();
  }

  // Looks for the confirming checkpoint before the first proof, so that no proof is called valid at a forged
  // difficulty.
  Finding CheckNewBlocks() {
    const uint64_t last = options_.to.value_or(kNoLastHeight);
    const monero::Network* network = options_.rules.network;
    if (network != nullptr && last >= network->FirstRandomXHeight() && !options_.expected_last_id) {
      RXHASH_RETURN_UNLESS_CLEAR(CheckUpTo(network->FirstRandomXHeight() - 1));
      Finding finding = ConfirmByCheckpoint(*source_, *ledger_);
      // Only a follower waits for the source to get there.
      if (absl::IsOutOfRange(finding.status()) && !options_.follow) {
        return absl::AbortedError(finding.status().message());
      }
      if (!IsClear(finding)) return finding;
    }
    return CheckUpTo(last);
  }

  Finding CheckUpTo(uint64_t last) {
    if (sample_) {
      return ReadWithoutProofs(last, Faults::kStop, [this](Candidate block) {
        Enter(block, nullptr);
        if (block.needs_proof()) sample_->Add(std::move(block));
        return absl::OkStatus();
      });
    }
    const auto on_good = [this](const Candidate& block, const Proof& proof) {
      const Hash256* hash = block.needs_proof() ? &proof.hash : nullptr;
      RXHASH_RETURN_IF_ERROR(events_.OnGoodBlock(block.header, hash));
      Enter(block, hash);
      if (!proof.device.empty()) ledger_->devices.insert(proof.device);
      return Now() < next_save_ ? absl::OkStatus() : Save();
    };
    return prover_.Prove([&](const TakeBlock& take) { return ReadChain(*source_, *ledger_, last, take); }, {on_good});
  }

  Finding ReadWithoutProofs(uint64_t last, Faults faults, const std::function<absl::Status(Candidate)>& take) {
    absl::Status status;
    const auto take_until_stopped = [&](Candidate block) {
      status = calls_.status().ok() ? take(std::move(block)) : calls_.status();
      return status.ok();
    };
    Finding finding = ReadChain(*source_, *ledger_, last, take_until_stopped, faults);
    return status.ok() ? finding : status;
  }

  void Enter(const Candidate& block, const Hash256* hash) {
    if (!block.misreport.empty() && ledger_->misreport_count == 0) notify_(block.misreport + "; the audit goes on");
    ledger_->Add(block, hash);
    NoteProgress(block.header);
  }

  void NoteProgress(const monero::Header& header) {
    goal_ = std::max(goal_, header.height);
    events_.OnProgress(pace_.Advance(header, goal_, Now()));
    if (const std::optional<double> minutes = sample_ ? std::nullopt : pace_.TakeWarning()) {
      notify_(absl::StrFormat(
          "at this rate the audit needs about %s more; --sample 300 reads as many blocks and checks every rule, but "
          "hashes only a random sample of the proofs, which takes minutes",
          *minutes < 120 ? absl::StrFormat("%.0f minutes", *minutes) : absl::StrFormat("%.0f hours", *minutes / 60)));
    }
  }

  // Comes after the last reading of the source, so that no server can tell the source what was drawn.
  Finding CheckSample() {
    std::vector<Candidate> blocks = sample_->Finish();
    // Most draws need a key of their own. Small calls show the progress, and end the run soon after a bad proof.
    Prover prover = prover_;
    client::Pacing& pacing = prover.servers.pacing;
    v1::Routing& routing = prover.servers.routing;
    if (pacing.batch_size == 0) pacing.batch_size = 1 + static_cast<int64_t>(blocks.size()) / 1000;
    if (routing.priority() == v1::PRIORITY_UNSPECIFIED) routing.set_priority(v1::PRIORITY_BULK);

    Verdicts verdicts = {[&](const Candidate& block, const Proof& proof) {
      RXHASH_RETURN_IF_ERROR(events_.OnGoodBlock(block.header, &proof.hash));
      sampled_.valid_heights.push_back(block.header.height);
      sampled_.proven_work = crypto::Add(sampled_.proven_work, block.difficulty).value;
      ledger_->profile.AddHash(block.header.height - ledger_->from, block.difficulty, proof.hash);
      if (!proof.device.empty()) ledger_->devices.insert(proof.device);
      events_.OnProgress({block.header.height, goal_, sampled_.valid_heights.size(), blocks.size()});
      return absl::OkStatus();
    }};
    if (options_.keep_going) verdicts.on_bad = [this](const BadBlock& bad) { return ListBad(bad); };
    const auto feed = [&blocks](const TakeBlock& take) -> Finding {
      for (const Candidate& block : blocks) {
        if (!take(block)) break;
      }
      return std::nullopt;
    };
    Finding finding = prover.Prove(feed, verdicts);
    if (!bad_blocks_.heights.empty()) return CloseList(finding.status());
    RXHASH_RETURN_UNLESS_CLEAR(finding);
    sample_is_good_ = true;
    return std::nullopt;
  }

  // For --keep-going: lists the bad blocks from the ledger's end on. The ledger takes none of the later good ones, so a
  // state file resumes at the first bad block once the source is repaired.
  Finding SearchOn(const BadBlock& first) {
    // The damage may be the parent's, if nothing but its child could show it.
    if (first.fault.reason == "broken_link" && first.height == ledger_->tail.next_height() &&
        ledger_->has_good_block() && ledger_->tail.Supports(first.height - 1, ledger_->rules.schedule)) {
      ledger_->DropFrom(first.height - 1);
    }
    const auto on_good = [this](const Candidate& block, const Proof& /*proof*/) {
      bad_blocks_.searched_to = block.header.height;
      NoteProgress(block.header);
      return absl::OkStatus();
    };
    const auto on_bad = [this](const BadBlock& bad) {
      bad_blocks_.searched_to = bad.height;
      return ListBad(bad);
    };
    const auto without_proof = [&](const Candidate& block) {
      return block.fault ? on_bad(block.AsBad(*block.fault, options_.rules)) : on_good(block, {});
    };
    const uint64_t last = options_.to.value_or(kNoLastHeight);
    const auto feed = [&](const TakeBlock& take) { return ReadChain(*source_, *ledger_, last, take, Faults::kPassOn); };
    const Finding end =
        sample_ ? ReadWithoutProofs(last, Faults::kPassOn, without_proof) : prover_.Prove(feed, {on_good, on_bad});

    absl::Status status = end.status();
    if (absl::IsOutOfRange(status) && bad_blocks_.searched_to >= goal_) status = absl::OkStatus();
    if (IsBad(end)) {
      status = on_bad(**end);
      status.Update(absl::AbortedError("the difficulties after the last of them cannot be known"));
    }
    if (bad_blocks_.heights.empty() || first.height > bad_blocks_.searched_to) status.Update(ListBad(first));
    return CloseList(status);
  }

  absl::Status ListBad(const BadBlock& bad) {
    bad_blocks_.Add(bad);
    return events_.OnBadBlock(bad);
  }

  // A chain with a bad block is bad, whatever became of the search for more.
  BadBlock CloseList(const absl::Status& search) {
    if (!search.ok()) bad_blocks_.stopped_by = std::string((calls_.status().ok() ? search : calls_.status()).message());
    return bad_blocks_.first.front();
  }

  absl::Status WaitForBlocks() {
    if (!Pause()) return calls_.status();
    report_start_ = Now();
    pace_.EndStretch();
    RXHASH_ASSIGN_OR_RETURN(const uint64_t tip, source_->TipHeight());
    goal_ = options_.to.value_or(tip);
    return absl::OkStatus();
  }

  // False if the audit was interrupted.
  bool Pause() {
    std::promise<void> interrupted;
    const client::CallGroup::Member member(calls_, [&interrupted] { interrupted.set_value(); });
    return interrupted.get_future().wait_for(options_.poll) == std::future_status::timeout;
  }

  absl::Status Save() {
    if (!ledger_ || !state_file_) return absl::OkStatus();
    ledger_->seconds = earlier_seconds_ + SecondsSince(start_);
    absl::Status status = state_file_->Save(*ledger_);
    next_save_ = Now() + kSaveInterval;
    return status;
  }

  Finding CheckTheEnd() {
    if (!ledger_->has_good_block()) return absl::OutOfRangeError(source_->name() + " has no block of the range");
    const monero::Header& last = ledger_->tail.headers.back();
    if (options_.expected_last_id.value_or(last.id) != last.id) {
      return BadBlock{last.height,
                      last.id,
                      {"unexpected_id", "the last id should be " + monero::FormatId(*options_.expected_last_id)}};
    }
    if (ledger_->randomx_count == 0) {
      return absl::UnimplementedError("unsupported: every block of the range is from before RandomX");
    }
    // From the last block itself, since the source may have shown another chain when it was first read ahead.
    Finding finding = options_.expected_last_id ? Finding(std::nullopt) : ConfirmByCheckpoint(*source_, *ledger_);
    end_is_confirmed_ = IsClear(finding);
    return finding;
  }

  bool IsConfirmed() const {
    if (sample_) return sample_is_good_;
    return ledger_ && (end_is_confirmed_ || !AwaitedCheckpoint(*ledger_));
  }

  // Whether there is a stretch to report as checked. That takes at least one proof.
  bool HasNewGoodBlocks() const {
    return IsConfirmed() && ledger_->randomx_count > 0 && ledger_->tail.next_height() > reported_.next_height;
  }

  Ending EndingOf(const Finding& finding) const {
    using Result = Ending::Result;
    if (!finding.ok() && !calls_.status().ok()) return {Result::kInterrupted, std::string(calls_.status().message())};
    if (!finding.ok()) return {Result::kFailed, std::string(finding.status().message())};
    if (*finding) return {.result = Result::kBad, .bad = *finding};
    if (ledger_->misreport_count == 0) return {Result::kGood};
    const bool rests_on_trust = ledger_->from > 1 || ledger_->reported_from;
    std::string cause = absl::StrCat("the blocks are good, but the source's records",
                                     rests_on_trust ? ", or those that were trusted earlier," : "",
                                     " are damaged or false: ", ledger_->first_misreport);
    if (options_.rules.is_private() && absl::StrContains(ledger_->first_misreport, "difficulty")) {
      cause += "; if the node had a --fixed-difficulty, give the same";
    }
    return {Result::kMisreported, cause};
  }

  Report WholeReport() const {
    return {.source = source_ ? source_->name() : "",
            .ledger = ledger_ ? &*ledger_ : nullptr,
            .before = {ledger_ ? ledger_->from : 0},
            .seconds = earlier_seconds_ + SecondsSince(start_),
            .is_confirmed = IsConfirmed(),
            .goal = goal_,
            .has_expected_id = options_.expected_last_id.has_value(),
            .sample = options_.sample ? &sampled_ : nullptr,
            .bad_blocks = options_.keep_going ? &bad_blocks_ : nullptr};
  }

  absl::Status ReportNewBlocks() {
    Report report = WholeReport();
    if (reported_.next_height > ledger_->from) report.seconds = SecondsSince(report_start_);
    report.before = std::exchange(reported_, ledger_->tally());
    return events_.OnReport(report);
  }

  const Options& options_;
  client::CallGroup& calls_;
  AuditEvents& events_;
  const Notify notify_ = [this](const std::string& message) { events_.OnNotice(message); };
  const Prover prover_;

  std::unique_ptr<Source> source_;
  std::unique_ptr<StateFile> state_file_;
  std::optional<Ledger> ledger_;
  std::optional<Sample> sample_;
  SampleOutcome sampled_;
  bool sample_is_good_ = false;
  BadBlockList bad_blocks_;
  Pace pace_;
  bool end_is_confirmed_ = false;  // By --expect-id, or by a checkpoint above the ledger's last block.
  uint64_t goal_ = 0;              // --to, or the highest tip seen. A run that ends below it has failed.
  Tally reported_;                 // Where the last report ended.
  const Time start_ = Now();
  Time report_start_ = start_;
  Time next_save_;
  double earlier_seconds_ = 0;  // Of the runs that made the state file.
};

}  // namespace

void RunAudit(const Options& options, const Servers& servers, client::CallGroup& calls, AuditEvents& events) {
  Audit(options, servers, calls, events).Run();
}

}  // namespace rxhash::audit
