// Finds out whether a code path works on this machine, before any hash depends on it.
#pragma once

#include "engine/cpu/aes.h"
#include "engine/cpu/code_path.h"
#include "engine/cpu/pages.h"
#include "engine/cpu/tuning.h"

namespace rxhash::cpu {

// Runs the path's generated code for some milliseconds and compares it with the portable code: dataset items, light
// hashes and, if there is address space for a dataset, fast hashes. The error says why the path cannot be used: the
// processor lacks it, the system forbids generated code, or it computes wrongly, as under an emulator that misses a
// change of code.
absl::Status CheckCodePath(CodePath path, const AesFunctions& aes);

// Zeroed memory for a dataset. It first checks fast hashes with `tuning`, for which CheckCodePath may have had no
// room, so no dataset is ever read by unchecked code. Fails with ResourceExhausted if there is no room now either.
absl::StatusOr<Mapping> AllocateDataset(const Tuning& tuning, const AesFunctions& aes, bool huge_pages);

// Times a working vector path against scalar code, for a few milliseconds. AVX2 has no 64-bit multiplication, so it
// pays on some processors and not on others. Fails with Unavailable unless it is clearly faster.
absl::Status CheckVectorsPay(CodePath path);

}  // namespace rxhash::cpu
