// A key on one GPU or on several, in any placement. Light mode is the placement in which every item is computed.
#pragma once

#include "engine/cuda/keys/gpu_cache.h"

namespace rxhash::cuda {

// What one GPU holds of a key. Its building touches no other GPU. Constant and thread-safe once filled.
class DatasetPart {
 public:
  DatasetPart(Device& device, const Split& split, uint32_t member, uint32_t member_count)
      : device_(device), split_(split), member_(member), member_count_(member_count) {}
  DatasetPart(const DatasetPart&) = delete;
  DatasetPart& operator=(const DatasetPart&) = delete;
  ~DatasetPart();

  // `cache` is on its device.
  absl::Status Allocate(std::shared_ptr<const GpuCache> cache);

  // Computes its segments, and blocks meanwhile. `table` says where it finds every segment.
  absl::Status Fill(const SegmentTable& table, const BuildControl& control);

  Device& device() const { return device_; }
  uint32_t member() const { return member_; }
  const SegmentTable* segments() const { return segments_.get(); }  // In device memory.

  // Null once filled, unless some items are computed.
  const std::shared_ptr<const GpuCache>& cache() const { return cache_; }

  // Where a segment that it fills lies, and null for any other. The last member fills those in host memory.
  const randomx::Item* Find(uint32_t segment) const;

  absl::StatusOr<std::vector<randomx::Item>> ReadItems(std::span<const uint32_t> indices) const;

 private:
  uint32_t host_segment_count() const { return member_ + 1 == member_count_ ? split_.host : 0; }
  absl::Status Compute(uint32_t first_segment, uint32_t segment_count, randomx::Item* out, bool to_host,
                       absl::FunctionRef<absl::Status(uint32_t segments)> on_done);

  // Indices and items for spot checks, so that they cannot run out of memory.
  static constexpr uint32_t kProbeCount = 512;

  Device& device_;
  const Split split_;
  const uint32_t member_, member_count_;
  Stream stream_;
  std::shared_ptr<const GpuCache> cache_;
  KeyMemory::Block<randomx::Item> items_;
  PinnedBuffer<randomx::Item> host_items_;
  KeyMemory::Block<SegmentTable> segments_;
  mutable Mutex probe_mutex_;
  KeyMemory::Block<randomx::Item> probe_items_ ABSL_GUARDED_BY(probe_mutex_);
  KeyMemory::Block<uint32_t> probe_indices_ ABSL_GUARDED_BY(probe_mutex_);
};

// The parts, by member.
using Dataset = std::vector<std::shared_ptr<DatasetPart>>;

// Where `reader` finds each segment, once all the parts are allocated: in its own memory if it can.
SegmentTable TableFor(const Dataset& dataset, const DatasetPart& reader);

// The fault of `reader`, or else ResourceExhausted if another GPU that holds a part has one.
absl::Status CheckHolders(const Dataset& dataset, const Device& reader);

}  // namespace rxhash::cuda
