// RandomX's dataset objects.
#pragma once

#include <set>

#include "client/drop_in/key.h"
#include "client/drop_in/lock.h"

namespace rxhash::compat {

// A randomx_dataset. Thread-safe, though a hash means nothing while items are being written.
//
// While hashes come from a server it has no items, and only stands for the key that it was last filled from. Once the
// caller has asked for its memory it has them, since that caller may read them or write its own.
class DatasetObject {
 public:
  // Fails if it is to have items and there is no memory for them.
  static absl::StatusOr<std::shared_ptr<DatasetObject>> Create();

  // Computes a range of items on the calling thread.
  void Fill(const std::shared_ptr<Key>& key, uint32_t first, uint32_t count);

  // Stays at its address.
  randomx::Item* ShowMemory();

  // What a hash is to use. At most one is set.
  struct Content {
    const cpu::CpuKey* items = nullptr;
    std::shared_ptr<Key> key;
  };
  Content content() const;

 private:
  absl::Status AllocateItems() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  mutable Mutex mutex_;
  std::optional<cpu::CpuKey> items_ ABSL_GUARDED_BY(mutex_);
  randomx::Item* memory_ ABSL_GUARDED_BY(mutex_) = nullptr;  // Of items_.
  // Until there are items: the key, and the first item and the count of each range that was asked of it.
  std::shared_ptr<Key> key_ ABSL_GUARDED_BY(mutex_);
  std::set<std::pair<uint32_t, uint32_t>> ranges_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace rxhash::compat
