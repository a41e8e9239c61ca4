#pragma once

#include <utility>

#include "engine/system/mutex.h"

namespace rxhash::server {

// A value that several threads read and replace whole.
template <typename T>
class SharedValue {
 public:
  T Get() const {
    const MutexLock lock(mutex_);
    return value_;
  }

  void Set(T value) {
    const MutexLock lock(mutex_);
    std::swap(value_, value);
  }

 private:
  mutable Mutex mutex_;
  T value_ ABSL_GUARDED_BY(mutex_){};
};

}  // namespace rxhash::server
