// The CPU's floating-point environment, under the VM's control for a while.
#pragma once

#include <array>
#include <cfenv>
#include <cstdint>

namespace rxhash::randomx {

// Starts from the default environment (no traps, no flushing to zero) and gives the caller's back when destroyed.
// Code that computes under it must be compiled with -frounding-math.
class ScopedRounding {
 public:
  explicit ScopedRounding(uint32_t mode) {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
    Set(mode);
  }
  ScopedRounding(const ScopedRounding&) = delete;
  ScopedRounding& operator=(const ScopedRounding&) = delete;
  ~ScopedRounding() { std::fesetenv(&saved_); }

  // `mode` is a value of the fprc register.
  static void Set(uint32_t mode) {
    std::fesetround(std::array{FE_TONEAREST, FE_DOWNWARD, FE_UPWARD, FE_TOWARDZERO}[mode]);
  }

 private:
  std::fenv_t saved_{};
};

}  // namespace rxhash::randomx
