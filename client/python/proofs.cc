// librxhash_proofs.so: the engine's knowledge of algorithms and blocks, with which the Python package checks a server's
// answers. It is private to that package, whose _native.py repeats these structures.
#include <algorithm>
#include <array>

#include "engine/monero/block.h"
#include "engine/randomx/algorithm.h"

namespace rxhash::python {

struct AlgorithmFacts {
  std::array<char, 64> name;
  int32_t nonce_offset;  // -1 if it has no usual one.
  bool by_commitment;
  bool big_endian;
};

struct BlockFacts {
  Hash256 id;
  uint64_t height;
  uint64_t hashing_blob_size;
  std::array<uint8_t, 128> hashing_blob;
  AlgorithmFacts algorithm;
};

namespace {

AlgorithmFacts FactsOf(const randomx::Algorithm& algorithm) {
  AlgorithmFacts facts = {.nonce_offset = algorithm.nonce_offset ? static_cast<int32_t>(*algorithm.nonce_offset) : -1,
                          .by_commitment = algorithm.proves_by_commitment,
                          .big_endian = algorithm.big_endian};
  algorithm.name.copy(facts.name.data(), facts.name.size() - 1);
  return facts;
}

}  // namespace

extern "C" bool FindBuiltInAlgorithm(const char* name, AlgorithmFacts* facts) noexcept {
  const randomx::Algorithm* algorithm = randomx::FindAlgorithm(name);
  if (algorithm != nullptr) *facts = FactsOf(*algorithm);
  return algorithm != nullptr;
}

extern "C" bool ReadBlockFacts(const uint8_t* bytes, size_t size, BlockFacts* facts) noexcept {
  const absl::StatusOr<monero::Block> block = monero::ParseBlock({bytes, size});
  if (!block.ok() || block->hashing_blob.size() > facts->hashing_blob.size()) return false;
  const absl::StatusOr<const randomx::Algorithm*> algorithm = monero::AlgorithmForVersion(block->major_version);
  if (!algorithm.ok()) return false;
  *facts = {.id = block->id,
            .height = block->height,
            .hashing_blob_size = block->hashing_blob.size(),
            .algorithm = FactsOf(**algorithm)};
  std::ranges::copy(block->hashing_blob, facts->hashing_blob.begin());
  return true;
}

}  // namespace rxhash::python
