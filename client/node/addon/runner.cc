#include "client/node/addon/runner.h"

#include <memory>

namespace rxhash::node {
namespace {

// Further calls wait for a thread. So many single hashes keep any CPU busy, and a GPU is fed in batches.
constexpr size_t kMostThreads = 256;

using Posted = std::function<void(napi_env)>;

// `env` is null if the event loop has stopped.
void RunPosted(napi_env env, napi_value /*function*/, void* /*context*/, void* data) {
  const std::unique_ptr<Posted> posted(static_cast<Posted*>(data));
  try {
    if (env != nullptr) (*posted)(env);
  } catch (const std::exception& error) {
    napi_throw_error(env, nullptr, error.what());  // Does nothing in a worker that is being terminated.
  }
}

}  // namespace

Runner::Runner(napi_env env) : env_(env) {
  Check(napi_create_threadsafe_function(env, nullptr, nullptr, Value::Text(env, "rxhash").handle(), 0, 1, nullptr,
                                        nullptr, nullptr, RunPosted, &posts_));
  Check(napi_unref_threadsafe_function(env, posts_));
}

Value Runner::Start(std::function<Finish()> work) {
  if (threads_.size() <= unsettled_count_ && threads_.size() < kMostThreads) threads_.emplace_back([this] { Serve(); });
  napi_deferred promise = nullptr;
  const Value result = Value::Make(env_, napi_create_promise, &promise);
  if (unsettled_count_++ == 0) Check(napi_ref_threadsafe_function(env_, posts_));
  {
    const MutexLock lock(mutex_);
    waiting_.emplace_back([this, promise, work = std::move(work)] {
      Finish finish;
      try {
        finish = work();
      } catch (...) {
        finish = [thrown = std::current_exception()](napi_env) -> Value { std::rethrow_exception(thrown); };
      }
      Post([this, promise, finish = std::move(finish)](napi_env) { Settle(promise, finish); });
    });
  }
  changed_.notify_one();
  return result;
}

void Runner::Post(std::function<void(napi_env)> function) {
  auto posted = std::make_unique<Posted>(std::move(function));
  const MutexLock lock(posting_mutex_);
  if (!may_post_ || napi_call_threadsafe_function(posts_, posted.get(), napi_tsfn_nonblocking) != napi_ok) return;
  std::ignore = posted.release();  // RunPosted frees it.
}

void Runner::Stop() {
  {
    const MutexLock lock(posting_mutex_);
    may_post_ = false;
  }
  std::deque<std::function<void()>> dropped;
  {
    const MutexLock lock(mutex_);
    is_stopped_ = true;
    dropped.swap(waiting_);
  }
  changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Runner::Serve() {
  while (true) {
    std::function<void()> work;
    {
      MutexLock lock(mutex_);
      while (waiting_.empty() && !is_stopped_) lock.Wait(changed_);
      if (is_stopped_) return;
      work = std::move(waiting_.front());
      waiting_.pop_front();
    }
    work();
  }
}

void Runner::Settle(napi_deferred promise, const Finish& finish) {
  if (--unsettled_count_ == 0) Check(napi_unref_threadsafe_function(env_, posts_));
  napi_value value = nullptr;
  try {
    value = finish(env_).handle();
  } catch (const std::exception& error) {
    const Value fault = Value::Make(env_, napi_create_error, nullptr, Value::Text(env_, error.what()).handle());
    return Check(napi_reject_deferred(env_, promise, fault.handle()));
  }
  Check(napi_resolve_deferred(env_, promise, value));
}

}  // namespace rxhash::node
