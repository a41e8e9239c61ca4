#include "engine/randomx/cache.h"

namespace rxhash::randomx {

Cache BuildCache(const CacheParams& params, ByteSpan key, std::shared_ptr<crypto::Argon2Block[]> blocks,
                 Argon2Fill fill) {
  fill(Argon2ParamsFor(params, key), {blocks.get(), kCacheBlockCount});
  return {params,
          {key.begin(), key.end()},
          GenerateSuperscalarPrograms(key, params.superscalar_latency),
          std::move(blocks)};
}

Item ComputeDatasetItem(const Cache& cache, uint32_t index) {
  Item registers = ItemSeedMasks();
  for (uint64_t& r : registers) r ^= (uint64_t{index} + 1) * kItemMultiplier;
  uint64_t cache_index = index;
  for (const SuperscalarProgram& program : cache.programs) {
    const auto line = LoadBytes<Item>(cache.bytes() + cache_index % kCacheItemCount * kItemSize);
    RunSuperscalar(program, registers);
    for (size_t i = 0; i < registers.size(); ++i) registers[i] ^= line[i];
    cache_index = registers[program.address_register];
  }
  return registers;
}

}  // namespace rxhash::randomx
