// The shape in which the VM's kernel is launched on a GPU. Needs no CUDA.
#pragma once

#include <algorithm>
#include <optional>

#include "engine/cuda/ceil_div.h"
#include "engine/cuda/devices/tuning.h"
#include "engine/cuda/vm/image.h"

namespace rxhash::cuda {

inline constexpr uint32_t kMaxWarps = 16;  // In a block. They take all of a multiprocessor's registers.

struct ExecuteShape {
  uint32_t block_count;
  uint32_t warp_count;
  uint32_t group_size;    // The most hashes that a warp takes at a time.
  uint32_t region_bytes;  // A warp's shared memory for their images.
  uint32_t hash_bytes;    // What to allow there for each, on average. The largest need more, and make smaller groups.
  bool on_chip;           // Whether a region also holds the spread part of each scratchpad.

  // These are estimates that err on the side of small groups.
  constexpr uint32_t hashes_in_eight_groups() const { return std::min(8 * group_size, 8 * region_bytes / hash_bytes); }
  constexpr uint32_t resident_hashes() const { return block_count * warp_count * hashes_in_eight_groups() / 8; }
  constexpr uint32_t GroupCount(uint32_t hash_count) const { return CeilDiv(8 * hash_count, hashes_in_eight_groups()); }
};

// The shape that fills the GPU.
ExecuteShape FullShape(const Hardware& hardware, const Tuning& tuning, const randomx::VmParams& params);

// Spreads a small batch over more warps with fewer hashes each, since a warp is as slow as its slowest team.
// With `whole_waves`, for launches too short to share out in visits, every warp gets the same number of groups.
ExecuteShape ShapeFor(const ExecuteShape& full, uint32_t hash_count, bool whole_waves);

// A narrower shape, of which several fit a multiprocessor at once, for the parts of a batch in light mode.
ExecuteShape PartShape(const Hardware& hardware, const ExecuteShape& full, const randomx::VmParams& params);

// The shape that runs a small batch soonest, if the GPU has the shared memory for it.
std::optional<ExecuteShape> OnChipShape(const Hardware& hardware, const ExecuteShape& full,
                                        const randomx::VmParams& params, uint32_t hash_count);

// How many of the turns that are left to run next, so that a launch is short and the last is no stub. Until a turn has
// been timed, `seconds_per_turn` is zero. A `fixed_slice` other than zero is the most instead.
uint32_t TurnsInLaunch(uint32_t turns_left, double seconds_per_turn, uint32_t fixed_slice);

// A block's shared memory is the signal table, AES tables for v2, the warps' regions, and room for the last row's
// lanes to read past its end.
inline constexpr uint32_t kSignalTableBytes = (sizeof(vm::SignalTable) + 15) / 16 * 16;
RXHASH_HOST_DEVICE uint32_t TableBytes(const randomx::VmParams& params) {
  return kSignalTableBytes + (params.v2 ? sizeof(crypto::AesTables) : 0);
}
inline uint32_t SharedBytes(const randomx::VmParams& params, const ExecuteShape& shape) {
  return TableBytes(params) + shape.warp_count * shape.region_bytes + vm::kTeamSize * vm::kCellSize;
}

}  // namespace rxhash::cuda
