#include "server/net/event_loop.h"

#include <event2/event.h>
#include <event2/thread.h>

#include <cstring>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/system/mutex.h"
#include "server/base/log.h"

namespace rxhash::server {

struct EventLoop::Mailbox {
  void RunTasks() {
    std::vector<std::function<void()>> taken;
    {
      const MutexLock lock(mutex);
      taken.swap(tasks);
    }
    for (const auto& task : taken) task();
  }

  Owned<event, event_free> wake;
  Mutex mutex;
  std::vector<std::function<void()>> tasks ABSL_GUARDED_BY(mutex);
  bool stopped ABSL_GUARDED_BY(mutex) = false;
};

absl::StatusOr<std::unique_ptr<EventLoop>> EventLoop::Create() {
  static std::once_flag once;
  std::call_once(once, [] {
    evthread_use_pthreads();
    event_set_log_callback([](int, const char* text) {
      LogSometimes(LogLevel::kWarning, "libevent", {{"source", "libevent"}, {"text", text}});
    });
  });
  event_base* base = event_base_new();
  if (base == nullptr) return absl::InternalError(absl::StrCat("cannot make an event loop: ", std::strerror(errno)));
  return std::unique_ptr<EventLoop>(new EventLoop(base));
}

EventLoop::EventLoop(event_base* base) : base_(base), mailbox_(std::make_shared<Mailbox>()) {
  const auto run = [](int, short, void* mailbox) { static_cast<Mailbox*>(mailbox)->RunTasks(); };
  mailbox_->wake.reset(event_new(base_, -1, 0, run, mailbox_.get()));
}

EventLoop::~EventLoop() {
  Stop();
  mailbox_->wake.reset();
  event_base_free(base_);
}

EventLoop::Post EventLoop::poster() const {
  return [mailbox = mailbox_](std::function<void()> task) {
    const MutexLock lock(mailbox->mutex);
    if (mailbox->stopped) return;
    mailbox->tasks.push_back(std::move(task));
    event_active(mailbox->wake.get(), 0, 0);
  };
}

void EventLoop::Start() {
  thread_ = std::thread([this] { event_base_loop(base_, EVLOOP_NO_EXIT_ON_EMPTY); });
}

void EventLoop::Stop() {
  constexpr timeval kFlushTime = {0, 50'000};
  {
    const MutexLock lock(mailbox_->mutex);
    mailbox_->stopped = true;
  }
  if (!thread_.joinable()) return;
  event_base_loopexit(base_, &kFlushTime);
  thread_.join();
}

}  // namespace rxhash::server
