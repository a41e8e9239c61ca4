// How each code path arranges its work. `cpu_bench --only shapes` measures the alternatives.
#pragma once

#include "engine/cpu/code_path.h"
#include "engine/cpu/superscalar_compiler.h"

namespace rxhash::cpu {

inline constexpr size_t kMaxLanes = 16;

struct Tuning {
  std::vector<KernelShape> shapes;  // Widest first, the last taking any number of items. None for the interpreter.
  size_t lockstep_items = 2;        // Light hashes advance in groups that ask for this many items at a time.

  // First guesses for rx/0 on one core of a busy x86-64 virtual machine. Their ratios say from how many hashes a
  // dataset pays: about 1,400 with vectors, and 1,850 without.
  double item_seconds = 0;  // In a dataset build.
  double fast_hash_seconds = 0;
  double light_hash_seconds = 0;  // In a full group.
  double lone_light_hash_seconds = 0;

  // The most hashes in a group. Each knows at least two items ahead.
  size_t lanes() const { return lockstep_items / 2; }
};

inline Tuning TuningFor(CodePath path) {
  constexpr KernelShape kScalar;
  switch (path) {
    case CodePath::kInterpreter:
      return {{}, 2, 35e-6, 0.1, 0.7, 0.7};
    case CodePath::kJit:
#ifdef __aarch64__
      // A hash knows two items at a time, and with a third the code would nearly fill a Cortex-A72's instruction cache.
      return {{{0, 0, 2, 2}, kScalar}, 4, 1.1e-6, 3.7e-3, 24e-3, 20e-3};
#else
      return {{kScalar}, 4, 1.1e-6, 3.7e-3, 24e-3, 20e-3};
#endif
    case CodePath::kAvx2:
      // This kernel just fits the cache of decoded instructions in AMD's Zen 3, and then runs in a loop from there.
      return {{{4, 1, 2, 5, 240}, kScalar}, 6, 0.5e-6, 3.7e-3, 16e-3, 20e-3};
    case CodePath::kAvx512: {
      // The two vector units are the limit, and scalar items woven in would take their turns.
      const bool ifma = ProcessorHasIfma();
      return {{{8, 2, 0, 11, 0, true, ifma}, {8, 1, 0, 5, 0, true, ifma}, kScalar}, 16, 0.5e-6, 3.7e-3, 16e-3, 20e-3};
    }
  }
  return {};
}

}  // namespace rxhash::cpu
