// The rules that tie a block to those before it: blocks go in, and each one's key and difficulty come out. Proofs of
// work and transactions are not checked here.
#pragma once

#include <deque>
#include <map>

#include "engine/monero/difficulty.h"
#include "engine/monero/network.h"
#include "engine/monero/seed.h"

namespace rxhash::monero {

// A block's difficulty depends on this many blocks before it. No other rule but the key's looks further back.
inline constexpr uint64_t kDifficultyDepth = 735;

struct Rules {
  // Null for a chain of another network. Its versions need only never fall, and its timestamps and unlock times are
  // not checked.
  const Network* network = nullptr;
  SeedSchedule schedule;
  std::optional<Difficulty> fixed_difficulty;  // As monerod's --fixed-difficulty.

  bool is_private() const { return network != nullptr && network->is_private; }
};

// What later blocks need to know of a block.
struct Header {
  uint64_t height = 0;
  Hash256 id{};
  uint64_t major_version = 0;
  uint64_t timestamp = 0;
  Difficulty cumulative_difficulty;  // This block included.

  bool has_randomx_proof() const { return major_version >= kFirstRandomXVersion; }
  friend bool operator==(const Header&, const Header&) = default;
};

// The end of a chain. Empty before genesis.
struct ChainTail {
  std::deque<Header> headers;         // Of consecutive heights.
  std::map<uint64_t, Hash256> seeds;  // The ids of the seed blocks that those and later blocks may need, by height.

  uint64_t next_height() const { return headers.empty() ? 0 : headers.back().height + 1; }
  Difficulty cumulative_difficulty() const {
    return headers.empty() ? Difficulty{} : headers.back().cumulative_difficulty;
  }
  const Header& at(uint64_t height) const { return headers.at(height - headers.front().height); }

  // Keeps the last `depth` headers.
  void Push(const Header& header, const SeedSchedule& schedule, size_t depth);
  void Pop();

  // Whether it holds all that the rules need for a block at `height`, which is at most next_height().
  bool Supports(uint64_t height, const SeedSchedule& schedule) const;
};

// Why a block is bad.
struct Fault {
  std::string reason;  // A stable word, such as "broken_link".
  std::string cause;   // For people.
};

// Takes constant time and memory for each block.
class HeaderChain {
 public:
  // `tail` must support its next height.
  HeaderChain(const Rules& rules, ChainTail tail);

  const ChainTail& tail() const { return tail_; }

  // Of the next block. Absent if the rule gives more than 128 bits, which no block can meet.
  std::optional<Difficulty> NextDifficulty() const;

  // Of the next block. Absent for genesis.
  std::optional<Hash256> NextKey() const;

  // What keeps `block` from being the next one, if anything. `now` is in seconds since 1970.
  std::optional<Fault> Check(const Block& block, uint64_t now) const;

  // Adds a block that passed Check. Fails, and adds nothing, if the cumulative difficulty overflows or differs from a
  // checkpoint's. The block is not to blame for the latter, since it has the checkpoint's id.
  absl::StatusOr<Header> Append(const Block& block, const Difficulty& difficulty);

 private:
  // The timestamps of a range of heights that moves up, in order of time.
  class SortedTimes {
   public:
    // Makes the range [first, end). `tail` holds both the old range and the new.
    void MoveTo(uint64_t first, uint64_t end, const ChainTail& tail);
    uint64_t first_height() const { return first_; }
    const std::vector<uint64_t>& times() const { return times_; }

   private:
    uint64_t first_ = 0;
    std::vector<uint64_t> times_;
  };

  void MoveWindows();
  std::optional<Fault> CheckNetworkRules(const Block& block, uint64_t now) const;

  Rules rules_;
  ChainTail tail_;
  SortedTimes difficulty_window_;
  SortedTimes median_window_;
};

}  // namespace rxhash::monero
