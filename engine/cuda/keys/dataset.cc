#include "engine/cuda/keys/dataset.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace rxhash::cuda {
namespace {

using randomx::Item;

// A launch waits for a gap between the launches of a running batch, so there should be few. This many segments for each
// multiprocessor take an H100 55 ms to interpret, and twice as many take less in the key's own kernel. Host memory is
// slower to write.
constexpr double kSegmentsPerMultiprocessor = 0.5;
constexpr uint32_t kMostSegmentsToHost = 16;

}  // namespace

DatasetPart::~DatasetPart() {
  if (stream_) Wait(stream_).IgnoreError();
}

absl::Status DatasetPart::Allocate(std::shared_ptr<const GpuCache> cache) {
  cache_ = std::move(cache);
  RXHASH_RETURN_IF_ERROR(Create(stream_, device_.gpu, true));
  KeyMemory& memory = device_.key_memory;
  if (split_.local != 0) RXHASH_RETURN_IF_ERROR(memory.Allocate(items_, size_t{split_.local} * kSegmentItemCount));
  if (host_segment_count() != 0) {
    RXHASH_RETURN_IF_ERROR(host_items_.Allocate(device_.gpu, size_t{host_segment_count()} * kSegmentItemCount));
  }
  RXHASH_RETURN_IF_ERROR(memory.Allocate(segments_, 1));
  const MutexLock lock(probe_mutex_);
  RXHASH_RETURN_IF_ERROR(memory.Allocate(probe_items_, kProbeCount));
  return memory.Allocate(probe_indices_, kProbeCount);
}

absl::Status DatasetPart::Fill(const SegmentTable& table, const BuildControl& control) {
  const double total = std::max(1U, split_.local + host_segment_count());
  uint32_t done = 0;
  const auto on_done = [&](uint32_t segments) {
    done += segments;
    return Report(control, done / total);
  };
  RXHASH_RETURN_IF_ERROR(on_done(0));
  const uint32_t first = FirstLocalSegment(split_, member_, member_count_);
  const uint32_t before_wrap = std::min(split_.local, split_.on_gpus - first);
  Item* const after_wrap = items_.get() + size_t{before_wrap} * kSegmentItemCount;
  RXHASH_RETURN_IF_ERROR(Compute(first, before_wrap, items_.get(), false, on_done));
  RXHASH_RETURN_IF_ERROR(Compute(0, split_.local - before_wrap, after_wrap, false, on_done));
  RXHASH_RETURN_IF_ERROR(Compute(split_.on_gpus, host_segment_count(), host_items_.data(), true, on_done));
  RXHASH_RETURN_IF_ERROR(Copy(segments_.get(), &table, 1, stream_));
  RXHASH_RETURN_IF_ERROR(Wait(stream_));
  if (!split_.computes()) cache_.reset();
  return absl::OkStatus();
}

const Item* DatasetPart::Find(uint32_t segment) const {
  if (segment >= split_.on_gpus) {
    const size_t position = segment - split_.on_gpus;
    return position < host_segment_count() ? host_items_.data() + position * kSegmentItemCount : nullptr;
  }
  const SegmentHome home = FindSegment(split_, segment, member_, member_count_);
  return home.member == member_ ? items_.get() + size_t{home.position} * kSegmentItemCount : nullptr;
}

absl::Status DatasetPart::Compute(uint32_t first_segment, uint32_t segment_count, Item* out, bool to_host,
                                  absl::FunctionRef<absl::Status(uint32_t)> on_done) {
  uint32_t most = std::max(1, static_cast<int>(device_.hardware.multiprocessor_count * kSegmentsPerMultiprocessor));
  if (cache_->kernel().ready()) most *= 2;
  if (to_host) most = std::min(most, kMostSegmentsToHost);
  for (uint32_t done = 0; done < segment_count;) {
    const uint32_t count = std::min(most, segment_count - done);
    ItemRun run = cache_->Run(nullptr, out + size_t{done} * kSegmentItemCount, count * kSegmentItemCount);
    run.first = (first_segment + done) * kSegmentItemCount;
    const bool in_passes = cache_->kernel().ready() && !to_host;
    for (const KernelCall& call : in_passes ? cache_->kernel().Passes(run) : std::vector{cache_->Compute(run)}) {
      RXHASH_RETURN_IF_ERROR(call.Launch(stream_));
    }
    RXHASH_RETURN_IF_ERROR(Wait(stream_));
    RXHASH_RETURN_IF_ERROR(on_done(count));
    done += count;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Item>> DatasetPart::ReadItems(std::span<const uint32_t> indices) const {
  if (std::ranges::any_of(indices, [](uint32_t index) { return index >= randomx::kDatasetItemCount; })) {
    return absl::OutOfRangeError("an index lies past the end of the dataset");
  }
  const MutexLock lock(probe_mutex_);
  std::vector<Item> items(indices.size());
  for (size_t done = 0; done < indices.size(); done += kProbeCount) {
    const auto count = static_cast<uint32_t>(std::min<size_t>(kProbeCount, indices.size() - done));
    const ItemRun run = cache_ ? cache_->Run(probe_indices_.get(), probe_items_.get(), count)
                               : ItemRun{.indices = probe_indices_.get(), .items = probe_items_.get(), .count = count};
    RXHASH_RETURN_IF_ERROR(Copy(run.indices, &indices[done], run.count, stream_));
    RXHASH_RETURN_IF_ERROR(GatherItemsKernel(run, segments()).Launch(stream_));
    if (cache_) RXHASH_RETURN_IF_ERROR(cache_->Compute(run).Launch(stream_));
    RXHASH_RETURN_IF_ERROR(Wait(stream_));  // A copy to ordinary host memory would wait by spinning.
    RXHASH_RETURN_IF_ERROR(Copy(&items[done], run.items, run.count, stream_));
    RXHASH_RETURN_IF_ERROR(Wait(stream_));
  }
  return items;
}

SegmentTable TableFor(const Dataset& dataset, const DatasetPart& reader) {
  SegmentTable table{};
  for (uint32_t segment = 0; segment < table.size(); ++segment) {
    for (size_t i = 0; i < dataset.size() && table[segment] == nullptr; ++i) {
      table[segment] = dataset[(reader.member() + i) % dataset.size()]->Find(segment);
    }
  }
  return table;
}

absl::Status CheckHolders(const Dataset& dataset, const Device& reader) {
  RXHASH_RETURN_IF_ERROR(reader.health.fault());
  for (const std::shared_ptr<DatasetPart>& part : dataset) {
    const Device& holder = part->device();
    if (&holder == &reader || holder.health.fault().ok()) continue;
    return absl::ResourceExhaustedError(absl::StrCat(holder.name, " holds a part of the dataset, and has faulted"));
  }
  return absl::OkStatus();
}

}  // namespace rxhash::cuda
