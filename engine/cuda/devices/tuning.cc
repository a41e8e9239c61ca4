#include "engine/cuda/devices/tuning.h"

#include <algorithm>
#include <array>

namespace rxhash::cuda {
namespace {

// Newest first. Only Hopper's row is measured; the others' speeds are guesses, which the
// scheduler replaces as it runs. `rxhash bench --tune` finds the warp count for a GPU.
//
// A sixteenth warp would take the last registers, and Argon2d could then not run beside a batch.
constexpr std::array<Tuning, 4> kTunings = {{
    {.first_architecture = 120,
     .warp_count = 15,
     .wave_count = 1.5,
     .seconds_per_hash = 0.5,
     .hashes_per_second_per_multiprocessor = 50},
    {.first_architecture = 90,
     .warp_count = 15,
     .wave_count = 1.4,
     .seconds_per_hash = 0.35,
     .hashes_per_second_per_multiprocessor = 160},
    {.first_architecture = 80,
     .warp_count = 15,
     .wave_count = 1.5,
     .seconds_per_hash = 0.5,
     .hashes_per_second_per_multiprocessor = 50},
    {.first_architecture = 0,
     .warp_count = 15,
     .wave_count = 1.5,
     .seconds_per_hash = 1.0,
     .hashes_per_second_per_multiprocessor = 20},
}};

}  // namespace

Tuning TuningFor(const Hardware& hardware, uint32_t warp_count) {
  Tuning tuning = *std::ranges::find_if(
      kTunings, [&](const Tuning& row) { return hardware.architecture >= row.first_architecture; });
  if (warp_count != 0) tuning.warp_count = warp_count;
  return tuning;
}

}  // namespace rxhash::cuda
