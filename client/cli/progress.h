// A progress bar with rate and time left.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include "engine/system/clock.h"

namespace rxhash::cli {

inline std::chrono::milliseconds Milliseconds(double seconds) {
  return std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(seconds));
}

// Drawn on standard error if that is a terminal, and removed when destroyed. One thread at a time may use it.
class Progress {
 public:
  // `unit` is a plural, such as "blocks".
  Progress(bool quiet, std::string unit);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  // `fraction` is from 0 to 1, or absent while the end is unknown. `place` gives what to show instead of the count.
  void Update(int64_t count, std::optional<double> fraction, const std::function<std::string()>& place = {});

 private:
  const bool shown_;
  const std::string unit_;
  const Time start_ = std::chrono::steady_clock::now();
  double next_draw_ = 0;
};

// H:MM:SS.
std::string ClockTime(double seconds);

}  // namespace rxhash::cli
