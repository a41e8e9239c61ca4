#include "client/cli/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_format.h"
#include "client/cli/output.h"

namespace rxhash::cli {

Progress::Progress(bool quiet, std::string unit)
    : shown_(!quiet && isatty(STDERR_FILENO) != 0), unit_(std::move(unit)) {}

Progress::~Progress() { ShowStatusLine(""); }

void Progress::Update(int64_t count, std::optional<double> fraction, const std::function<std::string()>& place) {
  constexpr int kBarWidth = 20;
  if (!shown_) return;
  const double seconds = ToSeconds(std::chrono::steady_clock::now() - start_);
  if (seconds < next_draw_) return;
  next_draw_ = seconds + 0.1;

  std::string line =
      absl::StrFormat("%s, %.0f/s", place ? place() : absl::StrFormat("%d %s", count, unit_), count / seconds);
  if (fraction > 0.0) {
    const double done = std::min(*fraction, 1.0);
    line = absl::StrFormat("[%-*s] %3.0f%%  %s, %s left", kBarWidth,
                           std::string(static_cast<size_t>(done * kBarWidth), '#'), 100 * done, line,
                           ClockTime(seconds * (1 - done) / done));
  }
  // A line that wraps could not be erased.
  winsize size{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) line = line.substr(0, size.ws_col - 1);
  ShowStatusLine(std::move(line));
}

std::string ClockTime(double seconds) {
  const auto whole = static_cast<int64_t>(seconds);
  return absl::StrFormat("%d:%02d:%02d", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace rxhash::cli
