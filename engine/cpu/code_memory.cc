#include "engine/cpu/code_memory.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "engine/system/status.h"

namespace rxhash::cpu {
namespace {

absl::Status WriteCodeFile(int file, ByteSpan code) {
  for (size_t done = 0; done < code.size();) {
    const ssize_t written = TEMP_FAILURE_RETRY(pwrite(file, &code[done], code.size() - done, done));
    if (written < 0) return absl::ErrnoToStatus(errno, "cannot write generated code");
    done += written;
  }
  return absl::OkStatus();
}

absl::Status WriteCodePages(const Mapping& pages, ByteSpan code) {
  const auto allow = [&](int access) {
    return mprotect(pages.get(), pages.get_deleter().size, PROT_READ | access) == 0;
  };
  if (!allow(PROT_WRITE)) return absl::ErrnoToStatus(errno, "cannot make generated code writable");
  std::ranges::copy(code, pages.get());
  if (!allow(PROT_EXEC)) return absl::ErrnoToStatus(errno, "cannot make generated code executable");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<CodeMemory>> CodeMemory::Create(size_t capacity) {
  std::unique_ptr<CodeMemory> memory(new CodeMemory(capacity));
  RXHASH_RETURN_IF_ERROR(memory->Map());
  return memory;
}

absl::Status CodeMemory::Map() {
  const absl::Status status = MapFile();
  return status.ok() || MapPlainMemory().ok() ? absl::OkStatus() : status;
}

absl::Status CodeMemory::MapFile() {
  // Past this limit the kernel would end the process with SIGXFSZ.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < capacity_) {
    return absl::FailedPreconditionError("the file size limit leaves no room for generated code");
  }
  RXHASH_ASSIGN_OR_RETURN(GuardedDescriptor file,
                          GuardedDescriptor::Adopt(memfd_create("rxhash-jit", MFD_CLOEXEC),
                                                   "cannot create memory for generated code (memfd_create)"));
  const int number = file.number();
  if (ftruncate(number, capacity_) != 0) return absl::ErrnoToStatus(errno, "cannot size the memory for generated code");
  void* const address = mmap(nullptr, capacity_, PROT_READ | PROT_EXEC, MAP_SHARED, number, 0);
  if (address == MAP_FAILED) return absl::ErrnoToStatus(errno, "cannot map generated code as executable");
  mapping_ = Mapping(static_cast<uint8_t*>(address), {capacity_});
  file_.emplace(std::move(file));
  return absl::OkStatus();
}

absl::Status CodeMemory::MapPlainMemory() {
  void* const address = mmap(nullptr, capacity_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) return absl::ErrnoToStatus(errno, "cannot allocate memory for generated code");
  Mapping pages(static_cast<uint8_t*>(address), {capacity_});
  // A system that denies the switch is found out now, rather than in a hash.
  RXHASH_RETURN_IF_ERROR(WriteCodePages(pages, {}));
  mapping_ = std::move(pages);
  file_.reset();
  return absl::OkStatus();
}

absl::Status CodeMemory::Store(ByteSpan code) {
  return file_ ? WriteCodeFile(file_->number(), code) : WriteCodePages(mapping_, code);
}

absl::Status CodeMemory::Write(ByteSpan code) {
  // This fails if the program has closed the file's descriptor.
  if (!Store(code).ok()) {
    RXHASH_RETURN_IF_ERROR(Map());
    RXHASH_RETURN_IF_ERROR(Store(code));
  }
  // ARM64's instruction cache does not follow writes. Its data cache goes by physical address, so cleaning through this
  // mapping also covers what the kernel wrote through its own. On x86-64 this is no instruction at all.
  char* const begin = reinterpret_cast<char*>(mapping_.get());
  __builtin___clear_cache(begin, begin + code.size());
  return absl::OkStatus();
}

}  // namespace rxhash::cpu
