#include "client/drop_in/lock.h"

#include <pthread.h>

namespace rxhash::compat {
namespace {

// A ForkDelay reads it and a fork writes it. By default glibc lets readers pass a waiting writer, so they may nest.
pthread_rwlock_t fork_gate = PTHREAD_RWLOCK_INITIALIZER;

[[gnu::constructor]] void WatchForks() {
  const auto before = [] { pthread_rwlock_wrlock(&fork_gate); };
  const auto in_parent = [] { pthread_rwlock_unlock(&fork_gate); };
  // The child's thread has another id, and so could not unlock it.
  const auto in_child = [] { pthread_rwlock_init(&fork_gate, nullptr); };
  pthread_atfork(before, in_parent, in_child);
}

}  // namespace

ForkDelay::ForkDelay() { pthread_rwlock_rdlock(&fork_gate); }

ForkDelay::~ForkDelay() { pthread_rwlock_unlock(&fork_gate); }

}  // namespace rxhash::compat
