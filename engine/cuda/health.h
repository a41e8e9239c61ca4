// What has gone wrong with a logical GPU.
#pragma once

#include "engine/cuda/backend.h"
#include "engine/system/mutex.h"

namespace rxhash::cuda {

// Thread-safe.
class Health {
 public:
  Health(std::string device, std::function<void(const Warning&)> on_warning)
      : device_(std::move(device)), on_warning_(std::move(on_warning)) {}

  void Warn(Warning::Kind kind, std::string cause) const {
    if (on_warning_) on_warning_({kind, device_, std::move(cause)});
  }

  // The first cause stays.
  void Fail(const absl::Status& cause) {
    const MutexLock lock(mutex_);
    fault_.Update(cause);
  }

  absl::Status fault() const {
    const MutexLock lock(mutex_);
    return fault_;
  }

 private:
  const std::string device_;
  const std::function<void(const Warning&)> on_warning_;
  mutable Mutex mutex_;
  absl::Status fault_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace rxhash::cuda
