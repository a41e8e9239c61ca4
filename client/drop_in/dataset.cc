#include "client/drop_in/dataset.h"

#include <numeric>

#include "client/drop_in/notice.h"
#include "client/drop_in/processor.h"
#include "client/drop_in/remote.h"
#include "engine/system/status.h"

namespace rxhash::compat {
namespace {

void ComputeRange(Key& key, uint32_t first, uint32_t count, randomx::Item* dataset) {
  const cpu::CpuKey& light = key.Light();
  std::array<uint32_t, 1024> indices;
  for (uint32_t done = 0; done < count; done += indices.size()) {
    const std::span part = std::span(indices).first(std::min<size_t>(indices.size(), count - done));
    std::iota(part.begin(), part.end(), first + done);
    light.Fetch(part, dataset + first + done);
  }
}

}  // namespace

absl::StatusOr<std::shared_ptr<DatasetObject>> DatasetObject::Create() {
  auto dataset = std::make_shared<DatasetObject>();
  if (Remote::Get() != nullptr) return dataset;
  const Lock lock(dataset->mutex_);
  RXHASH_RETURN_IF_ERROR(dataset->AllocateItems());
  return dataset;
}

absl::Status DatasetObject::AllocateItems() {
  RXHASH_ASSIGN_OR_RETURN(const Processor* const processor, Processor::Get());
  RXHASH_ASSIGN_OR_RETURN(cpu::Mapping pages, processor->AllocateDataset());
  memory_ = reinterpret_cast<randomx::Item*>(pages.get());
  items_.emplace(std::move(pages));
  return absl::OkStatus();
}

void DatasetObject::Fill(const std::shared_ptr<Key>& key, uint32_t first, uint32_t count) {
  randomx::Item* memory = nullptr;
  {
    const Lock lock(mutex_);
    if (!items_) {
      if (std::exchange(key_, key) != key) ranges_.clear();
      ranges_.emplace(first, count);
      return;
    }
    memory = memory_;
  }
  ComputeRange(*key, first, count, memory);
}

randomx::Item* DatasetObject::ShowMemory() {
  const Lock lock(mutex_);
  if (items_) return memory_;
  Notice("the program asks for a dataset's memory, so that dataset and its hashes are computed locally");
  if (absl::Status status = AllocateItems(); !status.ok()) EndProcess(std::string(status.message()));
  for (const auto& [first, count] : std::exchange(ranges_, {})) ComputeRange(*key_, first, count, memory_);
  key_.reset();
  return memory_;
}

DatasetObject::Content DatasetObject::content() const {
  const Lock lock(mutex_);
  return {items_ ? &*items_ : nullptr, key_};
}

}  // namespace rxhash::compat
