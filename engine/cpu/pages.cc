#include "engine/cpu/pages.h"

#include <linux/mempolicy.h>
#include <linux/mman.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "absl/strings/str_cat.h"

namespace rxhash::cpu {
namespace {

uint8_t* MapAnonymous(size_t size, int flags) {
  void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  return address == MAP_FAILED ? nullptr : static_cast<uint8_t*>(address);
}

// Leaves alone a policy that the operator has set. The allowed nodes never include one without memory, and where the
// kernel refuses these calls the pages simply lie where they are first written.
void InterleaveOverNodes(uint8_t* address, size_t size) {
  constexpr size_t kMaxNodes = 1024;
  std::array<uint64_t, kMaxNodes / 64> nodes{};
  int mode = 0;
  if (syscall(SYS_get_mempolicy, &mode, nullptr, 0L, nullptr, 0L) != 0 || mode != MPOL_DEFAULT) return;
  if (syscall(SYS_get_mempolicy, nullptr, nodes.data(), kMaxNodes, nullptr, long{MPOL_F_MEMS_ALLOWED}) != 0) return;
  syscall(SYS_mbind, address, size, long{MPOL_INTERLEAVE}, nodes.data(), kMaxNodes, 0L);
}

// Null if too few are reserved.
Mapping MapReservedHugePages(size_t size, bool shared) {
  Mapping pages(MapAnonymous(size, MAP_HUGETLB | MAP_HUGE_2MB), {size, true});
  if (pages == nullptr) return pages;
  if (shared) InterleaveOverNodes(pages.get(), size);
  // A container's limit on huge pages shows only when they are touched, and then as SIGBUS. This finds it sooner.
  if (madvise(pages.get(), size, MADV_POPULATE_WRITE) != 0 && errno != EINVAL) pages.reset();
  return pages;
}

}  // namespace

void Unmapper::operator()(uint8_t* address) const { munmap(address, size); }

absl::StatusOr<Mapping> AllocatePages(size_t size, PagePolicy policy, const char* purpose) {
  size = (size + kHugePageSize - 1) / kHugePageSize * kHugePageSize;
  if (policy.huge) {
    if (Mapping pages = MapReservedHugePages(size, policy.shared)) return pages;
  }
  uint8_t* const padded = MapAnonymous(size + kHugePageSize, 0);
  if (padded == nullptr) {
    const std::string cause = std::generic_category().message(errno);
    return absl::ResourceExhaustedError(
        absl::StrCat("cannot allocate ", size >> 20, " MiB for ", purpose, ": ", cause));
  }
  const size_t lead = -reinterpret_cast<uintptr_t>(padded) % kHugePageSize;
  if (lead != 0) munmap(padded, lead);
  munmap(padded + lead + size, kHugePageSize - lead);
  Mapping pages(padded + lead, {size});
  madvise(pages.get(), size, policy.huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  if (policy.shared) InterleaveOverNodes(pages.get(), size);
  return pages;
}

void ReleasePages(const Mapping& pages, size_t kept) {
  const Unmapper& extent = pages.get_deleter();
  if (!extent.reserved && kept < extent.size) madvise(&pages[kept], extent.size - kept, MADV_DONTNEED);
}

}  // namespace rxhash::cpu
