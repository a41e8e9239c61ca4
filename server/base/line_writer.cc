#include "server/base/line_writer.h"

#include <poll.h>
#include <unistd.h>

#include <thread>

namespace rxhash::server {
namespace {

constexpr size_t kMostWaitingBytes = 1 << 20;

bool WriteWhole(int descriptor, std::string_view text) {
  while (!text.empty()) {
    if (const ssize_t size = write(descriptor, text.data(), text.size()); size > 0) {
      text.remove_prefix(size);
    } else if (errno == EAGAIN || errno == EINTR) {
      pollfd room{.fd = descriptor, .events = POLLOUT};
      poll(&room, 1, -1);
    } else {
      return false;
    }
  }
  return true;
}

}  // namespace

LineWriter& LineWriter::StandardOutput() {
  static auto* const writer = new LineWriter(STDOUT_FILENO);
  return *writer;
}

LineWriter& LineWriter::StandardError() {
  static auto* const writer = new LineWriter(STDERR_FILENO);
  return *writer;
}

LineWriter::LineWriter(int descriptor) : descriptor_(descriptor) {
  try {
    std::thread([this] { Run(); }).detach();
    has_thread_ = true;
  } catch (const std::system_error&) {
    has_thread_ = false;  // Nor will the server's threads start, and Write must be able to say so.
  }
}

bool LineWriter::Write(std::string line) {
  const MutexLock lock(mutex_);
  if (!has_thread_) return WriteWhole(descriptor_, line);
  if (waiting_bytes_ >= kMostWaitingBytes) {
    ++dropped_count_;
    return false;
  }
  waiting_bytes_ += lines_.emplace_back(std::move(line)).size();
  changed_.notify_all();
  return true;
}

void LineWriter::Flush() {
  const Time deadline = Clock::Steady().Now() + std::chrono::seconds(1);
  MutexLock lock(mutex_);
  while (!lines_.empty() && Clock::Steady().Now() < deadline) lock.Wait(changed_, deadline);
}

void LineWriter::Run() {
  while (true) {
    std::string_view line;
    {
      MutexLock lock(mutex_);
      while (lines_.empty()) lock.Wait(changed_);
      line = lines_.front();
    }
    if (!WriteWhole(descriptor_, line)) ++dropped_count_;
    const MutexLock lock(mutex_);
    waiting_bytes_ -= line.size();
    lines_.pop_front();
    changed_.notify_all();
  }
}

}  // namespace rxhash::server
