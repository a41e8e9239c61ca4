// The thread on which a connection's non-blocking calls end.
#pragma once

#include <grpcpp/completion_queue.h>

#include <functional>
#include <memory>
#include <thread>

#include "engine/system/mutex.h"

namespace rxhash::client {

// gRPC's own callbacks will not do: a channel that is destroyed inside one waits for the very thread that runs it.
// Thread-safe. It may be destroyed by a function that it runs, but only once nothing else is pending.
class EventThread {
 public:
  EventThread() = default;
  EventThread(const EventThread&) = delete;
  EventThread& operator=(const EventThread&) = delete;

  ~EventThread() {
    if (!thread_.joinable()) return;
    queue_->Shutdown();
    thread_.get_id() == std::this_thread::get_id() ? thread_.detach() : thread_.join();
  }

  // The first use starts the thread.
  grpc::CompletionQueue* queue() {
    const MutexLock lock(mutex_);
    if (thread_.joinable()) return queue_.get();
    queue_ = std::make_shared<grpc::CompletionQueue>();
    thread_ = std::thread([queue = queue_] {
      void* tag = nullptr;
      for (bool ok = false; queue->Next(&tag, &ok);) (*std::unique_ptr<Handler>(static_cast<Handler*>(tag)))();
    });
    return queue_.get();
  }

  // For an operation on queue(). `handler` runs when that has ended, well or not.
  static void* Tag(std::function<void()> handler) { return new Handler(std::move(handler)); }

 private:
  using Handler = std::function<void()>;

  Mutex mutex_;
  std::shared_ptr<grpc::CompletionQueue> queue_ ABSL_GUARDED_BY(mutex_);
  std::thread thread_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace rxhash::client
