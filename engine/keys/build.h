// Building copies of keys. It is slow and needs no lock, and any thread may do it.
#pragma once

#include <atomic>

#include "engine/keys/key.h"
#include "engine/system/clock.h"

namespace rxhash::keys {

struct Copy;
struct CopyType;

// How a copy is made.
enum class BuildMethod {
  kCpuCache,    // Argon2d on one of the CPU's cores.
  kLoad,        // From the CPU's cache.
  kGpuCaches,   // Argon2d on a GPU, for many keys at once.
  kGpuDataset,  // From the light copy on the same GPU.
};

// One copy or, by BuildMethod::kGpuCaches, copies of the same type for several keys.
struct BuildOrder {
  BuildMethod method = BuildMethod::kCpuCache;
  const CopyType* type = nullptr;
  std::vector<const Copy*> copies;
  bool required = false;  // Somebody waits for it.
  // For the CPU: an unused copy of the same type, which is evicted and gives this one its memory. Null once started.
  const Copy* replaced = nullptr;
};

// What is left of a copy that a build replaces.
struct ReplacedCopy {
  KeyId id;
  std::unique_ptr<DeviceKey> device_key;
  std::shared_ptr<const randomx::Cache> cache;
};

struct Build : BuildOrder {
  Build(BuildOrder order, Time now) : BuildOrder(std::move(order)), start(now) {}

  // Blocks, sets the results and tells the observer. `backend` is that of the type's device.
  void Run(Backend& backend, const CacheBuilder& build_cache, const Clock& clock, KeyObserver& observer);

  const Time start;
  std::vector<Copy*> sources;                   // It counts as a user of these.
  std::shared_ptr<const randomx::Cache> cache;  // The CPU's, if there is one. The result of BuildMethod::kCpuCache.
  size_t company = 1;                           // The builds of its type that ended while it ran, itself included.
  std::optional<ReplacedCopy> old;

  std::atomic<bool> stop = false;
  std::atomic<double> progress = 0.0;

  // As a back end's, or DataLoss for a dataset that has a wrong item.
  absl::Status status;
  std::vector<std::unique_ptr<DeviceKey>> results;  // One for each copy.
};

}  // namespace rxhash::keys
