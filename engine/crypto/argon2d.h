// The memory fill of Argon2d 1.3 (RFC 9106), without the final tag.
#pragma once

#include "engine/crypto/bytes.h"

namespace rxhash::crypto {

struct alignas(64) Argon2Block {
  std::array<uint64_t, 128> words;
};

struct Argon2Params {
  ByteSpan password;
  ByteSpan salt;
  uint32_t passes = 1;
  uint32_t lanes = 1;
  uint32_t tag_size = 0;  // No tag is made, but its size enters the first hash.
};

struct Argon2Shape {
  static constexpr uint32_t kSlices = 4;
  uint32_t lanes;
  uint32_t lane_size;  // In blocks.
  RXHASH_HOST_DEVICE uint32_t segment_size() const { return lane_size / kSlices; }
};

// One lane's part of a slice, in one pass.
class Argon2Segment {
 public:
  RXHASH_HOST_DEVICE Argon2Segment(const Argon2Shape& shape, uint32_t pass, uint32_t slice, uint32_t lane)
      : shape_(shape),
        lane_(lane),
        first_column_(slice * shape.segment_size()),
        finished_((pass == 0 ? slice : Argon2Shape::kSlices - 1) * shape.segment_size()),
        window_start_(pass == 0 ? 0 : (slice + 1) % Argon2Shape::kSlices * shape.segment_size()) {}

  // The index in memory of the block that `column` refers to, given the first word of the block before it.
  RXHASH_HOST_DEVICE uint32_t Reference(uint32_t column, uint64_t word) const {
    const uint32_t i = column - first_column_;
    const uint64_t j1 = word & 0xffffffff;
    const uint32_t other =
        finished_ == 0 || shape_.lanes == 1 ? lane_ : static_cast<uint32_t>(word >> 32) % shape_.lanes;
    const uint32_t window = other == lane_ ? finished_ + i - 1 : finished_ - (i == 0 ? 1 : 0);
    const uint32_t place = window_start_ + window - 1 - static_cast<uint32_t>(window * (j1 * j1 >> 32) >> 32);
    return other * shape_.lane_size + (place >= shape_.lane_size ? place - shape_.lane_size : place);
  }

 private:
  Argon2Shape shape_;
  uint32_t lane_;
  uint32_t first_column_;
  uint32_t finished_;  // The blocks of each lane in earlier slices that it may refer to.
  uint32_t window_start_;
};

// The function GB, of which the permutation is made.
RXHASH_HOST_DEVICE void Argon2Mix(uint64_t& a, uint64_t& b, uint64_t& c, uint64_t& d) {
  const auto multiply_add = [](uint64_t x, uint64_t y) { return x + y + 2 * ((x & 0xffffffff) * (y & 0xffffffff)); };
  a = multiply_add(a, b);
  d = RotateRight(d ^ a, 32);
  c = multiply_add(c, d);
  b = RotateRight(b ^ c, 24);
  a = multiply_add(a, b);
  d = RotateRight(d ^ a, 16);
  c = multiply_add(c, d);
  b = RotateRight(b ^ c, 63);
}

// The two blocks with which a lane begins, in a memory of `block_count`.
std::array<Argon2Block, 2> FirstArgon2Blocks(const Argon2Params& params, uint32_t block_count, uint32_t lane);

// The compression function G of `previous` and `reference`. It replaces `out`, or with `accumulate` is XORed into it.
using Argon2Compress = void (*)(const Argon2Block& previous, const Argon2Block& reference, Argon2Block& out,
                                bool accumulate);

void PortableArgon2Compress(const Argon2Block& previous, const Argon2Block& reference, Argon2Block& out,
                            bool accumulate);

// Fills `memory`, lane after lane. Its size must be a multiple of 4 * lanes, and at least 8 * lanes.
void FillArgon2d(const Argon2Params& params, std::span<Argon2Block> memory,
                 Argon2Compress compress = PortableArgon2Compress);

}  // namespace rxhash::crypto
