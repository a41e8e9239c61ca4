// Turns SIGINT and SIGTERM into a request to stop, for a command that has something to say before it ends.
#pragma once

#include <functional>
#include <string>
#include <thread>

namespace rxhash::cli {

// There may be one at a time. Another signal, two seconds after the first, ends the program at once.
class Interruption {
 public:
  // `on_signal` gets the signal's name, on a thread of its own.
  explicit Interruption(std::function<void(const std::string& name)> on_signal);
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption();

  // If a signal came, ends the program by it. A shell takes any other exit to mean that its script should go on.
  static void EndIfSignalled();

 private:
  std::jthread watcher_;
};

}  // namespace rxhash::cli
