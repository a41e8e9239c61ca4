// Unkeyed Blake2b (RFC 7693), for the CPU, a GPU and compile time.
#pragma once

#include "engine/crypto/bytes.h"

namespace rxhash::crypto {

class Blake2b {
 public:
  // `digest_size` is 1 to 64. It enters the hash, so a short digest is no prefix of a long one.
  RXHASH_HOST_DEVICE constexpr explicit Blake2b(size_t digest_size) : state_(InitialState()) {
    state_[0] ^= 0x01010000 ^ digest_size;
  }

  RXHASH_HOST_DEVICE constexpr Blake2b& Update(ByteSpan bytes) {
    for (size_t done = 0; done < bytes.size();) {
      // A full block waits for one more byte, since the last block is compressed differently.
      if (size_ != 0 && size_ % kBlockSize == 0) {
        Compress(false);
        block_ = {};
      }
      const size_t count = size_ % 8 == 0 && bytes.size() - done >= 8 ? 8 : 1;
      const uint64_t word = count == 8 ? Word(bytes.data() + done) : uint64_t{bytes[done]} << size_ % 8 * 8;
      block_[size_ % kBlockSize / 8] |= word;
      size_ += count;
      done += count;
    }
    return *this;
  }

  // The first kSize bytes of the digest. Call it once.
  template <size_t kSize>
  RXHASH_HOST_DEVICE constexpr std::array<uint8_t, kSize> Finish() {
    Compress(true);
    std::array<uint8_t, kSize> digest{};
    for (size_t i = 0; i < kSize; ++i) digest[i] = static_cast<uint8_t>(state_[i / 8] >> i % 8 * 8);
    return digest;
  }

 private:
  static constexpr size_t kBlockSize = 128;

  RXHASH_HOST_DEVICE static constexpr std::array<uint64_t, 8> InitialState() {
    return {0x6a09e667f3bcc908, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b, 0xa54ff53a5f1d36f1,
            0x510e527fade682d1, 0x9b05688c2b3e6c1f, 0x1f83d9abfb41bd6b, 0x5be0cd19137e2179};
  }

  RXHASH_HOST_DEVICE static constexpr uint64_t Word(const uint8_t* bytes) {
    uint64_t word = 0;
    RXHASH_UNROLL
    for (int i = 0; i < 8; ++i) word |= uint64_t{bytes[i]} << 8 * i;
    return word;
  }

  // `order` lists the sixteen message words of the round, one hex digit each.
  RXHASH_HOST_DEVICE constexpr void Round(std::array<uint64_t, 16>& v, uint64_t order) const {
    RXHASH_UNROLL
    for (int g = 0; g < 8; ++g) {
      const int diagonal = g / 4;
      uint64_t& a = v[g % 4];
      uint64_t& b = v[4 + (g + diagonal) % 4];
      uint64_t& c = v[8 + (g + 2 * diagonal) % 4];
      uint64_t& d = v[12 + (g + 3 * diagonal) % 4];
      a += b + block_[order >> (60 - 8 * g) & 15];
      d = RotateRight(d ^ a, 32);
      c += d;
      b = RotateRight(b ^ c, 24);
      a += b + block_[order >> (56 - 8 * g) & 15];
      d = RotateRight(d ^ a, 16);
      c += d;
      b = RotateRight(b ^ c, 63);
    }
  }

  RXHASH_HOST_DEVICE constexpr void Compress(bool last) {
    constexpr std::array<uint64_t, 10> kSigma = {
        0x0123456789abcdef, 0xea489fd61c02b753, 0xb8c052fdae367194, 0x7931dcbe265a40f8, 0x905724afe1bc683d,
        0x2c6a0b834d75fe19, 0xc51fed4a0763928b, 0xdb7ec13950f4862a, 0x6fe9b308c2d714a5, 0xa2847615fb9e3cd0};
    std::array<uint64_t, 16> v{};
    RXHASH_UNROLL
    for (int i = 0; i < 8; ++i) {
      v[i] = state_[i];
      v[i + 8] = InitialState()[i];
    }
    v[12] ^= size_;
    if (last) v[14] = ~v[14];
    for (int round = 0; round < 12; ++round) Round(v, kSigma[round % 10]);
    RXHASH_UNROLL
    for (int i = 0; i < 8; ++i) state_[i] ^= v[i] ^ v[i + 8];
  }

  std::array<uint64_t, 8> state_;
  std::array<uint64_t, 16> block_{};
  uint64_t size_ = 0;
};

RXHASH_HOST_DEVICE constexpr Hash256 Blake2b256(ByteSpan bytes) { return Blake2b(32).Update(bytes).Finish<32>(); }
RXHASH_HOST_DEVICE constexpr Hash512 Blake2b512(ByteSpan bytes) { return Blake2b(64).Update(bytes).Finish<64>(); }

}  // namespace rxhash::crypto
