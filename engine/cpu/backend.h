// The CPU back end. It builds every key's cache, hashes on any machine, and is the judge of a GPU's results.
//
// A hash runs eight random programs, and reads 16,384 items of its key's dataset on the way. Both halves are compiled
// to machine code:
//
//   workers.h         takes a batch through the steps of a hash: fill the scratchpad, run the programs, hash it
//   jit_machine.h     compiles and runs a hash's programs (vm_compiler.h)
//   item_computer.h   computes dataset items from a cache, many at once in vector registers (superscalar_compiler.h)
//   key.h             gives the items: from a dataset in fast mode, and from an ItemComputer in light mode
//
// Only x86/ and arm64/ know machine instructions. OpenCpu takes the fastest code path that the processor has
// (code_path.h, tuning.h) and that agrees with the interpreter of engine/randomx (self_check.h).
#pragma once

#include "engine/backend.h"
#include "engine/cpu/aes.h"
#include "engine/cpu/code_path.h"
#include "engine/cpu/pages.h"

namespace rxhash::cpu {

struct Options {
  size_t threads = 0;            // Workers, and threads of a dataset build. Zero: the cores, within the CPU limit.
  std::optional<CodePath> path;  // The fastest that works if absent.
  bool hardware_aes = true;      // Use the processor's AES instructions if it has them.
  bool huge_pages = true;        // Ask for them for datasets and scratchpads.
};

struct ChosenPath {
  CodePath path;
  std::string reason;  // Why no faster one; may be empty.
};

// The path that OpenCpu takes, after its self-check. Fails as OpenCpu does.
absl::StatusOr<ChosenPath> ChoosePath(const Options& options, const AesFunctions& aes);

// Starts no lasting thread. Fails with FailedPrecondition and the cause if `options` forces a path that this machine
// cannot run. Without a forced path it falls back, as far as the interpreter, and DeviceInfo::code_path says why.
absl::StatusOr<std::unique_ptr<Backend>> OpenCpu(const Options& options);

// Builds a key's cache on the calling thread, in huge pages and with vector instructions where there are any. Every
// back end takes the result. Thread-safe. Fails with ResourceExhausted if memory runs out.
absl::StatusOr<std::shared_ptr<const randomx::Cache>> BuildCache(const randomx::CacheParams& params, ByteSpan key);

// The two steps of BuildCache, for a caller that uses a cache's memory again.
absl::StatusOr<Mapping> AllocateCache();
std::shared_ptr<const randomx::Cache> BuildCacheIn(std::shared_ptr<crypto::Argon2Block[]> memory,
                                                   const randomx::CacheParams& params, ByteSpan key);

}  // namespace rxhash::cpu
