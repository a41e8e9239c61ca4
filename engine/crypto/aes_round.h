// One AES round by table look-up, for the CPU and a GPU. Not constant-time.
#pragma once

#include "engine/crypto/bytes.h"

namespace rxhash::crypto {

// An AES state or round key in memory order: word i is column i of FIPS 197, with row 0 in its low byte.
struct alignas(16) AesBlock {
  std::array<uint32_t, 4> words;
  friend constexpr bool operator==(const AesBlock&, const AesBlock&) = default;
};

// What a byte in row 0 adds to its column after (Inv)SubBytes and (Inv)MixColumns. Other rows are rotations.
using AesTable = std::array<uint32_t, 256>;

struct AesTables {
  AesTable encrypt;
  AesTable decrypt;
};

// Multiplication in GF(2^8).
constexpr uint32_t AesMultiply(uint32_t a, uint32_t b) {
  uint32_t product = 0;
  for (; b != 0; b >>= 1, a = a << 1 ^ (a >> 7) * 0x11b) product ^= a * (b & 1);
  return product;
}

constexpr std::array<uint8_t, 256> MakeAesSbox() {
  std::array<uint8_t, 256> sbox{0x63};
  // 3 generates the field and 0xf6 is its inverse, so `x` and `inverse` walk it in opposite directions.
  for (uint32_t i = 0, x = 1, inverse = 1; i < 255; ++i, x = AesMultiply(x, 3), inverse = AesMultiply(inverse, 0xf6)) {
    const uint32_t spread = inverse ^ inverse << 1 ^ inverse << 2 ^ inverse << 3 ^ inverse << 4;
    sbox[x] = static_cast<uint8_t>(spread ^ spread >> 8 ^ 0x63);
  }
  return sbox;
}
inline constexpr std::array<uint8_t, 256> kAesSbox = MakeAesSbox();

constexpr AesTables MakeAesTables() {
  AesTables tables{};
  for (uint32_t x = 0; x < 256; ++x) {
    const uint32_t s = kAesSbox[x];
    tables.encrypt[x] = AesMultiply(s, 2) | s << 8 | s << 16 | AesMultiply(s, 3) << 24;
    tables.decrypt[s] =
        AesMultiply(x, 14) | AesMultiply(x, 9) << 8 | AesMultiply(x, 13) << 16 | AesMultiply(x, 11) << 24;
  }
  return tables;
}
inline constexpr AesTables kAesTables = MakeAesTables();

// The entry for byte `index` of `word`.
template <int kStride>
RXHASH_HOST_DEVICE uint32_t AesEntry(const uint32_t* table, uint32_t word, int index) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 610
  if constexpr (4 * kStride < 256) {
    // One dot product picks the byte and scales it, on the multiplier, which has nothing else to do here.
    const uint32_t offset = __dp4a(word, 4U * kStride << 8 * index, 0U);
    return *reinterpret_cast<const uint32_t*>(reinterpret_cast<const uint8_t*>(table) + offset);
  } else
#endif
  {
    return table[(word >> 8 * index & 255) * kStride];
  }
}

// The x86 AESENC or AESDEC instruction: the key is XORed last. `table` is the one for the direction, with entry i at
// i * kStride so that each GPU lane can own a shared-memory bank. Lanes that differ in `decrypt` do not diverge.
template <int kStride = 1>
RXHASH_HOST_DEVICE AesBlock AesRound(const AesBlock& state, const AesBlock& key, const uint32_t* table, bool decrypt) {
  const auto row = [table](uint32_t word, int index) {
    const uint32_t entry = AesEntry<kStride>(table, word, index);
    return entry << 8 * index | entry >> (-8 * index & 31);
  };
  const auto column = [&](uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
    return row(a, 0) ^ row(b, 1) ^ row(c, 2) ^ row(d, 3);
  };
  // InvShiftRows is ShiftRows with columns 1 and 3 exchanged before and after.
  const uint32_t s0 = state.words[0];
  const uint32_t s1 = decrypt ? state.words[3] : state.words[1];
  const uint32_t s2 = state.words[2];
  const uint32_t s3 = decrypt ? state.words[1] : state.words[3];
  const uint32_t c1 = column(s1, s2, s3, s0);
  const uint32_t c3 = column(s3, s0, s1, s2);
  return {{column(s0, s1, s2, s3) ^ key.words[0], (decrypt ? c3 : c1) ^ key.words[1],
           column(s2, s3, s0, s1) ^ key.words[2], (decrypt ? c1 : c3) ^ key.words[3]}};
}

inline AesBlock AesRound(const AesBlock& state, const AesBlock& key, bool decrypt) {
  return AesRound(state, key, decrypt ? kAesTables.decrypt.data() : kAesTables.encrypt.data(), decrypt);
}

}  // namespace rxhash::crypto
