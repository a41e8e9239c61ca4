// Memory for generated code that is never both writable and executable.
//
// It is an anonymous file, mapped to be read and executed only, and changed by writing to the file. Unlike mprotect,
// that neither interrupts other cores nor takes a process-wide lock. Where no such file can be had, it is plain memory
// that mprotect switches for each write.
#pragma once

#include <optional>

#include "engine/cpu/guarded_descriptor.h"
#include "engine/cpu/pages.h"
#include "engine/crypto/bytes.h"

namespace rxhash::cpu {

class CodeMemory {
 public:
  // Fails with ResourceExhausted if memory runs out, or descriptors do where mprotect is denied, and otherwise if the
  // system forbids generated code.
  static absl::StatusOr<std::unique_ptr<CodeMemory>> Create(size_t capacity);

  // Replaces the code, perhaps at another address. No thread may be running it. The calling thread may run it
  // afterwards. Fails as Create does.
  absl::Status Write(ByteSpan code);

  // Call it before running code that another thread has written. An ARM64 core keeps what it has already fetched.
  static void SeeOtherThreadsCode() {
#ifdef __aarch64__
    asm volatile("isb" ::: "memory");
#endif
  }

  template <typename Function>
  Function* At(size_t offset) const {
    return reinterpret_cast<Function*>(&mapping_[offset]);
  }

 private:
  explicit CodeMemory(size_t capacity) : capacity_(capacity) {}

  // Each replaces the memory if it succeeds.
  absl::Status Map();
  absl::Status MapFile();
  absl::Status MapPlainMemory();

  absl::Status Store(ByteSpan code);

  const size_t capacity_;
  std::optional<GuardedDescriptor> file_;  // None for plain memory.
  Mapping mapping_;
};

}  // namespace rxhash::cpu
