#include "engine/cpu/item_computer.h"

#include <algorithm>
#include <atomic>
#include <numeric>
#include <system_error>
#include <thread>

#include "absl/strings/str_cat.h"
#include "engine/system/status.h"

namespace rxhash::cpu {
namespace {

using randomx::Item;

constexpr size_t kChunkCapacity = 272;
constexpr size_t kMaxShapes = 4;
constexpr size_t kMaxVectorItems = 24;

// A thread takes a huge page at a time, so that no two wait for the same page fault, and reports in between.
constexpr size_t kItemsPerClaim = kHugePageSize / randomx::kItemSize;
// It looks for a request to stop after this many items, which every shape's width and chunk divide.
constexpr size_t kItemsPerPoll = 720;

inline void XorItems(const Item& a, const Item& b, Item& out) {
  using Pair = uint64_t __attribute__((vector_size(16)));
  RXHASH_UNROLL
  for (size_t r = 0; r < out.size(); r += 2) StoreBytes(&out[r], LoadBytes<Pair>(&a[r]) ^ LoadBytes<Pair>(&b[r]));
}

}  // namespace

absl::StatusOr<ItemComputer> ItemComputer::Compile(std::shared_ptr<const randomx::Cache> cache,
                                                   std::span<const KernelShape> shapes) {
  ItemComputer computer;
  computer.cache_ = std::move(cache);
  if (shapes.empty()) return computer;
  std::vector<uint8_t> code;
  for (const KernelShape& shape : shapes) {
    if (shape.whole_items) {
      computer.whole_kernels_.push_back({shape, code.size()});
      CompileItemKernel(*computer.cache_, shape, code);
      continue;
    }
    if (computer.kernels_.empty())
      computer.chunk_size_ = std::max(shape.chunk_items / shape.width(), 1U) * shape.width();
    Kernels& kernels = computer.kernels_.emplace_back(Kernels{shape});
    for (size_t i = 0; i < kernels.offsets.size(); ++i) {
      kernels.offsets[i] = code.size();
      CompileSuperscalar(computer.cache_->programs[i], shape, code);
    }
  }
  if (shapes.size() > kMaxShapes || computer.chunk_size_ + shapes.front().width() > kChunkCapacity ||
      shapes.back().worthwhile_items != 1) {
    return absl::InvalidArgumentError("the kernel shapes are too many or too wide, or none takes a single item");
  }
  RXHASH_ASSIGN_OR_RETURN(computer.code_, CodeMemory::Create(code.size()));
  RXHASH_RETURN_IF_ERROR(computer.code_->Write(code));
  return computer;
}

void ItemComputer::Compute(std::span<const uint32_t> indices, Item* out) const {
  CodeMemory::SeeOtherThreadsCode();
  for (size_t at = ComputeWhole(indices, out); at < indices.size(); at += chunk_size_) {
    if (kernels_.empty()) {
      out[at] = ComputeDatasetItem(*cache_, indices[at]);
    } else {
      ComputeChunk(indices.subspan(at, std::min(chunk_size_, indices.size() - at)), out + at);
    }
  }
}

size_t ItemComputer::ComputeWhole(std::span<const uint32_t> indices, Item* out) const {
  size_t at = 0;
  for (const auto& [shape, offset] : whole_kernels_) {
    ItemKernel* const kernel = code_->At<ItemKernel>(offset);
    for (; indices.size() - at >= shape.width(); at += shape.width()) kernel(&indices[at], &out[at]);
    if (indices.size() - at < shape.worthwhile_items) continue;
    std::array<uint32_t, kMaxVectorItems> padded{};
    std::array<Item, kMaxVectorItems> items;
    std::ranges::copy(indices.subspan(at), padded.begin());
    kernel(padded.data(), items.data());
    std::copy_n(items.begin(), indices.size() - at, &out[at]);
    return indices.size();
  }
  return at;
}

void ItemComputer::ComputeChunk(std::span<const uint32_t> indices, Item* out) const {
  // Shares the items among the shapes. The last group may be padded.
  std::array<size_t, kMaxShapes> group_counts{};
  size_t padded = 0;
  for (size_t k = 0; k < kernels_.size() && padded < indices.size(); ++k) {
    const KernelShape& shape = kernels_[k].shape;
    group_counts[k] =
        static_cast<uint32_t>(indices.size() - padded + shape.width() - shape.worthwhile_items) / shape.width();
    padded += group_counts[k] * shape.width();
  }

  alignas(64) std::array<Item, kChunkCapacity> items;
  // The lines that follow the even programs, and the odd ones.
  std::array<std::array<const Item*, kChunkCapacity>, 2> lines;
  const auto fetch_line = [cache = reinterpret_cast<const Item*>(cache_->bytes())](uint64_t address) {
    __builtin_prefetch(&cache[address % randomx::kCacheItemCount], 0, 0);
    return &cache[address % randomx::kCacheItemCount];
  };
  for (size_t i = 0; i < indices.size(); ++i) lines[0][i] = fetch_line(indices[i]);
  for (size_t i = 0; i < padded; ++i) {
    const uint64_t seed = i < indices.size() ? (uint64_t{indices[i]} + 1) * randomx::kItemMultiplier : 0;
    RXHASH_UNROLL
    for (size_t r = 0; r < 8; ++r) items[i][r] = randomx::ItemSeedMasks()[r] ^ seed;
  }
  for (size_t program = 0; program < randomx::kCacheAccesses; ++program) {
    for (size_t k = 0, at = 0; at < padded; ++k) {
      if (group_counts[k] == 0) continue;
      code_->At<SuperscalarKernel>(kernels_[k].offsets[program])(&items[at], group_counts[k]);
      at += group_counts[k] * kernels_[k].shape.width();
    }
    const auto& arrived = lines[program % 2];
    const size_t r = cache_->programs[program].address_register;
    const bool last = program + 1 == randomx::kCacheAccesses;
    for (size_t i = 0; !last && i < indices.size(); ++i)
      lines[1 - program % 2][i] = fetch_line(items[i][r] ^ (*arrived[i])[r]);
    for (size_t i = 0; i < indices.size(); ++i) XorItems(items[i], *arrived[i], last ? out[i] : items[i]);
  }
}

absl::Status ItemComputer::Check() const {
  std::vector<size_t> widths;
  widths.reserve(kMaxShapes);
  for (const WholeKernel& kernel : whole_kernels_) widths.push_back(kernel.shape.width());
  for (const Kernels& kernels : kernels_) widths.push_back(kernels.shape.width());
  for (const size_t width : widths) {
    std::vector<uint32_t> indices(width);
    std::iota(indices.begin(), indices.end(), 0);
    std::vector<Item> items(indices.size());
    Compute(indices, items.data());
    for (const uint32_t index : indices) {
      if (items[index] == ComputeDatasetItem(*cache_, index)) continue;
      return absl::InternalError(
          absl::StrCat("compiled SuperscalarHash gives a wrong item ", index, " of ", indices.size()));
    }
  }
  return absl::OkStatus();
}

absl::Status ItemComputer::FillDataset(std::span<Item> dataset, size_t threads, const BuildControl& control) const {
  std::atomic<size_t> claimed = 0;
  std::atomic<size_t> finished = 0;
  std::atomic<bool> stopped = false;
  const auto fill = [&] {
    std::array<uint32_t, kItemsPerPoll> indices;
    for (size_t first = 0; (first = claimed.fetch_add(kItemsPerClaim)) < dataset.size();) {
      const size_t end = std::min(first + kItemsPerClaim, dataset.size());
      for (size_t at = first; at < end; at += indices.size()) {
        if (control.should_stop && control.should_stop()) stopped = true;
        if (stopped) return;
        std::iota(indices.begin(), indices.end(), at);
        Compute(std::span(indices).first(std::min(indices.size(), end - at)), &dataset[at]);
      }
      const size_t done = finished += end - first;
      if (control.on_progress) control.on_progress(static_cast<double>(done) / static_cast<double>(dataset.size()));
    }
  };
  std::vector<std::jthread> helpers;
  try {
    while (helpers.size() + 1 < threads) helpers.emplace_back(fill);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): those that did start share all the work.
  }
  fill();
  helpers.clear();
  return stopped ? absl::CancelledError("the dataset's build was cancelled") : absl::OkStatus();
}

}  // namespace rxhash::cpu
