// What the back end assumes about each architecture of GPU. Needs no CUDA.
#pragma once

#include <cstdint>

namespace rxhash::cuda {

struct Hardware {
  int architecture = 0;  // 90 for compute capability 9.0.
  uint32_t multiprocessor_count = 0;
  uint32_t shared_bytes = 0;  // The most that a block can have.
};

struct Tuning {
  int first_architecture;
  uint32_t warp_count;      // On a multiprocessor, where shared memory allows.
  double wave_count;        // How many times a full batch fills the GPU, where device memory allows.
  double seconds_per_hash;  // For one hash alone.
  double hashes_per_second_per_multiprocessor;
};

// The table's row for the GPU. A `warp_count` other than zero replaces the row's.
Tuning TuningFor(const Hardware& hardware, uint32_t warp_count = 0);

}  // namespace rxhash::cuda
