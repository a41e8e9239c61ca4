#include "engine/crypto/argon2d.h"

#include <algorithm>

#include "engine/crypto/blake2b.h"

namespace rxhash::crypto {
namespace {

constexpr uint32_t kVersion = 0x13;
constexpr uint32_t kTypeD = 0;

// The permutation P, over eight pairs of words that lie `stride` words apart.
inline void Permute(uint64_t* words, int stride) {
  const auto at = [&](int i) -> uint64_t& { return words[i / 2 * stride + i % 2]; };
  RXHASH_UNROLL
  for (int g = 0; g < 8; ++g) {
    const int diagonal = g / 4;
    Argon2Mix(at(g % 4), at(4 + (g + diagonal) % 4), at(8 + (g + 2 * diagonal) % 4), at(12 + (g + 3 * diagonal) % 4));
  }
}

Hash512 InitialHash(const Argon2Params& params, uint32_t block_count) {
  Blake2b hash(64);
  for (const uint32_t field : {params.lanes, params.tag_size, block_count, params.passes, kVersion, kTypeD}) {
    hash.Update(BytesOf(field));
  }
  // The last two are the secret and the associated data.
  for (const ByteSpan field : {params.password, params.salt, ByteSpan{}, ByteSpan{}}) {
    hash.Update(BytesOf(static_cast<uint32_t>(field.size()))).Update(field);
  }
  return hash.Finish<64>();
}

// The variable-length hash H', for one of a lane's first two blocks.
Argon2Block FirstBlock(const Hash512& initial, uint32_t column, uint32_t lane) {
  constexpr uint32_t kSize = sizeof(Argon2Block);
  Argon2Block block;
  auto* out = reinterpret_cast<uint8_t*>(&block);
  Hash512 link =
      Blake2b(64).Update(BytesOf(kSize)).Update(initial).Update(BytesOf(column)).Update(BytesOf(lane)).Finish<64>();
  for (uint32_t at = 0; at + link.size() <= kSize; at += 32) {
    StoreBytes(out + at, link);  // The next link replaces the second half.
    link = Blake2b512(link);
  }
  return block;
}

void FillSegment(std::span<Argon2Block> memory, uint32_t lanes, uint32_t pass, uint32_t slice, uint32_t lane,
                 Argon2Compress compress) {
  const Argon2Shape shape{lanes, static_cast<uint32_t>(memory.size() / lanes)};
  const Argon2Segment segment(shape, pass, slice, lane);
  Argon2Block* const own = &memory[size_t{lane} * shape.lane_size];
  const uint32_t end = (slice + 1) * shape.segment_size();
  for (uint32_t column = pass == 0 && slice == 0 ? 2 : slice * shape.segment_size(); column < end; ++column) {
    const Argon2Block& previous = own[(column == 0 ? shape.lane_size : column) - 1];
    compress(previous, memory[segment.Reference(column, previous.words[0])], own[column], pass != 0);
  }
}

}  // namespace

void PortableArgon2Compress(const Argon2Block& previous, const Argon2Block& reference, Argon2Block& out,
                            bool accumulate) {
  Argon2Block mixed;
  for (size_t i = 0; i < mixed.words.size(); ++i) {
    mixed.words[i] = previous.words[i] ^ reference.words[i];
    out.words[i] = accumulate ? out.words[i] ^ mixed.words[i] : mixed.words[i];
  }
  for (int row = 0; row < 8; ++row) Permute(&mixed.words[16 * row], 2);
  for (int column = 0; column < 8; ++column) Permute(&mixed.words[2 * column], 16);
  for (size_t i = 0; i < mixed.words.size(); ++i) out.words[i] ^= mixed.words[i];
}

std::array<Argon2Block, 2> FirstArgon2Blocks(const Argon2Params& params, uint32_t block_count, uint32_t lane) {
  const Hash512 initial = InitialHash(params, block_count);
  return {FirstBlock(initial, 0, lane), FirstBlock(initial, 1, lane)};
}

void FillArgon2d(const Argon2Params& params, std::span<Argon2Block> memory, Argon2Compress compress) {
  for (uint32_t lane = 0; lane < params.lanes; ++lane) {
    std::ranges::copy(FirstArgon2Blocks(params, memory.size(), lane), &memory[memory.size() / params.lanes * lane]);
  }
  for (uint32_t pass = 0; pass < params.passes; ++pass) {
    for (uint32_t slice = 0; slice < Argon2Shape::kSlices; ++slice) {
      for (uint32_t lane = 0; lane < params.lanes; ++lane)
        FillSegment(memory, params.lanes, pass, slice, lane, compress);
    }
  }
}

}  // namespace rxhash::crypto
