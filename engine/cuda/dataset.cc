#include "engine/cuda/dataset.h"

#include <algorithm>

namespace rxhash::cuda {
namespace {

using randomx::Item;

// A launch waits for a gap between the launches of a running batch, so there should be few. This many segments for each
// multiprocessor take an H100 55 ms to interpret, and twice as many take less in the key's own kernel. The host is
// slower to write.
constexpr double kSegmentsPerMultiprocessor = 0.5;
constexpr uint32_t kMostSegmentsToHost = 16;

}  // namespace

DatasetPart::~DatasetPart() {
  if (stream_) Wait(stream_.get()).IgnoreError();
}

absl::Status DatasetPart::Allocate(uint32_t segment_count) {
  RXHASH_GPU_TRY(device_.Select());
  RXHASH_GPU_TRY(Create(stream_, true));
  KeyMemory& memory = device_.key_memory;
  if (segment_count != 0) RXHASH_GPU_TRY(memory.Allocate(items_, size_t{segment_count} * vm::kSegmentItemCount));
  RXHASH_GPU_TRY(memory.Allocate(segments_, 1));
  RXHASH_GPU_TRY(memory.Allocate(probe_items_, kProbeCount));
  return memory.Allocate(probe_indices_, kProbeCount);
}

absl::Status DatasetPart::Compute(uint32_t first_segment, uint32_t segment_count, Item* out, bool to_host,
                                  const std::function<absl::Status(uint32_t)>& on_done) {
  uint32_t most = std::max(1, static_cast<int>(device_.card.multiprocessor_count * kSegmentsPerMultiprocessor));
  if (cache_->kernel().ready()) most *= 2;
  if (to_host) most = std::min(most, kMostSegmentsToHost);
  for (uint32_t done = 0; done < segment_count;) {
    const uint32_t count = std::min(most, segment_count - done);
    ItemRun run = cache_->Run(nullptr, out + size_t{done} * vm::kSegmentItemCount, count * vm::kSegmentItemCount);
    run.first = (first_segment + done) * vm::kSegmentItemCount;
    RXHASH_GPU_TRY(cache_->kernel().ready() && !to_host ? cache_->kernel().LaunchInPasses(run, stream_.get())
                                                        : cache_->Compute(run).Launch(stream_.get()));
    RXHASH_GPU_TRY(Wait(stream_.get()));
    RXHASH_GPU_TRY(on_done(count));
    done += count;
  }
  return absl::OkStatus();
}

absl::Status DatasetPart::Publish(const vm::SegmentTable& table, bool computes) {
  RXHASH_GPU_TRY(device_.Select());
  RXHASH_GPU_TRY(Copy(segments_.get(), &table, 1, stream_.get()));
  RXHASH_GPU_TRY(Wait(stream_.get()));
  if (!computes) cache_.reset();
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Item>> DatasetPart::ReadItems(std::span<const uint32_t> indices) const {
  if (std::ranges::any_of(indices, [](uint32_t index) { return index >= randomx::kDatasetItemCount; })) {
    return absl::OutOfRangeError("an index lies past the end of the dataset");
  }
  RXHASH_GPU_TRY(device_.Select());
  const std::lock_guard lock(probe_mutex_);
  std::vector<Item> items(indices.size());
  for (size_t done = 0; done < indices.size(); done += kProbeCount) {
    const auto count = static_cast<uint32_t>(std::min<size_t>(kProbeCount, indices.size() - done));
    const ItemRun run = cache_ ? cache_->Run(probe_indices_.get(), probe_items_.get(), count)
                               : ItemRun{.indices = probe_indices_.get(), .items = probe_items_.get(), .count = count};
    RXHASH_GPU_TRY(Copy(run.indices, &indices[done], run.count, stream_.get()));
    RXHASH_GPU_TRY(GatherItemsKernel(run, segments()).Launch(stream_.get()));
    if (cache_) RXHASH_GPU_TRY(cache_->Compute(run).Launch(stream_.get()));
    RXHASH_GPU_TRY(Wait(stream_.get()));  // A copy to ordinary host memory would wait by spinning.
    RXHASH_GPU_TRY(Copy(&items[done], run.items, run.count, stream_.get()));
    RXHASH_GPU_TRY(Wait(stream_.get()));
  }
  return items;
}

absl::StatusOr<std::shared_ptr<const Dataset>> Dataset::Build(std::span<const Member> members, const Split& split,
                                                              const BuildControl& control) {
  auto dataset = std::make_shared<Dataset>();
  for (const auto& [device, cache] : members) dataset->parts_.push_back(std::make_unique<DatasetPart>(*device, cache));
  RXHASH_GPU_TRY(dataset->Fill(split, control));
  for (uint32_t member = 0; member < members.size(); ++member) {
    RXHASH_GPU_TRY(dataset->parts_[member]->Publish(dataset->TableFor(split, member), split.computes()));
  }
  return dataset;
}

absl::Status Dataset::Fill(const Split& split, const BuildControl& control) {
  const double total = std::max<double>(1, static_cast<double>(parts_.size()) * split.local + split.host);
  uint32_t done = 0;
  const auto on_done = [&](uint32_t segments) {
    done += segments;
    return Report(control, done / total);
  };
  RXHASH_GPU_TRY(on_done(0));
  for (uint32_t member = 0; member < parts_.size(); ++member) {
    DatasetPart& part = *parts_[member];
    RXHASH_GPU_TRY(part.Allocate(split.local));
    const uint32_t first = FirstLocalSegment(split, member, parts_.size());
    const uint32_t before_wrap = std::min(split.local, split.on_gpus - first);
    Item* const items = part.items_.get();
    RXHASH_GPU_TRY(part.Compute(first, before_wrap, items, false, on_done));
    RXHASH_GPU_TRY(part.Compute(0, split.local - before_wrap, items + size_t{before_wrap} * vm::kSegmentItemCount,
                                false, on_done));
  }
  if (split.host == 0) return absl::OkStatus();
  RXHASH_GPU_TRY(host_items_.Allocate(size_t{split.host} * vm::kSegmentItemCount));
  return parts_.back()->Compute(split.on_gpus, split.host, host_items_.data(), true, on_done);
}

vm::SegmentTable Dataset::TableFor(const Split& split, uint32_t reader) const {
  vm::SegmentTable table{};
  for (uint32_t segment = 0; segment < split.on_gpus; ++segment) {
    const SegmentHome home = FindSegment(split, segment, reader, parts_.size());
    table[segment] = parts_[home.member]->items_.get() + size_t{home.position} * vm::kSegmentItemCount;
  }
  for (uint32_t i = 0; i < split.host; ++i)
    table[split.on_gpus + i] = host_items_.data() + size_t{i} * vm::kSegmentItemCount;
  return table;
}

}  // namespace rxhash::cuda
