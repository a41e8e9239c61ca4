#include "engine/cuda/hash/launch_shape.h"

#include <algorithm>
#include <memory>

#include "engine/cuda/vm/compiler.h"
#include "engine/randomx/aes_generators.h"

namespace rxhash::cuda {
namespace {

// Images differ in size by about 5%, and a group's are alike since they are sorted by length. A region has at least the
// first margin over eight images of the mean size, with which one group in three has to leave a seat empty. With the
// second, one in a hundred does, and with the third hardly any.
constexpr double kLeastMargin = 1.015;
constexpr double kUsualMargin = 1.08;
constexpr double kAmpleMargin = 1.16;
constexpr uint32_t kWarpSchedulers = 4;
constexpr uint32_t kMostWarpsBesideItems = 12;  // Leaves a quarter of the registers to the kernels that compute items.

constexpr uint32_t kBlockOverheadBytes = 1024;                // Shared memory that the driver adds to each block.
constexpr uint32_t kGuestBytes = 1024 + kBlockOverheadBytes;  // Left for a block of another kernel, such as Argon2d's.

constexpr double kSliceSeconds = 0.11;  // Leaves a margin of two to the 250 ms that a launch may take.
constexpr uint32_t kProbeTurns = 16;    // The first launch of a batch, which measures a turn.

double MeanImageSize(const randomx::VmParams& params) {
  constexpr uint32_t kSamples = 64;
  const auto scratch = std::make_unique<vm::CompilerScratch>();
  const auto compiled = std::make_unique<vm::CompiledProgram>();
  double total = 0;
  for (uint32_t i = 0; i < kSamples; ++i) {
    const auto program = GenerateProgram(params, std::bit_cast<randomx::AesState>(crypto::Blake2b512(BytesOf(i))));
    total += vm::Compiler(params, false, *scratch, *compiled)
                 .Compile(program, randomx::Configure(program.configuration))
                 .size();
  }
  return total / kSamples;
}

}  // namespace

ExecuteShape FullShape(const Hardware& hardware, const Tuning& tuning, const randomx::VmParams& params) {
  const double mean = MeanImageSize(params);
  const auto region_with = [&](double margin) {
    return std::max(CeilDiv(static_cast<uint32_t>(vm::kTeamsPerWarp * mean * margin), 16) * 16,
                    vm::MaxImageSize(params.program_size));
  };
  ExecuteShape shape{.block_count = hardware.multiprocessor_count,
                     .warp_count = std::min(tuning.warp_count, kMaxWarps),
                     .group_size = vm::kTeamsPerWarp,
                     .region_bytes = region_with(kLeastMargin),
                     .hash_bytes = static_cast<uint32_t>(mean * kUsualMargin)};
  while (shape.warp_count > 1 && SharedBytes(params, shape) > hardware.shared_bytes) --shape.warp_count;
  // What is left over lets a guest in, and then widens the margin.
  const uint32_t left = hardware.shared_bytes - SharedBytes(params, shape);
  const uint32_t spare = (left >= kGuestBytes ? left - kGuestBytes : left) / shape.warp_count;
  shape.region_bytes = std::min(shape.region_bytes + spare / 16 * 16, region_with(kAmpleMargin));
  return shape;
}

ExecuteShape ShapeFor(const ExecuteShape& full, uint32_t hash_count, bool whole_waves) {
  ExecuteShape shape = full;
  shape.group_size =
      std::min(full.group_size, CeilDiv(hash_count, full.block_count * std::min(kWarpSchedulers, full.warp_count)));
  const uint32_t waves = whole_waves ? CeilDiv(hash_count, shape.resident_hashes()) : 1;
  shape.warp_count = std::min(full.warp_count, CeilDiv(shape.GroupCount(hash_count), full.block_count * waves));
  return shape;
}

// Each block has tables of its own, for which the margin gives way. If that is not enough, there are fewer blocks.
ExecuteShape PartShape(const Hardware& hardware, const ExecuteShape& full, const randomx::VmParams& params) {
  for (const uint32_t blocks : {3, 2}) {
    ExecuteShape shape = full;
    shape.warp_count = std::max(1U, std::min(full.warp_count, kMostWarpsBesideItems) / blocks);
    const uint32_t room = (hardware.shared_bytes + kBlockOverheadBytes) / blocks - kBlockOverheadBytes;
    while (SharedBytes(params, shape) > room && shape.region_bytes > vm::MaxImageSize(params.program_size)) {
      shape.region_bytes -= 16;
    }
    if (SharedBytes(params, shape) <= room) return shape;
  }
  return full;
}

std::optional<ExecuteShape> OnChipShape(const Hardware& hardware, const ExecuteShape& full,
                                        const randomx::VmParams& params, uint32_t hash_count) {
  ExecuteShape shape = ShapeFor(full, hash_count, false);
  shape.on_chip = true;
  shape.hash_bytes += vm::kSpreadSize;
  const uint32_t ample = shape.group_size * (vm::kSpreadSize + full.hash_bytes * 5 / 4);
  shape.region_bytes = (std::max(ample, vm::kSpreadSize + vm::MaxImageSize(params.program_size)) + 15) / 16 * 16;
  if (shape.resident_hashes() < hash_count || SharedBytes(params, shape) > hardware.shared_bytes) return std::nullopt;
  return shape;
}

uint32_t TurnsInLaunch(uint32_t turns_left, double seconds_per_turn, uint32_t fixed_slice) {
  uint32_t most = kProbeTurns;
  if (seconds_per_turn != 0)
    most = static_cast<uint32_t>(std::clamp<double>(kSliceSeconds / seconds_per_turn, 1, turns_left));
  if (fixed_slice != 0) most = fixed_slice;
  return CeilDiv(turns_left, CeilDiv(turns_left, most));
}

}  // namespace rxhash::cuda
