// How far an audit has got, and whether it will take long.
#pragma once

#include <optional>

#include "engine/monero/header_chain.h"
#include "engine/system/clock.h"

namespace rxhash::audit {

// A place in a stretch of blocks that go at about one rate.
struct Headway {
  uint64_t height = 0;
  uint64_t goal = 0;  // The last height to check, as far as it is known.
  uint64_t done = 0;  // It is 1 where a stretch begins.
  uint64_t total = 0;
};

class Pace {
 public:
  // Blocks before RandomX go far quicker, so a new stretch begins after them, as it does after a jump in height.
  Headway Advance(const monero::Header& header, uint64_t goal, Time now) {
    const bool goes_on = header.height == headway_.height + 1 && header.has_randomx_proof() == has_proofs_;
    const uint64_t done = goes_on ? headway_.done + 1 : 1;
    if (done == 1) start_ = now;
    has_proofs_ = header.has_randomx_proof();
    elapsed_ = now - start_;
    headway_ = {header.height, goal, done, done + goal - header.height};
    return headway_;
  }

  void EndStretch() { headway_ = {}; }

  // The minutes that are left, the first time that they prove to be more than ten.
  std::optional<double> TakeWarning() {
    constexpr std::chrono::seconds kShortestMeasurement{10};
    constexpr uint64_t kFewBlocks = 1000;  // They take minutes at most, whatever one slow answer suggests.
    const uint64_t left = headway_.total - headway_.done;
    if (has_warned_ || elapsed_ < kShortestMeasurement || left <= kFewBlocks) return std::nullopt;
    const double minutes =
        ToSeconds(elapsed_) / 60 * static_cast<double>(left) / static_cast<double>(headway_.done - 1);
    has_warned_ = minutes > 10;
    return has_warned_ ? std::optional(minutes) : std::nullopt;
  }

 private:
  Headway headway_;
  bool has_proofs_ = false;
  Time start_;  // Of the stretch's first answer, so that a server's start does not count.
  Duration elapsed_{0};
  bool has_warned_ = false;
};

}  // namespace rxhash::audit
