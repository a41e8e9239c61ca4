// Writes lines to a descriptor on a thread of its own, so that a reader who stops can stop nobody else.
#pragma once

#include <atomic>
#include <deque>
#include <string>

#include "engine/system/mutex.h"

namespace rxhash::server {

// Thread-safe. It is never destroyed, since its thread may be stuck in a write when the program exits.
class LineWriter {
 public:
  static LineWriter& StandardOutput();
  static LineWriter& StandardError();

  // `line` ends in a newline. It is dropped, and the result is false, while 1 MiB is waiting.
  bool Write(std::string line);

  // Waits until all has been written, for a second at most.
  void Flush();

  // Those that found no room, and those that the descriptor refused.
  uint64_t dropped_count() const { return dropped_count_; }

 private:
  explicit LineWriter(int descriptor);
  [[noreturn]] void Run();

  const int descriptor_;
  std::atomic<uint64_t> dropped_count_ = 0;
  Mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::string> lines_ ABSL_GUARDED_BY(mutex_);  // The first stays while it is being written.
  size_t waiting_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  bool has_thread_ = false;
};

}  // namespace rxhash::server
