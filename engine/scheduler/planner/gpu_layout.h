// How a GPU should spend its key memory on the work before it, by what each way would cost.
#pragma once

#include "engine/scheduler/devices/device.h"

namespace rxhash::scheduler {

struct Workload {
  const randomx::Algorithm* algorithm = &randomx::Algorithms().front();
  size_t key_count = 0;
  size_t hashes_per_key = 0;
  size_t bytes = 0;                    // The GPU's memory for these keys.
  double cpu_caches_per_second = 0.0;  // What the CPU could supply.
  size_t client_count = 1;
};

struct GpuLayout {
  Mode mode = Mode::kFast;     // For work that leaves the mode open.
  size_t dataset_count = 1;    // The most to hold at once. The rest of the memory is for the next keys' caches.
  bool builds_caches = false;  // By itself, and not from the CPU's.
  bool is_crowded = false;     // Not all the keys' datasets would fit.
};

GpuLayout ChooseLayout(const Device& gpu, const Workload& work, ModePolicy policy);

}  // namespace rxhash::scheduler
