// A key as the CPU holds it.
#pragma once

#include <optional>

#include "engine/cpu/item_computer.h"

namespace rxhash::cpu {

class CpuKey : public DeviceKey {
 public:
  // In light mode.
  explicit CpuKey(ItemComputer computer) : computer_(std::move(computer)) {}
  // In fast mode.
  explicit CpuKey(Mapping dataset) : dataset_(std::move(dataset)) {}

  Mode mode() const override { return computer_ ? Mode::kLight : Mode::kFast; }

  absl::StatusOr<std::vector<randomx::Item>> ReadItems(std::span<const uint32_t> indices) const override {
    for (const uint32_t index : indices) {
      if (index >= randomx::kDatasetItemCount)
        return absl::OutOfRangeError("the dataset has no item " + std::to_string(index));
    }
    std::vector<randomx::Item> items(indices.size());
    Fetch(indices, items.data());
    return items;
  }

  // Writes an item for each index, all of which are in range.
  void Fetch(std::span<const uint32_t> indices, randomx::Item* out) const {
    if (computer_) return computer_->Compute(indices, out);
    for (const uint32_t index : indices) *out++ = dataset()[index];
  }

  // Null in light mode.
  const randomx::Item* dataset() const { return reinterpret_cast<const randomx::Item*>(dataset_.get()); }

  // Gives up the dataset's memory. The key is of no use afterwards.
  Mapping TakeDataset() { return std::move(dataset_); }

 private:
  std::optional<ItemComputer> computer_;
  Mapping dataset_;
};

}  // namespace rxhash::cpu
