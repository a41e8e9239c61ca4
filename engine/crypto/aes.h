// The AES block cipher of FIPS 197, for the CPU and a GPU. It is a raw block transform with no mode of operation, and
// its table form is not constant-time: do not protect secrets with it.
#pragma once

#include "absl/status/statusor.h"
#include "engine/crypto/aes_round.h"

namespace rxhash::crypto {

enum class AesDirection { kEncrypt, kDecrypt };

// Round keys in the order of use. Those for decryption are the equivalent inverse cipher's (FIPS 197, 5.3.5).
struct AesSchedule {
  std::array<AesBlock, 15> keys;
  uint32_t rounds;  // 10, 12 or 14.
  AesDirection direction;
};

// Fails with InvalidArgument unless the key has 16, 24 or 32 bytes.
absl::StatusOr<AesSchedule> ExpandAesKey(ByteSpan key, AesDirection direction);

// The last round has no MixColumns, which makes it AesRound with the bare S-box for a table.
constexpr AesTables MakeAesLastRoundTables() {
  AesTables tables{};
  for (uint32_t x = 0; x < 256; ++x) {
    tables.encrypt[x] = kAesSbox[x];
    tables.decrypt[kAesSbox[x]] = x;
  }
  return tables;
}
inline constexpr AesTables kAesLastRoundTables = MakeAesLastRoundTables();

// One block. `kDecrypt` and both tables must be those of the schedule's direction; `kStride` is as in AesRound.
template <bool kDecrypt, int kStride = 1>
RXHASH_HOST_DEVICE AesBlock AesCipher(AesBlock block, const AesSchedule& schedule, const uint32_t* table,
                                      const uint32_t* last_round_table) {
  for (size_t i = 0; i < 4; ++i) block.words[i] ^= schedule.keys[0].words[i];
  for (uint32_t round = 1; round < schedule.rounds; ++round) {
    block = AesRound<kStride>(block, schedule.keys[round], table, kDecrypt);
  }
  return AesRound<kStride>(block, schedule.keys[schedule.rounds], last_round_table, kDecrypt);
}

struct AesOptions {
  bool portable = false;  // Use the tables even where the processor has AES-NI.
  size_t threads = 1;     // At most this many, the caller's included: a short input gets fewer.
};

bool HasAesNi();

// Fails with InvalidArgument unless `in` and `out` have the same whole number of blocks, and either coincide or do not
// overlap.
absl::Status CheckAesBuffers(ByteSpan in, ByteSpan out);

// Transforms each block of `in` into `out` on the CPU. Needs no alignment. Thread-safe. Fails as CheckAesBuffers does,
// before it writes anything.
absl::Status AesTransform(const AesSchedule& schedule, ByteSpan in, std::span<uint8_t> out,
                          const AesOptions& options = {});

}  // namespace rxhash::crypto
