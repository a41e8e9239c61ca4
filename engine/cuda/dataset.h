// A key on one GPU or on several, in any placement. Light mode is the placement in which every item is computed.
#pragma once

#include "engine/cuda/device.h"

namespace rxhash::cuda {

// What one GPU holds of a key. Constant once built.
class DatasetPart {
 public:
  explicit DatasetPart(Device& device) : device_(device) {}
  DatasetPart(const DatasetPart&) = delete;
  DatasetPart& operator=(const DatasetPart&) = delete;
  ~DatasetPart();

  const vm::SegmentTable* segments() const { return segments_.get(); }  // In device memory.

  // Null unless some items are computed.
  const CompiledItems* compiled() const { return compiled_.get(); }
  ItemRun Run(uint32_t* indices, randomx::Item* items, uint32_t count) const {
    return {code_.get(), cache_.get(), indices, items, 0, count};
  }

  absl::StatusOr<std::vector<randomx::Item>> ReadItems(std::span<const uint32_t> indices) const;

 private:
  friend class Dataset;

  absl::Status Upload(const randomx::Cache& cache, uint32_t segment_count);
  absl::Status Compute(uint32_t first_segment, uint32_t segment_count, randomx::Item* out, bool to_host,
                       const std::function<absl::Status(uint32_t segments)>& on_done);
  absl::Status Publish(const vm::SegmentTable& table, bool computes);
  KernelCall ItemsKernel(const ItemRun& run) const;

  // Indices and items for trials and spot checks, so that neither can run out of memory.
  static constexpr uint32_t kProbeCount = 512;

  Device& device_;
  Stream stream_;
  KeyMemory::Block<randomx::Item> cache_;
  KeyMemory::Block<ItemInstruction> code_;
  KeyMemory::Block<randomx::Item> items_;
  KeyMemory::Block<vm::SegmentTable> segments_;
  KeyMemory::Block<randomx::Item> probe_items_;  // kProbeCount for spot checks, then as many for the trial.
  KeyMemory::Block<uint32_t> probe_indices_;
  mutable std::mutex probe_mutex_;
  std::shared_ptr<CompiledItems> compiled_;
};

// Thread-safe once built. The devices must outlive it.
class Dataset {
 public:
  // Builds a part on each of `members`, and blocks meanwhile.
  static absl::StatusOr<std::shared_ptr<const Dataset>> Build(std::span<Device* const> members, const Split& split,
                                                              const randomx::Cache& cache, const BuildControl& control);

  const DatasetPart& part(size_t member) const { return *parts_[member]; }

 private:
  absl::Status Fill(const Split& split, const randomx::Cache& cache, const BuildControl& control);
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
