// Locks that a fork cannot leave held.
//
// A program may fork while another of its threads is inside this library. The child has no such thread, so a mutex that
// it held would stay locked for ever, over data that is half changed. So `fork` waits until no thread holds a Lock. A
// thread holds one while it builds a key's cache, but not while it hashes or waits for a server.
#pragma once

#include "engine/system/mutex.h"

namespace rxhash::compat {

// Other threads' forks wait while one exists. A thread may have several.
class ForkDelay {
 public:
  ForkDelay();
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
  ~ForkDelay();
};

// Every mutex of this library is locked with this, and never with a bare MutexLock.
class ABSL_SCOPED_LOCKABLE Lock {
 public:
  explicit Lock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : lock_(mutex) {}
  ~Lock() ABSL_UNLOCK_FUNCTION() = default;

 private:
  const ForkDelay delay_;
  const MutexLock lock_;
};

}  // namespace rxhash::compat
