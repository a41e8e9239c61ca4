// Large blocks of memory, straight from the operating system.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"

namespace rxhash::cpu {

inline constexpr size_t kHugePageSize = 2 << 20;

struct Unmapper {
  size_t size = 0;
  bool reserved = false;  // Whether they are reserved huge pages.
  void operator()(uint8_t* address) const;
};

// Sole owner of a range of addresses.
using Mapping = std::unique_ptr<uint8_t[], Unmapper>;

template <typename T>
std::shared_ptr<T[]> ShareAs(Mapping pages) {
  T* const elements = reinterpret_cast<T*>(pages.get());
  return {std::shared_ptr<uint8_t[]>(std::move(pages)), elements};
}

struct PagePolicy {
  bool huge = true;     // Reserved huge pages if enough are free, else transparent ones if the kernel gives them.
  bool shared = false;  // Every core reads it, so spread it over the NUMA nodes. Else it lies where first written.
};

// Zeroed memory that begins at a multiple of kHugePageSize. Fails with ResourceExhausted, naming `purpose`.
absl::StatusOr<Mapping> AllocatePages(size_t size, PagePolicy policy, const char* purpose);

// Gives the system back all but the first `kept` bytes, a multiple of kHugePageSize. The rest stays usable, with any
// content. Reserved huge pages stay, since they might not be had again.
void ReleasePages(const Mapping& pages, size_t kept);

}  // namespace rxhash::cpu
