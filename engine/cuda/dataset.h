// A key on one GPU or on several, in any placement. Light mode is the placement in which every item is computed.
#pragma once

#include "engine/cuda/gpu_cache.h"

namespace rxhash::cuda {

// What one GPU holds of a key. Constant once built.
class DatasetPart {
 public:
  DatasetPart(Device& device, std::shared_ptr<const GpuCache> cache) : device_(device), cache_(std::move(cache)) {}
  DatasetPart(const DatasetPart&) = delete;
  DatasetPart& operator=(const DatasetPart&) = delete;
  ~DatasetPart();

  const vm::SegmentTable* segments() const { return segments_.get(); }  // In device memory.

  // Null unless some items are computed.
  const std::shared_ptr<const GpuCache>& cache() const { return cache_; }

  absl::StatusOr<std::vector<randomx::Item>> ReadItems(std::span<const uint32_t> indices) const;

 private:
  friend class Dataset;

  absl::Status Allocate(uint32_t segment_count);
  absl::Status Compute(uint32_t first_segment, uint32_t segment_count, randomx::Item* out, bool to_host,
                       const std::function<absl::Status(uint32_t segments)>& on_done);
  absl::Status Publish(const vm::SegmentTable& table, bool computes);

  // Indices and items for spot checks, so that they cannot run out of memory.
  static constexpr uint32_t kProbeCount = 512;

  Device& device_;
  Stream stream_;
  std::shared_ptr<const GpuCache> cache_;
  KeyMemory::Block<randomx::Item> items_;
  KeyMemory::Block<vm::SegmentTable> segments_;
  KeyMemory::Block<randomx::Item> probe_items_;
  KeyMemory::Block<uint32_t> probe_indices_;
  mutable std::mutex probe_mutex_;
};

// Thread-safe once built. The devices must outlive it.
class Dataset {
 public:
  struct Member {
    Device* device;
    std::shared_ptr<const GpuCache> cache;  // On that device.
  };

  // Builds a part on each of `members`, and blocks meanwhile.
  static absl::StatusOr<std::shared_ptr<const Dataset>> Build(std::span<const Member> members, const Split& split,
                                                              const BuildControl& control);

  const DatasetPart& part(size_t member) const { return *parts_[member]; }

 private:
  absl::Status Fill(const Split& split, const BuildControl& control);
  vm::SegmentTable TableFor(const Split& split, uint32_t reader) const;

  std::vector<std::unique_ptr<DatasetPart>> parts_;
  PinnedBuffer<randomx::Item> host_items_;
};

class GpuKey final : public DeviceKey {
 public:
  GpuKey(std::shared_ptr<const Dataset> dataset, size_t member, Mode mode)
      : dataset_(std::move(dataset)), part_(dataset_->part(member)), mode_(mode) {}

  Mode mode() const override { return mode_; }
  absl::StatusOr<std::vector<randomx::Item>> ReadItems(std::span<const uint32_t> indices) const override {
    return part_.ReadItems(indices);
  }

  const DatasetPart& part() const { return part_; }

 private:
  std::shared_ptr<const Dataset> dataset_;
  const DatasetPart& part_;
  Mode mode_;
};

}  // namespace rxhash::cuda
