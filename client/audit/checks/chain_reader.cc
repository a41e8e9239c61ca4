#include "client/audit/checks/chain_reader.h"

#include <chrono>

#include "engine/system/status.h"

namespace rxhash::audit {
namespace {

using monero::Difficulty;
using monero::FormatDifficulty;
using monero::FormatId;

// For a block that was not parsed.
Finding Unparsed(uint64_t height, const SourceBlock& read) {
  if (absl::IsUnimplemented(read.block.status())) return Unchecked(height, read.block.status().message());
  return BadBlock{height, read.claim.id, {"malformed", std::string(read.block.status().message())}};
}

std::string Misreport(const Claim& claim, const Candidate& block) {
  const monero::Header& header = block.header;
  const auto differs = [&header](const char* what, const auto& claimed, const auto& found) {
    return absl::StrCat("the source gives block ", header.height, " the ", what, " ", claimed, ", not ", found);
  };
  if (claim.unreadable) return absl::StrCat("the source's record of block ", header.height, " is missing or damaged");
  if (claim.id.value_or(header.id) != header.id) return differs("id", FormatId(*claim.id), FormatId(header.id));
  if (claim.major_version.value_or(header.major_version) != header.major_version) {
    return differs("major version", *claim.major_version, header.major_version);
  }
  if (claim.timestamp.value_or(header.timestamp) != header.timestamp) {
    return differs("timestamp", *claim.timestamp, header.timestamp);
  }
  if (claim.cumulative_difficulty.value_or(header.cumulative_difficulty) != header.cumulative_difficulty) {
    return differs("cumulative difficulty", FormatDifficulty(*claim.cumulative_difficulty),
                   FormatDifficulty(header.cumulative_difficulty));
  }
  if (claim.difficulty.value_or(block.difficulty) != block.difficulty) {
    return differs("difficulty", FormatDifficulty(*claim.difficulty), FormatDifficulty(block.difficulty));
  }
  return "";
}

class ChainReader {
 public:
  ChainReader(Source& source, const Ledger& ledger, Faults faults)
      : source_(source), rules_(ledger.rules), faults_(faults), chain_(ledger.rules, ledger.tail) {}

  Finding Run(uint64_t last, const TakeBlock& take) {
    while (height() <= last) {
      RXHASH_RETURN_IF_ERROR(ReadBatch(last - height() + 1, takes_reported() ? Claims::kAll : Claims::kSome));
      if (NeedsAllClaims()) RXHASH_RETURN_IF_ERROR(ReadBatch(batch_.size(), Claims::kAll));
      for (SourceBlock& read : batch_) {
        Candidate candidate;
        RXHASH_RETURN_UNLESS_CLEAR(Admit(read, candidate));
        if (!take(std::move(candidate))) return std::nullopt;
      }
    }
    return std::nullopt;
  }

 private:
  uint64_t height() const { return chain_.tail().next_height(); }
  bool takes_reported() const { return rules_.network == nullptr; }

  absl::Status ReadBatch(uint64_t max_count, Claims claims) {
    batch_first_ = height();
    RXHASH_ASSIGN_OR_RETURN(batch_, source_.Read(batch_first_, max_count, claims));
    now_ = std::chrono::system_clock::to_time_t(std::chrono::system_clock::now());
    return absl::OkStatus();
  }

  // A source may give only some claims. They are enough if a trial of the batch finds nothing amiss.
  bool NeedsAllClaims() const {
    if (std::ranges::none_of(batch_, &Claim::is_empty, &SourceBlock::claim)) return false;
    monero::HeaderChain trial = chain_;
    return !std::ranges::all_of(batch_, [&](const SourceBlock& read) {
      const auto difficulty = trial.NextDifficulty();
      if (!read.block.ok() || !difficulty || trial.Check(*read.block, now_)) return false;
      const auto header = trial.Append(*read.block, *difficulty);
      return header.ok() && Misreport(read.claim, {*header, *difficulty}).empty();
    });
  }

  Finding Admit(SourceBlock& read, Candidate& candidate) {
    const std::optional<Difficulty> difficulty = takes_reported() ? read.claim.difficulty : chain_.NextDifficulty();
    RXHASH_ASSIGN_OR_RETURN(auto bad, read.block.ok() ? Judge(read, difficulty) : Unparsed(height(), read));
    if (bad) {
      bad->difficulty = difficulty;
      bad->key = chain_.NextKey();
      bad->seed_height = rules_.schedule.SeedHeight(height());
      bad->file_offset = read.file_offset;
      if (faults_ == Faults::kStop || !difficulty) return bad;
      candidate.fault = bad->fault;
      read.block = StandIn(read, *bad);
    } else if (has_guessed_a_timestamp_ && read.claim.difficulty.value_or(*difficulty) != *difficulty) {
      return Unchecked(height(), "its difficulty depends on the timestamp of a bad block");
    }

    candidate.key = chain_.NextKey().value_or(Hash256());
    const auto header = chain_.Append(*read.block, *difficulty);
    if (!header.ok()) return bad ? Finding(bad) : Unchecked(height(), header.status().message());
    candidate.header = *header;
    candidate.difficulty = *difficulty;
    candidate.hashing_blob = std::move(read.block->hashing_blob);
    candidate.misreport = Misreport(read.claim, candidate);
    candidate.file_offset = read.file_offset;
    return std::nullopt;
  }

  Finding Judge(const SourceBlock& read, const std::optional<Difficulty>& difficulty) {
    const monero::Block& block = *read.block;
    if (const std::optional<Hash256> id = IdBeforeDamage(read)) {
      return BadBlock{height(), id, {"wrong_id", "its content has the id " + FormatId(block.id)}};
    }
    if (auto fault = chain_.Check(block, now_)) return BadBlock{height(), block.id, *std::move(fault)};
    if (difficulty) return std::nullopt;
    if (takes_reported()) return Unchecked(height(), "the source has no sound difficulty for it");
    return BadBlock{height(), block.id, {"low_difficulty", "the rule asks for a difficulty of more than 128 bits"}};
  }

  // Absent unless two witnesses agree that the block had another id. One is its child. The other is the source's
  // record or, since an export has none, the child's child.
  std::optional<Hash256> IdBeforeDamage(const SourceBlock& read) {
    if (read.claim.id ? read.claim.id == read.block->id : faults_ == Faults::kStop) return std::nullopt;
    const std::optional<monero::Block> child = Neighbour(height() + 1);
    if (!child || child->previous_id == read.block->id) return std::nullopt;
    if (read.claim.id) return read.claim.id == child->previous_id ? read.claim.id : std::nullopt;
    const std::optional<monero::Block> grandchild = Neighbour(height() + 2);
    return grandchild && grandchild->previous_id == child->id ? std::optional(child->previous_id) : std::nullopt;
  }

  // What later blocks need of a bad one, as well as it can be known.
  monero::Block StandIn(const SourceBlock& read, const BadBlock& bad) {
    const monero::Header parent = chain_.tail().headers.empty() ? monero::Header() : chain_.tail().headers.back();
    has_guessed_a_timestamp_ = has_guessed_a_timestamp_ || !read.claim.timestamp;
    return {.major_version = takes_reported() ? parent.major_version : rules_.network->VersionAt(height()),
            .timestamp = read.claim.timestamp.value_or(read.block.ok() ? read.block->timestamp : parent.timestamp),
            .height = height(),
            .id = bad.id ? *bad.id : Neighbour(height() + 1).value_or(monero::Block()).previous_id};
  }

  std::optional<monero::Block> Neighbour(uint64_t wanted) {
    const auto read = wanted - batch_first_ < batch_.size() ? batch_[wanted - batch_first_] : source_.ReadOne(wanted);
    return read.ok() && read->block.ok() ? std::optional(*read->block) : std::nullopt;
  }

  Source& source_;
  const monero::Rules rules_;
  const Faults faults_;
  monero::HeaderChain chain_;
  bool has_guessed_a_timestamp_ = false;
  std::vector<SourceBlock> batch_;
  uint64_t batch_first_ = 0;
  uint64_t now_ = 0;
};

absl::Status UnusableBelowStart(uint64_t height, absl::string_view cause) {
  return absl::DataLossError(absl::StrCat("the audit rests on block ", height, ", below its start, and ", cause));
}

absl::Status RequireParsed(uint64_t height, const SourceBlock& read) {
  if (read.block.ok()) return absl::OkStatus();
  return UnusableBelowStart(height, absl::StrCat("that is a ", read.block.status().message()));
}

BadBlock WrongNetwork(uint64_t height, const monero::Block& block, const monero::Network& wanted,
                      const monero::Network* resembled) {
  const std::string name = resembled == nullptr ? "other" : std::string(resembled->name);
  return {
      height,
      block.id,
      {"wrong_network",
       absl::StrCat("the chain is not ", std::string(wanted.name), ": it looks like ",
                    resembled == nullptr ? "none of Monero's networks, or the source is damaged" : name,
                    resembled == nullptr ? "; if you meant another chain" : "; if you meant that", ", give --network ",
                    name, resembled == nullptr ? ", which takes the source's word for its difficulties" : "",
                    name == "regtest" ? ", and the node's --fixed-difficulty if it had one" : "")}};
}

// An export that starts above genesis shows its network only by the version at its first height.
Finding RequireNetworkAboveGenesis(Source& source, const monero::Network& network) {
  const uint64_t height = source.first_height();
  RXHASH_ASSIGN_OR_RETURN(const SourceBlock first, source.ReadOne(height));
  if (!first.block.ok()) return Unparsed(height, first);
  if (first.block->major_version == network.VersionAt(height)) return std::nullopt;
  for (const char* name : {"mainnet", "regtest", "testnet", "stagenet"}) {
    const monero::Network* other = monero::FindNetwork(name);
    if (first.block->major_version == other->VersionAt(height))
      return WrongNetwork(height, *first.block, network, other);
  }
  return WrongNetwork(height, *first.block, network, nullptr);
}

}  // namespace

absl::Status Unchecked(uint64_t height, absl::string_view cause) {
  return absl::AbortedError(absl::StrCat("block ", height, " could not be checked: ", cause));
}

Finding RequireNetwork(Source& source, const monero::Network* network) {
  if (network == nullptr) return std::nullopt;
  if (source.first_height() > 0) return RequireNetworkAboveGenesis(source, *network);
  RXHASH_ASSIGN_OR_RETURN(const SourceBlock genesis, source.ReadOne(0));
  if (!genesis.block.ok()) return Unparsed(0, genesis);
  const auto first = source.ReadOne(1);
  if (!first.ok() && !absl::IsOutOfRange(first.status())) return first.status();
  if (first.ok() && !first->block.ok()) return Unparsed(1, *first);

  const uint64_t version = first.ok() ? first->block->major_version : network->VersionAt(1);
  const bool has_its_genesis = FormatId(genesis.block->id) == network->genesis_id;
  if (has_its_genesis && version == network->VersionAt(1)) return std::nullopt;
  if (!has_its_genesis && first.ok() && FormatId(first->block->previous_id) == network->genesis_id) {
    return BadBlock{
        0,
        first->block->previous_id,
        {"wrong_id", "the genesis block is damaged: its content has the id " + FormatId(genesis.block->id)}};
  }
  const monero::Network* resembled = monero::ResembledNetwork(genesis.block->id, version);
  if (!has_its_genesis) return WrongNetwork(0, *genesis.block, *network, resembled);
  return WrongNetwork(1, *first->block, *network, resembled);
}

absl::StatusOr<monero::ChainTail> ReadTrustedTail(Source& source, uint64_t height,
                                                  const monero::SeedSchedule& schedule) {
  monero::ChainTail tail;
  const uint64_t first = height - std::min(height, monero::kDifficultyDepth);
  if (const uint64_t lowest = source.first_height(); std::min(first, schedule.SeedHeight(height)) < lowest) {
    const uint64_t seed = (lowest + schedule.epoch_blocks - 1) / schedule.epoch_blocks * schedule.epoch_blocks;
    return absl::InvalidArgumentError(
        absl::StrCat(source.name(), " has heights ", lowest, " to ", source.TipHeight().value_or(lowest),
                     ", and a block's key and difficulty come from earlier ones; an audit can start at --from ",
                     std::max(lowest + monero::kDifficultyDepth, seed + schedule.lag + 1), " at the earliest"));
  }
  for (uint64_t next = first; next < height;) {
    RXHASH_ASSIGN_OR_RETURN(const auto batch, source.Read(next, height - next, Claims::kAll));
    for (const SourceBlock& read : batch) {
      RXHASH_RETURN_IF_ERROR(RequireParsed(next, read));
      // Or a later id would not speak for their timestamps.
      if (!tail.headers.empty() && read.block->previous_id != tail.headers.back().id) {
        return UnusableBelowStart(next, "that does not follow the block before it");
      }
      const auto cumulative = next == 0 ? Difficulty{{1, 0}} : read.claim.cumulative_difficulty;
      if (cumulative <= tail.cumulative_difficulty()) {
        return UnusableBelowStart(next, "the source has no sound cumulative difficulty for it; leave out --from");
      }
      tail.Push({next++, read.block->id, read.block->major_version, read.block->timestamp, *cumulative}, schedule,
                monero::kDifficultyDepth);
    }
  }
  for (uint64_t seed = schedule.SeedHeight(height); seed < first; seed += schedule.epoch_blocks) {
    RXHASH_ASSIGN_OR_RETURN(const SourceBlock read, source.ReadOne(seed));
    RXHASH_RETURN_IF_ERROR(RequireParsed(seed, read));
    tail.seeds[seed] = read.block->id;
  }
  return tail;
}

Finding ReadChain(Source& source, const Ledger& ledger, uint64_t last, const TakeBlock& take, Faults faults) {
  return ChainReader(source, ledger, faults).Run(last, take);
}

}  // namespace rxhash::audit
