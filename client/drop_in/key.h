// Keys, and RandomX's cache objects, which point to them.
//
// A key's cache is never written again once it is built. To re-key a cache object points it to another key, so hashes
// that are under way finish with the one they began with.
#pragma once

#include "client/drop_in/lock.h"
#include "engine/cpu/key.h"

namespace rxhash::compat {

// Thread-safe.
class Key {
 public:
  // The same object for the same bytes, as long as anyone holds it.
  static std::shared_ptr<Key> Find(ByteSpan bytes);

  explicit Key(ByteSpan bytes) : bytes_(bytes.begin(), bytes.end()) {}

  ByteSpan bytes() const { return bytes_; }

  // Each builds the cache unless that has been done, and ends the process if it cannot.
  const randomx::Cache& Cache();
  const cpu::CpuKey& Light();

 private:
  void Build() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::vector<uint8_t> bytes_;
  Mutex mutex_;
  std::shared_ptr<const randomx::Cache> cache_ ABSL_GUARDED_BY(mutex_);
  std::optional<cpu::CpuKey> light_ ABSL_GUARDED_BY(mutex_);
};

// A randomx_cache. Thread-safe.
class CacheObject {
 public:
  // Fails if a cache is to be built in this process and there is no memory for one.
  static absl::StatusOr<std::unique_ptr<CacheObject>> Create();

  // Builds the key's cache, unless hashes come from a server.
  void SetKey(ByteSpan bytes);

  // Null before the first key.
  std::shared_ptr<Key> key() const;

  // A copy of the cache, which stays at its address and follows the key from now on.
  uint8_t* ShowMemory();

 private:
  void UpdateShownMemory() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  mutable Mutex mutex_;
  std::shared_ptr<Key> key_ ABSL_GUARDED_BY(mutex_);
  cpu::Mapping reserved_ ABSL_GUARDED_BY(mutex_);  // Holds the first cache's place.
  cpu::Mapping shown_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace rxhash::compat
