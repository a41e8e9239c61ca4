// Debian's librandomx (rx/0 only) at its best: JIT, AES-NI, vector Argon2, overlapped hashes and huge pages.
// Where no huge pages are reserved it gets transparent ones, as our own code does. Failures throw.
#pragma once

#include <randomx.h>

#include <functional>
#include <memory>

#include "engine/backend.h"

namespace rxhash::bench {

// Calls work(0) to work(threads - 1), each on its own thread, and waits for them.
void OnThreads(size_t threads, const std::function<void(size_t thread)>& work);

class ReferenceKey {
 public:
  // Builds the cache.
  explicit ReferenceKey(ByteSpan key);

  // Builds another key's cache in the same memory.
  void Change(ByteSpan key) { randomx_init_cache(cache_.get(), key.data(), key.size()); }

  // Allocated at the first call, and not yet built.
  std::span<uint8_t> dataset();

  // Builds the dataset's first `item_count` items.
  void BuildDataset(size_t threads, size_t item_count = randomx::kDatasetItemCount);

 private:
  friend class ReferenceMachine;
  std::unique_ptr<randomx_cache, decltype(&randomx_release_cache)> cache_;
  std::unique_ptr<randomx_dataset, decltype(&randomx_release_dataset)> dataset_{nullptr, randomx_release_dataset};
};

// Hashes every item under `key`, which must outlive it, whatever key the item names. Gives no verdicts.
class ReferenceMachine : public Worker {
 public:
  ReferenceMachine(const ReferenceKey& key, Mode mode);
  absl::Status Run(const Batch& batch, std::span<BatchResult> results) override;

 private:
  std::unique_ptr<randomx_vm, decltype(&randomx_destroy_vm)> machine_;
};

}  // namespace rxhash::bench
