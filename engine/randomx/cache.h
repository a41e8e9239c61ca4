// Everything that a key determines, from which any dataset item can be computed.
#pragma once

#include <memory>
#include <vector>

#include "engine/crypto/argon2d.h"
#include "engine/randomx/superscalar.h"

namespace rxhash::randomx {

inline constexpr size_t kCacheBlockCount = kCacheSize / sizeof(crypto::Argon2Block);

// Share it as const; reading is thread-safe.
struct Cache {
  CacheParams params;
  std::vector<uint8_t> key;
  std::vector<SuperscalarProgram> programs;
  std::shared_ptr<crypto::Argon2Block[]> blocks;  // kCacheBlockCount of them.

  const uint8_t* bytes() const { return reinterpret_cast<const uint8_t*>(blocks.get()); }
};

inline crypto::Argon2Params Argon2ParamsFor(const CacheParams& params, ByteSpan key) {
  return {.password = key, .salt = AsBytes(params.salt), .passes = params.argon_passes, .lanes = params.argon_lanes};
}

using Argon2Fill = void (*)(const crypto::Argon2Params& params, std::span<crypto::Argon2Block> memory);
inline void PortableArgon2Fill(const crypto::Argon2Params& params, std::span<crypto::Argon2Block> memory) {
  crypto::FillArgon2d(params, memory);
}

// Builds the cache in `blocks`, which the caller allocates as it likes. Argon2 takes the whole key and SuperscalarHash
// its first 60 bytes, as in the reference library.
Cache BuildCache(const CacheParams& params, ByteSpan key, std::shared_ptr<crypto::Argon2Block[]> blocks,
                 Argon2Fill fill = PortableArgon2Fill);

Item ComputeDatasetItem(const Cache& cache, uint32_t index);

}  // namespace rxhash::randomx
