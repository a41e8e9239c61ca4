#include "engine/monero/header_chain.h"

#include <numeric>

namespace rxhash::monero {
namespace {

// Monero's consensus rules.
constexpr uint64_t kDifficultyWindow = 720;  // The oldest of the kDifficultyDepth blocks.
constexpr uint64_t kKeptTimes = 600;         // The middle of the window's timestamps.
constexpr uint64_t kFirstTargetSeconds = 60;
constexpr uint64_t kTargetSeconds = 120;  // From version 2.
constexpr uint64_t kMedianWindow = 60;
constexpr uint64_t kFutureSeconds = 7200;
constexpr uint64_t kUnlockBlocks = 60;

constexpr Difficulty kOne = {{1, 0}};

uint64_t Below(uint64_t height, uint64_t count) { return height - std::min(height, count); }

}  // namespace

void ChainTail::Push(const Header& header, const SeedSchedule& schedule, size_t depth) {
  headers.push_back(header);
  if (header.height % schedule.epoch_blocks == 0) seeds[header.height] = header.id;
  while (headers.size() > depth) headers.pop_front();
  seeds.erase(seeds.begin(), seeds.lower_bound(schedule.SeedHeight(headers.front().height)));
}

void ChainTail::Pop() {
  seeds.erase(headers.back().height);
  headers.pop_back();
}

bool ChainTail::Supports(uint64_t height, const SeedSchedule& schedule) const {
  if (height == 0) return true;
  if (headers.empty() || headers.front().height > Below(height, kDifficultyDepth)) return false;
  for (uint64_t seed = schedule.SeedHeight(height); seed < height; seed += schedule.epoch_blocks) {
    if (!seeds.contains(seed)) return false;
  }
  return true;
}

void HeaderChain::SortedTimes::MoveTo(uint64_t first, uint64_t end, const ChainTail& tail) {
  for (; first_ < first && !times_.empty(); ++first_) {
    times_.erase(std::ranges::lower_bound(times_, tail.at(first_).timestamp));
  }
  first_ = first;
  while (first_ + times_.size() < end) {
    const uint64_t time = tail.at(first_ + times_.size()).timestamp;
    times_.insert(std::ranges::upper_bound(times_, time), time);
  }
}

HeaderChain::HeaderChain(const Rules& rules, ChainTail tail) : rules_(rules), tail_(std::move(tail)) { MoveWindows(); }

void HeaderChain::MoveWindows() {
  const uint64_t height = tail_.next_height();
  const uint64_t first = std::max<uint64_t>(Below(height, kDifficultyDepth), 1);  // Genesis never counts.
  difficulty_window_.MoveTo(first, std::min(first + kDifficultyWindow, height), tail_);
  median_window_.MoveTo(Below(height, kMedianWindow), height, tail_);
}

std::optional<Difficulty> HeaderChain::NextDifficulty() const {
  const uint64_t height = tail_.next_height();
  if (rules_.fixed_difficulty && height > 0) return rules_.fixed_difficulty;
  const std::vector<uint64_t>& times = difficulty_window_.times();
  if (times.size() < 2) return kOne;

  // The timestamps are sorted, but the work is taken at the same places in the order of height.
  const size_t low = times.size() <= kKeptTimes ? 0 : (times.size() - kKeptTimes + 1) / 2;
  const size_t high = std::min<size_t>(low + kKeptTimes, times.size()) - 1;
  const uint64_t seconds = std::max<uint64_t>(times[high] - times[low], 1);
  const uint64_t first = difficulty_window_.first_height();
  const Difficulty work =
      crypto::Subtract(tail_.at(first + high).cumulative_difficulty, tail_.at(first + low).cumulative_difficulty).value;

  const bool first_version = rules_.network != nullptr && rules_.network->VersionAt(height) == 1;
  const crypto::WideUint<1> target = {{first_version ? kFirstTargetSeconds : kTargetSeconds}};
  const auto rounded_up = crypto::Add(crypto::Multiply(work, target), crypto::WideUint<3>{{seconds - 1, 0, 0}}).value;
  const auto difficulty = crypto::Divide(rounded_up, crypto::WideUint<1>{{seconds}}).quotient;
  if (difficulty.BitWidth() > 128) return std::nullopt;
  return crypto::Resize<2>(difficulty);
}

std::optional<Hash256> HeaderChain::NextKey() const {
  if (tail_.headers.empty()) return std::nullopt;
  return tail_.seeds.at(rules_.schedule.SeedHeight(tail_.next_height()));
}

std::optional<Fault> HeaderChain::Check(const Block& block, uint64_t now) const {
  if (block.height != tail_.next_height()) {
    return Fault{"wrong_height", absl::StrCat("its miner transaction is for height ", block.height)};
  }
  const Header parent = tail_.headers.empty() ? Header() : tail_.headers.back();
  if (block.previous_id != parent.id) {
    return Fault{"broken_link", "it follows " + FormatId(block.previous_id) + ", not " + FormatId(parent.id)};
  }
  // Or a forged block could escape its proof by posing as one from before RandomX.
  if (block.major_version < parent.major_version) {
    return Fault{"wrong_version", absl::StrCat("its major version, ", block.major_version, ", is below its parent's")};
  }
  return rules_.network == nullptr ? std::nullopt : CheckNetworkRules(block, now);
}

std::optional<Fault> HeaderChain::CheckNetworkRules(const Block& block, uint64_t now) const {
  const Network& network = *rules_.network;
  const uint64_t version = network.VersionAt(block.height);
  // The minor version is a vote for a major one, in which 0 stands for 1.
  if (block.major_version != version || std::max<uint64_t>(block.minor_version, 1) < version) {
    return Fault{"wrong_version",
                 absl::StrCat("its version is ", block.major_version, ".", block.minor_version, ", and ",
                              std::string(network.name), " has ", version, " at this height")};
  }
  if (version >= kFirstRandomXVersion && block.miner_transaction_version == 1) {
    return Fault{"wrong_version", "its miner transaction has version 1"};
  }
  if (block.unlock_time != block.height + kUnlockBlocks) {
    return Fault{"wrong_height", absl::StrCat("its miner transaction unlocks at ", block.unlock_time, ", not ",
                                              block.height + kUnlockBlocks)};
  }
  if (const std::vector<uint64_t>& times = median_window_.times(); times.size() == kMedianWindow) {
    const uint64_t median = std::midpoint(times[kMedianWindow / 2 - 1], times[kMedianWindow / 2]);
    if (block.timestamp < median) {
      return Fault{"wrong_timestamp", absl::StrCat("its timestamp, ", block.timestamp,
                                                   ", is below the median of the last ", kMedianWindow, ", ", median)};
    }
  }
  if (block.timestamp > now + kFutureSeconds) {
    return Fault{"wrong_timestamp", absl::StrCat("its timestamp, ", block.timestamp,
                                                 ", is more than two hours ahead of this machine's clock, ", now)};
  }
  const Checkpoint* checkpoint = network.CheckpointAt(block.height);
  const std::string known_id(block.height == 0 ? network.genesis_id : checkpoint != nullptr ? checkpoint->id : "");
  if (!known_id.empty() && FormatId(block.id) != known_id) {
    return Fault{"wrong_checkpoint", absl::StrCat(std::string(network.name), " has ", known_id, " at this height")};
  }
  return std::nullopt;
}

absl::StatusOr<Header> HeaderChain::Append(const Block& block, const Difficulty& difficulty) {
  const auto [cumulative, overflow] = crypto::Add(tail_.cumulative_difficulty(), difficulty);
  if (overflow) return absl::DataLossError("the cumulative difficulty exceeds 128 bits");
  const Checkpoint* checkpoint = rules_.network == nullptr ? nullptr : rules_.network->CheckpointAt(block.height);
  if (checkpoint != nullptr && cumulative != Difficulty{{checkpoint->cumulative_difficulty, 0}}) {
    return absl::DataLossError(absl::StrCat("the cumulative difficulty comes to ", FormatDifficulty(cumulative),
                                            ", and the checkpoint's is ", checkpoint->cumulative_difficulty));
  }
  const Header header{block.height, block.id, block.major_version, block.timestamp, cumulative};
  tail_.Push(header, rules_.schedule, kDifficultyDepth + 1);  // One more, for the window to move off it.
  MoveWindows();
  return header;
}

}  // namespace rxhash::monero
