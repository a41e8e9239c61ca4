#include "tests/bench/reference_library.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <stdexcept>
#include <thread>

#include "engine/cpu/pages.h"

// Stands in for the C library's function. Only librandomx asks for huge pages with MAP_POPULATE, and it knows only
// reserved ones; this gives it the pages that our own code would get.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" void* mmap(void* address, size_t size, int protection, int flags, int file, off_t offset) noexcept {
  if ((flags & MAP_HUGETLB) != 0 && (flags & MAP_POPULATE) != 0) {
    auto pages = rxhash::cpu::AllocatePages(size, {.shared = size > rxhash::cpu::kHugePageSize}, "librandomx");
    return pages.ok() ? pages->release() : MAP_FAILED;
  }
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<void*>(syscall(SYS_mmap, address, size, long{protection}, long{flags}, long{file}, offset));
}

namespace rxhash::bench {
namespace {

randomx_flags BestFlags() { return randomx_get_flags() | RANDOMX_FLAG_LARGE_PAGES; }

template <typename T>
T* Allocated(T* object) {
  if (object == nullptr) throw std::runtime_error("librandomx cannot allocate its memory");
  return object;
}

}  // namespace

void OnThreads(size_t threads, const std::function<void(size_t thread)>& work) {
  std::vector<std::jthread> running;
  running.reserve(threads);
  for (size_t thread = 0; thread < threads; ++thread) running.emplace_back(work, thread);
}

ReferenceKey::ReferenceKey(ByteSpan key) : cache_(Allocated(randomx_alloc_cache(BestFlags())), randomx_release_cache) {
  randomx_init_cache(cache_.get(), key.data(), key.size());
}

std::span<uint8_t> ReferenceKey::dataset() {
  if (dataset_ == nullptr) dataset_.reset(Allocated(randomx_alloc_dataset(BestFlags())));
  return {static_cast<uint8_t*>(randomx_get_dataset_memory(dataset_.get())), randomx::kDatasetSize};
}

void ReferenceKey::BuildDataset(size_t threads, size_t item_count) {
  dataset();
  OnThreads(threads, [&](size_t thread) {
    const size_t first = item_count * thread / threads;
    randomx_init_dataset(dataset_.get(), cache_.get(), first, item_count * (thread + 1) / threads - first);
  });
}

ReferenceMachine::ReferenceMachine(const ReferenceKey& key, Mode mode)
    : machine_(Allocated(mode == Mode::kFast
                             ? randomx_create_vm(BestFlags() | RANDOMX_FLAG_FULL_MEM, nullptr, key.dataset_.get())
                             : randomx_create_vm(BestFlags(), key.cache_.get(), nullptr)),
               randomx_destroy_vm) {}

absl::Status ReferenceMachine::Run(const Batch& batch, std::span<BatchResult> results) {
  if (batch.algorithm->name != "rx/0") return absl::InvalidArgumentError("librandomx has only rx/0");
  if (batch.items.empty()) return absl::OkStatus();
  const auto input = [&](size_t i) { return batch.items[i].input; };
  randomx_calculate_hash_first(machine_.get(), input(0).data(), input(0).size());
  for (size_t i = 1; i < batch.items.size(); ++i) {
    randomx_calculate_hash_next(machine_.get(), input(i).data(), input(i).size(), results[i - 1].hash.data());
  }
  randomx_calculate_hash_last(machine_.get(), results.back().hash.data());
  return absl::OkStatus();
}

}  // namespace rxhash::bench
