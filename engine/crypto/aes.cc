#include "engine/crypto/aes.h"

#ifdef __x86_64__
#include <wmmintrin.h>
#endif

#include <algorithm>
#include <functional>

#include "absl/strings/str_cat.h"
#include "engine/crypto/parts.h"
#include "engine/system/status.h"

namespace rxhash::crypto {
namespace {

constexpr size_t kAesBlockSize = sizeof(AesBlock);

uint32_t SubWord(uint32_t word) {
  uint32_t result = 0;
  for (int shift = 0; shift < 32; shift += 8) result |= uint32_t{kAesSbox[word >> shift & 255]} << shift;
  return result;
}

// A decryption round applies InvShiftRows and InvSubBytes first, and a last round of encryption cancels both.
AesBlock InvMixColumns(const AesBlock& block) {
  return AesRound(AesRound(block, {}, kAesLastRoundTables.encrypt.data(), false), {}, true);
}

using BlockLoop = void (*)(const AesSchedule& schedule, const uint8_t* in, uint8_t* out, size_t count);

template <bool kDecrypt>
void PortableBlocks(const AesSchedule& schedule, const uint8_t* in, uint8_t* out, size_t count) {
  constexpr auto kTable = kDecrypt ? &AesTables::decrypt : &AesTables::encrypt;
  for (size_t at = 0; at < count * kAesBlockSize; at += kAesBlockSize) {
    StoreBytes(out + at, AesCipher<kDecrypt>(LoadBytes<AesBlock>(in + at), schedule, (kAesTables.*kTable).data(),
                                             (kAesLastRoundTables.*kTable).data()));
  }
}

#ifdef __x86_64__
// Advances `kAtOnce` blocks together, since a round's latency is several times its cost.
template <bool kDecrypt, size_t kAtOnce = 8>
[[gnu::target("aes")]] void AesNiBlocks(const AesSchedule& schedule, const uint8_t* in, uint8_t* out, size_t count) {
  const uint32_t rounds = schedule.rounds;
  const auto* keys = reinterpret_cast<const __m128i*>(schedule.keys.data());
  for (; count >= kAtOnce; count -= kAtOnce, in += kAtOnce * kAesBlockSize, out += kAtOnce * kAesBlockSize) {
    __m128i blocks[kAtOnce];
    RXHASH_UNROLL
    for (size_t i = 0; i < kAtOnce; ++i) {
      blocks[i] = _mm_xor_si128(_mm_loadu_si128(reinterpret_cast<const __m128i*>(in) + i), keys[0]);
    }
    // Every key size has ten rounds or more.
    uint32_t round = 1;
    do {
      RXHASH_UNROLL
      for (__m128i& block : blocks) {
        block = kDecrypt ? _mm_aesdec_si128(block, keys[round]) : _mm_aesenc_si128(block, keys[round]);
      }
    } while (++round < rounds);
    const __m128i last = keys[rounds];
    RXHASH_UNROLL
    for (size_t i = 0; i < kAtOnce; ++i) {
      _mm_storeu_si128(reinterpret_cast<__m128i*>(out) + i,
                       kDecrypt ? _mm_aesdeclast_si128(blocks[i], last) : _mm_aesenclast_si128(blocks[i], last));
    }
  }
  if constexpr (kAtOnce > 1) AesNiBlocks<kDecrypt, 1>(schedule, in, out, count);
}
#endif

BlockLoop ChooseLoop(bool decrypt, [[maybe_unused]] bool aes_ni) {
#ifdef __x86_64__
  if (aes_ni) return decrypt ? AesNiBlocks<true> : AesNiBlocks<false>;
#endif
  return decrypt ? PortableBlocks<true> : PortableBlocks<false>;
}

}  // namespace

absl::StatusOr<AesSchedule> ExpandAesKey(ByteSpan key, AesDirection direction) {
  if (key.size() != 16 && key.size() != 24 && key.size() != 32) {
    return absl::InvalidArgumentError(absl::StrCat("an AES key has 16, 24 or 32 bytes, not ", key.size()));
  }
  const size_t key_words = key.size() / 4;
  AesSchedule schedule{.rounds = static_cast<uint32_t>(key_words + 6), .direction = direction};
  const auto word = [&schedule](size_t i) -> uint32_t& { return schedule.keys[i / 4].words[i % 4]; };

  memcpy(schedule.keys.data(), key.data(), key.size());
  uint32_t round_constant = 1;
  for (size_t i = key_words; i < 4 * (schedule.rounds + 1); ++i) {
    uint32_t previous = word(i - 1);
    if (i % key_words == 0) {
      previous = SubWord(std::rotr(previous, 8)) ^ round_constant;
      round_constant = AesMultiply(round_constant, 2);
    } else if (key_words == 8 && i % key_words == 4) {
      previous = SubWord(previous);
    }
    word(i) = word(i - key_words) ^ previous;
  }

  if (direction == AesDirection::kDecrypt) {
    std::reverse(schedule.keys.begin(), schedule.keys.begin() + schedule.rounds + 1);
    for (size_t i = 1; i < schedule.rounds; ++i) schedule.keys[i] = InvMixColumns(schedule.keys[i]);
  }
  return schedule;
}

bool HasAesNi() {
#ifdef __x86_64__
  return __builtin_cpu_supports("aes");
#else
  return false;
#endif
}

absl::Status CheckAesBuffers(ByteSpan in, ByteSpan out) {
  if (in.size() % kAesBlockSize != 0) {
    return absl::InvalidArgumentError(absl::StrCat("AES input of ", in.size(), " bytes is not a multiple of 16"));
  }
  if (out.size() != in.size()) {
    return absl::InvalidArgumentError(absl::StrCat("AES output has ", out.size(), " bytes, its input ", in.size()));
  }
  const auto [first, second] = std::minmax({in.data(), out.data()}, std::less());
  if (first != second && std::less()(second, first + in.size())) {
    return absl::InvalidArgumentError("AES input and output overlap in part");
  }
  return absl::OkStatus();
}

absl::Status AesTransform(const AesSchedule& schedule, ByteSpan in, std::span<uint8_t> out, const AesOptions& options) {
  RXHASH_RETURN_IF_ERROR(CheckAesBuffers(in, out));
  const bool aes_ni = !options.portable && HasAesNi();
  const BlockLoop loop = ChooseLoop(schedule.direction == AesDirection::kDecrypt, aes_ni);

  const size_t least_part_bytes = aes_ni ? 1 << 20 : 1 << 16;
  InParts(in.size() / kAesBlockSize, least_part_bytes / kAesBlockSize, options.threads,
          [&](size_t first, size_t count) {
            loop(schedule, in.data() + first * kAesBlockSize, out.data() + first * kAesBlockSize, count);
          });
  return absl::OkStatus();
}

}  // namespace rxhash::crypto
