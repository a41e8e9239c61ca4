// How much work a proof must show.
#pragma once

#include "engine/monero/difficulty.h"

namespace rxhash::monero {

// The largest value, read little-endian, that a proof may have.
class Target {
 public:
  // Asks for no work. Every value meets it.
  Target() = default;

  // Met by the same values as the difficulty is. Zero asks for no work.
  explicit Target(const Difficulty& difficulty)
      : largest_(crypto::Divide(Uint256::Max(), difficulty).quotient), is_given_(!difficulty.IsZero()) {}

  static Target FromBigEndian(Hash256 bytes) {
    std::ranges::reverse(bytes);
    Target target;
    target.largest_ = LoadBytes<Uint256>(bytes.data());
    target.is_given_ = true;
    return target;
  }

  bool is_given() const { return is_given_; }
  bool IsMetBy(const Hash256& value) const { return LoadBytes<Uint256>(value.data()) <= largest_; }

 private:
  using Uint256 = crypto::WideUint<4>;

  Uint256 largest_ = Uint256::Max();
  bool is_given_ = false;
};

}  // namespace rxhash::monero
