// RandomX as its specification defines it, in portable code that every back end shares and is tested against. A key
// gives a 256 MiB cache (cache.h), and SuperscalarHash turns the cache into dataset items (superscalar.h). A hash fills
// a scratchpad with AES (aes_generators.h), and runs a chain of random programs (program.h) that read it and the
// dataset. interpreter.h does all that step by step.
//
// This file has the parameters of RandomX and its variants, as data.
#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "engine/crypto/aes_round.h"
#include "engine/crypto/blake2b.h"

namespace rxhash::randomx {

// What all the supported algorithms share.
inline constexpr size_t kItemSize = 64;
inline constexpr size_t kCacheSize = size_t{256} << 20;
inline constexpr uint32_t kCacheItemCount = kCacheSize / kItemSize;
inline constexpr uint32_t kCacheAccesses = 8;
inline constexpr uint32_t kDatasetBaseItemCount = (size_t{2} << 30) / kItemSize;
inline constexpr uint32_t kDatasetExtraItemCount = 33554368 / kItemSize;
inline constexpr uint32_t kDatasetItemCount = kDatasetBaseItemCount + kDatasetExtraItemCount;
inline constexpr size_t kDatasetSize = kDatasetItemCount * kItemSize;
inline constexpr uint32_t kJumpBits = 8;
inline constexpr uint32_t kJumpOffset = 8;

// The most that any of them asks for.
inline constexpr uint32_t kMaxProgramSize = 384;
inline constexpr uint32_t kMaxScratchpadSize = 2 << 20;

// In opcode order.
enum class Op : uint8_t {
  kIaddRs,
  kIaddM,
  kIsubR,
  kIsubM,
  kImulR,
  kImulM,
  kImulhR,
  kImulhM,
  kIsmulhR,
  kIsmulhM,
  kImulRcp,
  kInegR,
  kIxorR,
  kIxorM,
  kIrorR,
  kIrolR,
  kIswapR,
  kFswapR,
  kFaddR,
  kFaddM,
  kFsubR,
  kFsubM,
  kFscalR,
  kFmulR,
  kFdivM,
  kFsqrtR,
  kCbranch,
  kCfround,
  kIstore,
  kNop,  // Has no opcode; some forms of IMUL_RCP and ISWAP_R decode to it.
};

// How many of the 256 opcodes each instruction has.
inline constexpr size_t kOpCount = static_cast<size_t>(Op::kNop);
using Frequencies = std::array<uint32_t, kOpCount>;

// The instruction of each opcode. The frequencies add up to 256.
constexpr std::array<Op, 256> OpcodeTable(const Frequencies& frequencies) {
  std::array<Op, 256> ops{};
  size_t opcode = 0;
  for (size_t op = 0; op < frequencies.size(); ++op) {
    for (uint32_t i = 0; i < frequencies[op]; ++i) ops.at(opcode++) = static_cast<Op>(op);
  }
  return ops;
}

// The 64-byte state of the AES generators and hash.
using AesState = std::array<crypto::AesBlock, 4>;

// Algorithms that agree in these share a key's cache and dataset.
struct CacheParams {
  std::string_view salt;
  uint32_t argon_passes;
  uint32_t argon_lanes;
  uint32_t superscalar_latency;
  friend auto operator<=>(const CacheParams&, const CacheParams&) = default;
};

// Holds no pointer, so a kernel can take it by value.
struct VmParams {
  bool v2;  // RandomX v2's rules for the dataset address, the mixing of f with e, and CFROUND.
  uint32_t program_size;
  uint32_t iteration_count;
  uint32_t program_count;
  uint32_t l1_size;  // The three scratchpad levels, in bytes.
  uint32_t l2_size;
  uint32_t l3_size;
  std::array<Op, 256> ops;                       // By opcode.
  AesState fill_keys;                            // AesGenerator1R
  std::array<crypto::AesBlock, 8> program_keys;  // AesGenerator4R
  AesState hash_state;                           // AesHash1R
  std::array<crypto::AesBlock, 2> hash_keys;
  friend bool operator==(const VmParams&, const VmParams&) = default;
};

struct Algorithm {
  std::string_view name;
  CacheParams cache;
  VmParams vm;
  bool proves_by_commitment;             // The commitment meets the difficulty, not the hash.
  bool big_endian;                       // How that value is read as a number.
  std::optional<uint32_t> nonce_offset;  // Where its chain's hashing blobs usually have a 4-byte nonce.
  friend bool operator==(const Algorithm&, const Algorithm&) = default;
};

// The built-in algorithms, rx/0 first, and then the registered ones. They live as long as the program and never move,
// so their addresses identify them.
std::span<const Algorithm> Algorithms();

// Null for an unknown name. Takes either letter case, and XMRig's other names, such as "randomx" and "RandomWOW".
const Algorithm* FindAlgorithm(std::string_view name);

// Adds a copy of `algorithm`, with its name and salt, or finds the equal one that was added before. Fails if the name
// has another meaning. Not thread-safe: call it before an engine starts, which sizes its tables by Algorithms().
absl::StatusOr<const Algorithm*> RegisterAlgorithm(const Algorithm& algorithm);

RXHASH_HOST_DEVICE Hash256 Commitment(ByteSpan input, const Hash256& hash) {
  return crypto::Blake2b(32).Update(input).Update(hash).Finish<32>();
}

// The value that is compared with a target, as a little-endian number.
inline Hash256 ProofValue(const Algorithm& algorithm, ByteSpan input, const Hash256& hash) {
  Hash256 value = algorithm.proves_by_commitment ? Commitment(input, hash) : hash;
  if (algorithm.big_endian) std::ranges::reverse(value);
  return value;
}

}  // namespace rxhash::randomx
